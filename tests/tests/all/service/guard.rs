//! Who may ask, and how much they may send.

use std::io::Write;

use prompt_host_tests::Run;

use crate::service::*;

const REQUEST: &str = r#"{"model": "acme-1"}"#;

#[test]
fn any_address_but_loopback_needs_a_token() {
    // The missing directory would stop it before it listened, were the check to fail.
    let scratch = Scratch::new();
    for address in ["0.0.0.0:0", "[::]:0"] {
        let line = format!("serve --plugins absent --listen {address}");
        scratch.run(&line).exits(2).says(&["not a loopback address", "PROMPT_HOST_TOKEN"]);
    }
    let mut blank = scratch.host();
    blank.args(["serve", "--plugins", "absent"]).env("PROMPT_HOST_TOKEN", " ");
    Run::of(&mut blank).exits(2).says(&["PROMPT_HOST_TOKEN is blank"]);
}

#[test]
fn with_a_token_every_route_but_healthz_needs_it() {
    let scratch = set_up("");
    let server = scratch.serve_with("--log-level debug", &[("PROMPT_HOST_TOKEN", "s3cret\n")]);
    server.get("/healthz").has_status(200);
    assert_eq!(server.get("/").has_status(401).header("www-authenticate"), "Bearer");
    server.get("/nowhere").is_error(401, "token-required");
    let gets = ["/api/plugins", "/metrics", "/openapi.json", "/schemas/config.json"];
    for (method, path) in
        gets.map(|path| ("GET", path)).into_iter().chain([("POST", "/api/render")])
    {
        let send = |name, value| server.send(method, path, &[(name, value)], REQUEST);
        send("x-other", "s3cret").is_error(401, "token-required");
        for wrong in ["", "s3cre", "s3cret2", "S3CRET"] {
            send("x-prompt-host-token", wrong).is_error(401, "token-required");
        }
        send("authorization", "Basic s3cret").is_error(401, "token-required");
        send("x-prompt-host-token", "s3cret").has_status(200);
        send("authorization", "bearer s3cret").has_status(200);
    }
    let as_a_provider_key = [("authorization", "Bearer s3cret")];
    let refusal = server.send("GET", "/v1/models", &as_a_provider_key, "").has_status(401);
    assert_eq!(refusal.json()["error"]["code"], "token-required");
    assert!(!server.log().contains("s3cre"));

    let status = ["status", "--url", &server.url];
    scratch.run_args(&status).exits(1).says(&["token-required", "PROMPT_HOST_TOKEN"]);
    Run::of(scratch.host().args(status).env("PROMPT_HOST_TOKEN", "s3cret")).succeeds();
}

#[test]
fn a_web_page_of_another_site_gets_no_prompt() {
    let scratch = set_up("[server]\nallowed-hosts = [\"Prompts.test\"]");
    let server = scratch.serve("");
    let send = |name, value: &str| server.send("POST", "/api/render", &[(name, value)], REQUEST);
    for host in ["localhost:1", "LOCALHOST", "127.0.0.1", "[::1]:80", "prompts.TEST.:8080"] {
        send("host", host).has_status(200);
    }
    for host in ["other.test", "localhost.other.test", "127.0.0.1.other.test", "a.prompts.test"] {
        send("host", host).is_error(403, "host-not-allowed");
    }
    for origin in [&server.url, "https://prompts.test"] {
        assert_eq!(
            send("origin", origin).has_status(200).header("access-control-allow-origin"),
            ""
        );
    }
    for origin in ["null", "https://other.test", "http://127.0.0.1:1", "http://localhost:1", ""] {
        send("origin", origin).is_error(403, "origin-not-allowed");
    }

    configure(&scratch, "[server]\nallowed-hosts = [\"other.test\"]");
    server.wait_until("the new name", |_| send("host", "other.test").status == 200);
    configure(&scratch, "[server]\nallowed-hosts = [\"https://other.test\"]");
    scratch.run("list").exits(1).says(&["allowed-hosts", "no scheme, port or wildcard"]);
}

#[test]
fn a_body_past_a_limit_is_refused_before_its_end() {
    let scratch = set_up("[limits]\nrequest-bytes = 4096");
    let server = scratch.serve("");
    server.send("POST", "/api/render", &[], &format!("{REQUEST:4096}")).has_status(200);

    let declared = open_render(&server, "Content-Length: 4097");
    let mut chunked = open_render(&server, "Transfer-Encoding: chunked");
    chunked.write_all(format!("1001\r\n{REQUEST:4097}").as_bytes()).unwrap();
    for answer in [declared, chunked].map(read_all) {
        assert!(
            answer.starts_with("HTTP/1.1 413") && answer.contains("request-too-large"),
            "{answer}"
        );
    }
}

#[test]
fn a_body_that_stalls_is_refused() {
    let scratch = set_up("[server]\nbody-millis = 50");
    let server = scratch.serve("");
    let answer = read_all(open_render(&server, "Content-Length: 10"));
    assert!(answer.starts_with("HTTP/1.1 408") && answer.contains("request-timeout"), "{answer}");
}

#[test]
fn nesting_is_limited_but_brackets_in_text_are_not() {
    let scratch = set_up("");
    let server = scratch.serve("");
    let send = |parameters: String| {
        let body =
            format!(r#"{{"model": "a", "tools": [{{"name": "t", "parameters": {parameters}}}]}}"#);
        server.send("POST", "/api/render", &[], &body)
    };
    let nested = |depth| format!("{}1{}", r#"{"a":"#.repeat(depth), "}".repeat(depth));
    send(nested(125)).has_status(200);
    send(nested(126)).is_error(400, "request-too-deep");
    send(nested(200_000)).is_error(400, "request-too-deep");
    send(format!(r#"{{"a": "\\\"{}"}}"#, "[".repeat(500))).has_status(200);
}
