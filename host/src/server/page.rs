//! The page at `/`, and its modules and style sheets below `/page/`.

use std::sync::Arc;

use axum::Router;
use axum::http::Uri;
use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use super::api::{answer, unknown_route};
use super::error::HttpError;
use super::service::Service;
use crate::base::random::random_bits;

macro_rules! files {
    ($($name:literal)*) => {
        &[$((concat!("/page/", $name), include_str!(concat!("../../page/", $name)))),*]
    };
}

/// Each path, and its text.
const FILES: &[(&str, &str)] = files! {
    "address.js" "dom.js" "draw.js" "page.css" "page.js" "panels.js" "prompt.js" "server.js"
    "traffic/chart.js" "traffic/list.js" "traffic/marks.js" "traffic/reports.js" "traffic/turn.js"
    "traffic/view.css" "traffic/view.js"
};

/// These need no token: they hold no data, and they are what asks for it.
pub(super) fn is_page_file(path: &str) -> bool {
    FILES.iter().any(|(own, _)| *own == path)
}

pub(crate) fn routes() -> Router<Arc<Service>> {
    Router::new().route("/", get(page)).route("/page/{*file}", get(file))
}

async fn file(uri: Uri) -> Result<Response, HttpError> {
    let found = FILES.iter().find(|(path, _)| *path == uri.path());
    let (path, text) = found.ok_or_else(|| unknown_route(&uri))?;
    let is_script = path.ends_with(".js");
    let kind = if is_script { "text/javascript; charset=utf-8" } else { "text/css; charset=utf-8" };
    Ok(answer(kind, *text))
}

async fn page() -> impl IntoResponse {
    let nonce = format!("{:032x}", random_bits());
    // A module hands its nonce on to those that it imports.
    // Trusted Types with no policy: the browser refuses to parse any string as markup.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
         connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let headers = [(CONTENT_SECURITY_POLICY, policy), (REFERRER_POLICY, "same-origin".into())];
    let html = include_str!("../../page/index.html").replace("{{nonce}}", &nonce);
    (headers, answer("text/html; charset=utf-8", html))
}
