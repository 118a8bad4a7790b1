//! A client that only appends works with a model that binds thinking to its prefix, whatever we add.

use std::hash::{DefaultHasher, Hash, Hasher};

use prompt_host::{ApplyOptions, HttpRequest, InProcessHost};
use prompt_host_tests::{Received, Scratch, Script, Server, Upstream};
use serde_json::{Value, json};

const PLUGIN: &str =
    "+++\ntemplate = true\n+++\nOur prefix.\n# dynamic_suffix\nThe phase is {{phase}}.";
const NARRATION: &str = "I'll check the logs now.";

fn thinking_in(message: &Value) -> impl Iterator<Item = &Value> {
    message["content"].as_array().into_iter().flatten().filter(|it| it["type"] == "thinking")
}

/// A string is one text block, and neither thinking nor a breakpoint is signed.
fn signed_blocks(content: &Value) -> Value {
    let one = || vec![json!({"type": "text", "text": content})];
    let mut blocks = content.as_array().cloned().unwrap_or_else(one);
    blocks.retain(|block| block["type"] != "thinking");
    for block in blocks.iter_mut().filter_map(Value::as_object_mut) {
        block.remove("cache_control");
    }
    blocks.into()
}

/// Of all that comes before the message at `end`, but for its thinking.
fn signature(body: &Value, end: usize) -> String {
    let mut earlier = body["messages"].as_array().unwrap()[..end].to_vec();
    for message in &mut earlier {
        message["content"] = signed_blocks(&message["content"]);
    }
    let mut hasher = DefaultHasher::new();
    json!([signed_blocks(&body["system"]), body["tools"], earlier]).to_string().hash(&mut hasher);
    hasher.finish().to_string()
}

/// Refuses as Anthropic does. Its first reply to a message about logs only announces the work.
fn provider(request: &Received) -> Script {
    let body = request.json();
    let (messages, thinking) = (body["messages"].as_array().unwrap(), &body["thinking"]);
    let may_drop = thinking["block_binding"]["prefix_mismatch_behavior"] == "drop_block"
        && request.header("anthropic-beta").is_some_and(|it| it.contains("thinking-binding"));
    let is_unbound =
        |(at, message)| thinking_in(message).any(|it| it["signature"] != signature(&body, at));
    if (thinking["type"] == "between_tools" && thinking.get("block_binding").is_some())
        || (!may_drop && messages.iter().enumerate().any(is_unbound))
    {
        return Script::json(400, &json!({"type": "error", "error": {}}));
    }
    let narrates = messages.last().unwrap().to_string().contains("the logs");
    let signed =
        json!({"type": "thinking", "thinking": "", "signature": signature(&body, messages.len())});
    let text = json!({"type": "text", "text": if narrates { NARRATION } else { "Done." }});
    Script::json(200, &json!({"content": [signed, text], "stop_reason": "end_turn"}))
}

struct Talk {
    dir: Scratch,
    upstream: Upstream,
    server: Server,
    body: Value,
}

impl Talk {
    fn start(flags: &str, model: &str, thinking: Value) -> Self {
        let (dir, upstream) = (Scratch::new(), Upstream::answering(provider));
        dir.write("plugins/acme.md", PLUGIN);
        let server =
            dir.serve(&format!("--upstream {}/v1 --plugins plugins {flags}", upstream.url));
        let tools = json!([{"name": "read", "input_schema": {}}]);
        let mut body = json!({"model": model, "system": "Help.", "tools": tools, "messages": []});
        body["thinking"] = thinking;
        Self { dir, upstream, server, body }
    }

    /// Gives what the provider got last, and whether the reply reports dropped thinking.
    #[track_caller]
    fn say(&mut self, words: &str, phase: &str) -> (Value, bool) {
        self.messages().push(json!({"role": "user", "content": words}));
        let headers = [("x-prompt-host-phase", phase), ("x-prompt-host-conversation", "one")];
        let reply = self.server.send("POST", "/v1/messages", &headers, &self.body.to_string());
        let reply = reply.has_status(200);
        self.messages().push(json!({"role": "assistant", "content": reply.json()["content"]}));
        let sent = self.upstream.take().pop().unwrap().json();
        (sent, reply.header("x-prompt-host-problem").contains("thinking-dropped"))
    }

    fn messages(&mut self) -> &mut Vec<Value> {
        self.body["messages"].as_array_mut().unwrap()
    }
}

fn modes() -> [Value; 4] {
    let refusing =
        json!({"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "error"}});
    [Value::Null, json!({"type": "adaptive"}), json!({"type": "between_tools"}), refusing]
}

#[test]
fn thinking_is_left_alone_until_our_text_changes_and_then_causes_no_refusal() {
    let models = ["claude-opus-5-5", "claude-sonnet-5-5", "claude-haiku-5-5", "claude-fable-5-1"];
    for (model, thinking) in models.into_iter().zip(modes()) {
        let mut talk = Talk::start("--strict", model, thinking.clone());
        talk.say("One.", "plan");
        let (sent, is_dropped) = talk.say("Two.", "plan");
        assert_eq!((&sent["thinking"], is_dropped), (&thinking, false));
        assert_eq!(thinking_in(&sent["messages"][1]).count(), 1);

        assert!(talk.say("Three.", "execute").1);
        // The old blocks are still in the history, and the one from after the change is kept.
        let (sent, is_dropped) = talk.say("Four.", "execute");
        assert!(is_dropped && thinking_in(&sent["messages"][5]).count() == 1, "{sent}");
    }
}

#[test]
fn neither_a_tail_nor_a_retry_nor_a_removed_plugin_causes_a_refusal() {
    for thinking in modes().into_iter().skip(1).take(2) {
        let start = |flags| Talk::start(flags, "claude-opus-5-5", thinking.clone());
        let mut talk = start("--placement tail --strict");
        assert_eq!(
            ["One.", "Two.", "Three."].map(|it| talk.say(it, "plan").1),
            [false, true, true]
        );

        let mut talk = start("--retry-narration --disable acme");
        assert!(talk.say("Check the logs for errors.", "plan").0.to_string().contains(NARRATION));
        assert!(talk.say("Thanks.", "plan").1);

        let mut talk = start("");
        talk.say("One.", "plan");
        std::fs::remove_file(talk.dir.path("plugins/acme.md")).unwrap();
        talk.server.wait_until("the removal", |it| !it.get("/api/plugins").body.contains("acme"));
        let (sent, is_dropped) = talk.say("Two.", "plan");
        assert_eq!((&sent["system"], is_dropped), (&"Help.".into(), true));
    }
}

#[test]
fn a_restart_without_the_plugin_costs_thinking_only_if_that_is_refused() {
    for (thinking, had_plugin) in
        modes().into_iter().flat_map(|it| [(it.clone(), true), (it, false)])
    {
        let flags = if had_plugin { "" } else { "--disable acme" };
        let mut talk = Talk::start(flags, "claude-opus-5-5", thinking.clone());
        talk.say("One.", "plan");
        talk.server = talk.dir.serve(&format!("--upstream {}/v1", talk.upstream.url));
        for words in ["Two.", "Three."] {
            let (sent, is_dropped) = talk.say(words, "plan");
            let is_whole = thinking_in(&sent["messages"][1]).count() == 1;
            assert_eq!(
                (is_dropped, is_whole && sent["thinking"] == thinking),
                (had_plugin, !had_plugin)
            );
        }
    }
}

#[test]
fn in_process_a_restart_without_the_plugin_costs_one_refusal() {
    for thinking in modes() {
        let mut talk = Talk::start("", "claude-opus-5-5", thinking);
        talk.say("One.", "plan");
        let host = InProcessHost::new(talk.dir.builder().disable("acme")).unwrap();
        let url = format!("{}/v1/messages", talk.upstream.url);
        for (words, expected) in [("Two.", 2), ("Three.", 1)] {
            talk.messages().push(json!({"role": "user", "content": words}));
            let body = talk.body.to_string();
            let mut next = host.prepare(&HttpRequest::new("POST", &url), body.as_bytes()).ok();
            let reply: Value = loop {
                let it = next.expect("a refusal has a fallback");
                let post = Server::client().post(&url);
                let post = it.headers.iter().fold(post, |all, it| all.header(&it.0, &it.1));
                let mut reply = post.send(it.body.as_ref().unwrap_or(&body)).unwrap();
                if reply.status() == 200 {
                    it.turn.unwrap().record();
                    break reply.body_mut().read_to_string().unwrap().parse().unwrap();
                }
                next = it.fallback.map(|it| *it);
            };
            talk.messages().push(json!({"role": "assistant", "content": reply["content"]}));
            assert_eq!(talk.upstream.take().len(), expected);
        }
    }
}

#[test]
fn a_refusal_with_another_cause_reaches_the_client_as_it_first_was() {
    let refuse =
        |request: &Received| Script::json(400, &json!({"error": request.json()["thinking"]}));
    let (dir, upstream) = (Scratch::new(), Upstream::answering(refuse));
    let server = dir.serve(&format!("--upstream {}/v1", upstream.url));
    let said = json!({"role": "user", "content": "Go."});
    for (kind, requests) in [("thinking", 2), ("text", 1)] {
        let reply = json!({"role": "assistant", "content": [{"type": kind}]});
        let body = json!({"model": "claude-opus-5-5", "messages": [said, reply, said]});
        assert_eq!(
            server.post("/v1/messages", &body).has_status(400).json(),
            json!({"error": null})
        );
        assert_eq!(upstream.take().len(), requests);
    }
}

#[test]
fn a_changed_note_on_a_tool_counts_as_changed_text() {
    for flags in ["", "--append-only"] {
        let mut talk = Talk::start(flags, "claude-opus-5-5", json!({"type": "adaptive"}));
        let is_listed = |server: &Server| server.get("/api/plugins").body.contains("notes");
        talk.dir.move_in("plugins/notes.md", "+++\n+++\n# tool:read\nRead first.");
        talk.server.wait_until("the plugin", is_listed);
        assert_eq!(["One.", "Two."].map(|it| talk.say(it, "plan").1), [false; 2]);
        std::fs::remove_file(talk.dir.path("plugins/notes.md")).unwrap();
        talk.server.wait_until("the removal", |it| !is_listed(it));
        assert!(talk.say("Three.", "plan").1);
    }
}

#[test]
fn a_rebase_causes_no_refusal_in_any_mode() {
    for thinking in modes() {
        let mut talk = Talk::start("--append-only", "claude-sonnet-5-5", thinking);
        talk.say("One.", "plan");
        talk.body["system"] = "Something else.".into();
        assert_eq!(["Two.", "Three."].map(|it| talk.say(it, "plan").1), [true; 2]);
    }
}

#[test]
fn append_only_drops_thinking_only_once_it_has_changed_what_came_before() {
    for thinking in modes() {
        let mut talk = Talk::start("--append-only --disable acme", "claude-opus-5-5", thinking);
        let mut dropped = |rules: &str| {
            talk.body["system"] =
                format!("# Rules\n{rules}\n# Habits\n{}", "Work. ".repeat(400)).into();
            talk.say("Go on.", "plan").1
        };
        // The last deletes a line of an update, which leaves the head as it is.
        let turns = ["- A", "- A", "- A\n- B", "- A\n- B\n- C", "- A\n- B\n- C", "- A\n- C"];
        assert_eq!(turns.map(&mut dropped), [false, false, false, false, false, true]);
    }
}

#[test]
fn with_no_record_the_prefix_counts_as_changed_if_we_add_to_it() {
    let dir = Scratch::new();
    dir.write("plugins/acme.md", PLUGIN);
    let only_thinking = json!({"role": "assistant", "content": [{"type": "thinking"}]});
    let said = json!({"role": "user", "content": "Go."});
    let mut body = json!({"model": "claude-opus-5-5", "messages": [said, only_thinking, said]});
    let options = ApplyOptions::new(prompt_host::Api::Anthropic).header("Anthropic-Beta", "own");
    let host = dir.builder().build().unwrap();
    let applied = host.apply(body.to_string(), &options).unwrap();
    let beta = ("anthropic-beta".into(), "own,thinking-binding-controls-2026-08-01".into());
    assert_eq!(applied.headers, [beta]);

    let bare = dir.builder().disable("acme").build().unwrap();
    assert_eq!(bare.apply(body.to_string(), &options).unwrap().body, body.to_string());

    body["thinking"] = json!({"type": "between_tools"});
    let sent = host.apply(body.to_string(), &options).unwrap().body;
    assert_eq!(serde_json::from_str::<Value>(&sent).unwrap()["messages"], json!([said, said]));
}
