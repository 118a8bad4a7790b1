//! `GET /api/traffic`, and the routes below it.

use prompt_host_tests::{Scratch, Script, Upstream};
use serde_json::json;

#[test]
fn turns_are_listed_without_their_text() {
    let upstream = Upstream::answering(|_| {
        let usage =
            json!({ "prompt_tokens": 900, "prompt_tokens_details": { "cached_tokens": 100 } });
        let message = json!({ "role": "assistant", "content": "Private reply." });
        Script::json(200, &json!({ "choices": [{ "message": message }], "usage": usage }))
    });
    let scratch = Scratch::new();
    let server = scratch.serve(&format!("--upstream {} --provider openai", upstream.url));
    let mut messages = vec![json!(null), json!({ "role": "user", "content": "Private words." })];
    for time in ["09:00", "09:05", "10:00"] {
        messages[0] = json!({ "role": "system", "content": format!("Private hour: {time}") });
        let body = json!({ "model": "a", "messages": messages });
        let mut reply = server.post("/v1/chat/completions", &body).has_status(200).json();
        messages.push(reply["choices"][0]["message"].take());
        messages.push(json!({ "role": "user", "content": "Go on." }));
    }

    let listed = server.get("/api/traffic").has_status(200);
    let (traffic, conversation) = (listed.json(), &listed.json()["conversations"][0]);
    let tokens = json!({ "cached": 300, "new": 800, "rebilled": 1600, "unreported": 0 });
    assert_eq!((&conversation["turns"], &conversation["tokens"]), (&json!(3), &tokens));
    assert_eq!(
        (&traffic["provider"], &traffic["breaks"][0]["count"]),
        (&json!("openai"), &json!(2))
    );
    let turns = server.get(&format!("/api/traffic/{}", conversation["id"].as_str().unwrap()));
    assert_eq!(turns.json()["turns"][2]["break"]["cause"], "timestamp");
    assert!(!listed.body.contains("Private") && !turns.body.contains("Private"));

    let none = server.get("/api/traffic?limit=0&order=lost&model=a").json();
    assert_eq!(none["omitted"], json!({ "conversations": 1, "breaks": 1, "failures": 0 }));
    assert_eq!(server.get("/api/traffic?model=b").json()["breaks"], json!([]));
    let refused = server.get("/api/traffic?order=cost").is_error(400, "invalid-request");
    assert!(refused.body.contains("expected one of `latest`, `spent`, `lost`"), "{}", refused.body);
    server.get("/api/traffic/none").is_error(404, "unknown-conversation");
    server.get("/api/captures/1/changes").is_error(404, "not-captured");
}

#[test]
fn a_server_with_no_upstream_lists_nothing() {
    let scratch = Scratch::new();
    let server = scratch.serve("");
    assert_eq!(server.get("/api/traffic").has_status(200).json()["conversations"], json!([]));
    server.get("/api/traffic/none").is_error(404, "unknown-conversation");
}
