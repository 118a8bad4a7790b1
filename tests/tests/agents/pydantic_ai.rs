//! A real Pydantic AI app. It sends no cache breakpoints, and without one Claude caches nothing.

use prompt_host_tests::{Received, Run, Scratch, Script, Upstream, repo};
use serde_json::{Value, json};

use crate::agent::API_KEY;
use crate::provider::{self, ANSWER};
use crate::system_text::parts;

const TURNS: usize = 4;

pub fn only_append_only_caches_the_history() {
    assert_eq!(messages_cached(""), [None; TURNS - 1]);
    // A first turn may be the only one, so it writes nothing. The second has three messages.
    assert_eq!(messages_cached("--append-only"), [None, Some(3), Some(5)]);
}

/// For each turn after the first, how many messages it can read from the turn before's cache.
fn messages_cached(flags: &str) -> Vec<Option<usize>> {
    let dir = Scratch::new();
    let upstream = Upstream::answering(|request| {
        if request.json()["stream"] == true {
            return provider::reply(request, "".as_ref());
        }
        let reply = json!({"id": "msg_1", "type": "message", "role": "assistant",
            "model": request.json()["model"], "content": [{"type": "text", "text": ANSWER}],
            "stop_reason": "end_turn", "usage": {"input_tokens": 1, "output_tokens": 1}});
        Script::json(200, &reply)
    });
    let gateway = dir.serve(&format!("--upstream {}/v1 {flags}", upstream.url));
    let mut app = dir.command("python3");
    app.arg(repo("tests/python/pydantic_ai_app.py")).arg(TURNS.to_string());
    app.env("ANTHROPIC_BASE_URL", &gateway.url).env("ANTHROPIC_API_KEY", API_KEY);
    Run::of(&mut app).succeeds().prints(&[ANSWER]);

    let requests: Vec<Value> = upstream.take().iter().map(Received::json).collect();
    requests.windows(2).map(|pair| cached(&pair[0], &pair[1])).collect()
}

/// Claude writes its cache at a breakpoint, and reads it only for a request that has one too.
fn cached(old: &Value, new: &Value) -> Option<usize> {
    let has_breakpoint = |it: &Value| it.to_string().contains(r#""cache_control""#);
    if !has_breakpoint(old) || !has_breakpoint(new) {
        return None;
    }
    assert_eq!(parts(old).system, parts(new).system);
    let written = parts(old).history.iter().rposition(has_breakpoint).map_or(0, |last| last + 1);
    let [old, new] = [old, new].map(crate::append_only::lasting_history);
    assert_eq!(old[..written], new[..written]);
    Some(written)
}
