//! `GET /healthz`.

use std::sync::Arc;

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::api::{HEALTH_PATH, TEXT, answer};
use super::error::HttpError;
use super::service::Service;
use crate::base::diagnostic::{Code, Error};
use crate::engine::live::Watcher;

pub(super) fn routes(watcher: Arc<Watcher>) -> Router<Arc<Service>> {
    Router::new().route(HEALTH_PATH, get(move || std::future::ready(health(&watcher))))
}

/// With no reloads, a plugin that is withdrawn would go on being served.
fn health(watcher: &Watcher) -> Response {
    if watcher.is_running() {
        return answer(TEXT, "ok\n");
    }
    let message = "the reload thread has died, so changes to files are not loaded";
    HttpError(Error::new(Code::HOST_FAULT, message).with_hint("restart the server")).into_response()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::engine::host::Host;
    use crate::engine::live::LiveHost;

    #[tokio::test]
    async fn a_dead_reload_thread_is_reported() {
        let dir = tempfile::tempdir().unwrap();
        let bundled = ["personality", "mimo-overlay", "openai-gpt5-overlay"];
        let builder = bundled.into_iter().fold(Host::builder(), |it, name| it.disable(name));
        let builder = builder.plugin_dir(dir.path()).cache_dir(dir.path().join(".cache"));
        let watcher = LiveHost::new(builder).unwrap().watch(|_| panic!("on purpose")).unwrap();
        assert_eq!(health(&watcher).status(), 200);

        std::fs::write(dir.path().join("new.md"), "+++\n+++\nNew.").unwrap();
        let death = async {
            while watcher.is_running() {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(90), death).await.unwrap();
        let response = health(&watcher);
        assert_eq!(response.status(), 503);
        let body = axum::body::to_bytes(response.into_body(), 4096).await.unwrap();
        assert!(String::from_utf8_lossy(&body).contains("the reload thread has died"));
    }
}
