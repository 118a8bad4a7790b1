//! `GET /`, as any HTTP client sees it.

use prompt_host_tests::{Reply, Scratch};
use serde_json::json;

fn nonce(page: &Reply) -> &str {
    let policy = page.header("content-security-policy");
    let (_, rest) = policy.split_once("script-src 'nonce-").expect("scripts need a nonce");
    rest.split('\'').next().unwrap()
}

#[test]
fn the_page_is_one_document_under_a_strict_policy() {
    let scratch = Scratch::new();
    let server = scratch.serve("");
    let page = server.get("/").has_status(200);

    assert_eq!(page.header("content-type"), "text/html; charset=utf-8");
    let policy = page.header("content-security-policy");
    assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"), "{policy}");
    assert_eq!(page.body.matches(&format!("nonce=\"{}\">", nonce(&page))).count(), 2);
    assert!(!page.body.contains("page.css") && !page.body.contains("page.js"));
    assert_ne!(nonce(&page), nonce(&server.get("/")));
}

#[test]
fn without_the_token_the_page_is_the_body_of_its_own_refusal() {
    let scratch = Scratch::new();
    let server = scratch.serve_with("", &[("PROMPT_HOST_TOKEN", "open-sesame")]);
    let refused = server.get("/").has_status(401);
    let allowed = server.send("GET", "/", &[("x-prompt-host-token", "open-sesame")], "");

    assert_eq!(refused.header("content-type"), "text/html; charset=utf-8");
    let without_nonce = |page: &Reply| page.body.replace(nonce(page), "");
    assert_eq!(without_nonce(&refused), without_nonce(&allowed.has_status(200)));
    server.post("/api/preview", &json!({ "model": "gpt-5.4" })).is_error(401, "token-required");
}
