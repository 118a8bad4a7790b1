//! `GET /`, as any HTTP client sees it.

use std::collections::BTreeSet;

use prompt_host_tests::{Reply, Scratch, Server};
use serde_json::json;

fn nonce(page: &Reply) -> &str {
    let policy = page.header("content-security-policy");
    let (_, rest) = policy.split_once("script-src 'nonce-").expect("scripts need a nonce");
    rest.split('\'').next().unwrap()
}

#[test]
fn the_page_is_under_a_strict_policy() {
    let scratch = Scratch::new();
    let server = scratch.serve("");
    let page = server.get("/").has_status(200);

    assert_eq!(page.header("content-type"), "text/html; charset=utf-8");
    let policy = page.header("content-security-policy");
    assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"), "{policy}");
    assert_eq!(page.body.matches(&format!("nonce=\"{}\">", nonce(&page))).count(), 3);
    assert_ne!(nonce(&page), nonce(&server.get("/")));
}

/// Follows the imports of the last module of `chain`, each of which imports the next.
fn load(server: &Server, chain: &[&str], loaded: &mut BTreeSet<String>) {
    let (path, importers) = chain.split_last().unwrap();
    assert!(!importers.contains(path), "a circle: {chain:?}");
    if loaded.insert(path.to_string()) {
        let module = server.get(path).has_status(200);
        assert_eq!(module.header("content-type"), "text/javascript; charset=utf-8");
        let folder = path.rsplit_once('/').unwrap().0;
        for rest in module.body.split("} from \"").skip(1) {
            let next = match rest.split('"').next().unwrap().split_once('/').unwrap() {
                ("..", name) => format!("{}/{name}", folder.rsplit_once('/').unwrap().0),
                (_, name) => format!("{folder}/{name}"),
            };
            load(server, &[chain, &[&next]].concat(), loaded);
        }
    }
}

#[test]
fn its_modules_need_no_token_and_have_no_circle_of_imports() {
    let scratch = Scratch::new();
    let server = scratch.serve_with("", &[("PROMPT_HOST_TOKEN", "open-sesame")]);
    let mut loaded = BTreeSet::new();
    load(&server, &["/page/page.js"], &mut loaded);
    assert!(loaded.contains("/page/traffic/marks.js"), "{loaded:?}");
    server.get("/page/../api/plugins").is_error(401, "token-required");
    let token = [("x-prompt-host-token", "open-sesame")];
    server.send("GET", "/page/other.js", &token, "").is_error(404, "unknown-route");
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
