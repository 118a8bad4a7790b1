//! The page at `/`.

use std::sync::{Arc, LazyLock};

use axum::Router;
use axum::http::header::{CONTENT_SECURITY_POLICY, REFERRER_POLICY};
use axum::response::IntoResponse;
use axum::routing::get;
use regex::Regex;

use super::api::answer;
use super::service::Service;
use crate::base::random::random_bits;

/// The whole document, with `{{nonce}}` still to fill in.
static DOCUMENT: LazyLock<String> = LazyLock::new(|| {
    let sheets = [include_str!("../../page/page.css"), include_str!("../../page/traffic/view.css")];
    let style = &["<style nonce=\"{{nonce}}\">\n", &sheets.concat(), "</style>"].concat();
    // One module of them all, since no script could be fetched before the token is given.
    let modules = [
        include_str!("../../page/state.js"),
        include_str!("../../page/dom.js"),
        include_str!("../../page/prompt.js"),
        include_str!("../../page/panels.js"),
        include_str!("../../page/status.js"),
        include_str!("../../page/address.js"),
        include_str!("../../page/traffic/marks.js"),
        include_str!("../../page/traffic/totals.js"),
        include_str!("../../page/traffic/list.js"),
        include_str!("../../page/traffic/chart.js"),
        include_str!("../../page/traffic/turn.js"),
        include_str!("../../page/traffic/view.js"),
        include_str!("../../page/server.js"),
        include_str!("../../page/page.js"),
    ];
    let imports = Regex::new(r"(?m)^import [^;]+;$").expect("the pattern is valid");
    let code = modules.map(|module| imports.replace_all(module, "")).concat();
    let script = &["<script type=\"module\" nonce=\"{{nonce}}\">\n", &code, "</script>"].concat();
    include_str!("../../page/index.html")
        .replace(r#"<link rel="stylesheet" href="page.css">"#, style)
        .replace(r#"<script type="module" src="page.js"></script>"#, script)
});

pub(crate) fn routes() -> Router<Arc<Service>> {
    Router::new().route("/", get(page))
}

async fn page() -> impl IntoResponse {
    let nonce = format!("{:032x}", random_bits());
    // Trusted Types with no policy: the browser refuses to parse any string as markup.
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; \
         connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
    );
    let headers = [(CONTENT_SECURITY_POLICY, policy), (REFERRER_POLICY, "same-origin".into())];
    let html = DOCUMENT.replace("{{nonce}}", &nonce);
    (headers, answer("text/html; charset=utf-8", html))
}
