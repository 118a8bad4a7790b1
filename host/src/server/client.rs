//! Asks a running server, for `host status`.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::host_fault;
use super::token::{TOKEN_HEADER, TOKEN_VARIABLE, Token};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::http::{http_client, root_cause, with_certificate_hint};
use crate::base::text::printable;
use crate::engine::host::HostBuilder;

const TIMEOUT: Duration = Duration::from_secs(10);

/// Gets the JSON at `path` from the server at `url`, or else from the one that `builder` configures.
pub fn ask_server<T: DeserializeOwned>(
    url: Option<&str>,
    builder: &HostBuilder,
    path: &str,
) -> Result<T> {
    let base = match url {
        Some(url) => url.to_owned(),
        None => builder.load_config()?.server.listen,
    };
    let scheme = if base.contains("://") { "" } else { "http://" };
    let url = format!("{scheme}{}{path}", base.trim_end_matches('/'));
    let token = Token::from_environment()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let answered = runtime.map_err(host_fault)?.block_on(get(&url, token));
    let failed = |code, problem: &str| Error::new(code, format!("{url}: {problem}"));
    let (status, body) = answered.map_err(|error| {
        with_certificate_hint(failed(Code::SERVER_UNREACHABLE, &root_cause(&error)))
    })?;
    if status == reqwest::StatusCode::UNAUTHORIZED {
        return Err(failed(Code::TOKEN_REQUIRED, "the token is missing or wrong")
            .with_hint(format!("set {TOKEN_VARIABLE} to the value that the server has")));
    }
    let parsed = serde_json::from_slice(&body).ok().filter(|_| status.is_success());
    parsed.ok_or_else(|| {
        let refusal: Value = serde_json::from_slice(&body).unwrap_or_default();
        let reason = refusal["error"]["message"].as_str().unwrap_or("this is not prompt-host");
        let is_missing = refusal["error"]["code"] == Code::NOT_CAPTURED.as_str();
        let code = if is_missing { Code::NOT_CAPTURED } else { Code::SERVER_UNREACHABLE };
        failed(code, &format!("{status}: {}", printable(reason, 300)))
    })
}

async fn get(
    url: &str,
    token: Option<Token>,
) -> reqwest::Result<(reqwest::StatusCode, bytes::Bytes)> {
    // The token goes to the server that was named, and to no proxy or other host.
    let client = http_client(url.to_ascii_lowercase().starts_with("https:")).no_proxy();
    let mut request = client.timeout(TIMEOUT).build()?.get(url);
    if let Some(Token(token)) = token {
        request = request.header(TOKEN_HEADER, token);
    }
    let response = request.send().await?;
    Ok((response.status(), response.bytes().await?))
}
