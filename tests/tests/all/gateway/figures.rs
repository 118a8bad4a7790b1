//! Misses and their causes, money, and what is not known, as `host status` gives them.

use prompt_host_tests::{Scratch, Script, column};
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};

const REPLY: &str = "This reply is long enough for its conversation to be found by it.";

/// One conversation, whose replies have the usage that the test gives.
struct Session {
    rig: Rig,
    api: Api,
    body: Value,
    user_agent: &'static str,
}

impl Session {
    fn start(config: &str, flags: &str, api: Api, model: &str) -> Self {
        let dir = Scratch::new();
        dir.write("host.toml", config);
        let mut body = api.request(model, "Hi.", false);
        api.set_system(&mut body, &"Work with care.\n".repeat(500));
        Self { rig: Rig::start_in(dir, flags, &[]), api, body, user_agent: "shop-bot/2.1" }
    }

    fn send(&self, script: Script) {
        let headers = [
            ("user-agent", self.user_agent),
            ("x-session-id", "one"),
            ("x-prompt-host-date", "2026-04-06"),
        ];
        self.rig.upstream.then(script);
        self.rig.server.send("POST", self.api.path(), &headers, &self.body.to_string());
    }

    fn reply(&self, usage: Value) -> Script {
        let mut reply = self.api.reply(&[Part::Text(REPLY)]);
        reply["usage"] = usage;
        Script::json(200, &reply)
    }

    fn turn(&mut self, usage: Value) {
        self.send(self.reply(usage));
        self.api.add_turn(&mut self.body, REPLY, "More.");
    }

    fn causes(&self) -> Vec<String> {
        column(&self.rig.status()["breaks"], "cause").into_iter().rev().map(String::from).collect()
    }

    fn text(&self) -> String {
        self.rig.dir.run(&format!("status -v --url {}", self.rig.server.url)).succeeds().stdout
    }
}

fn chat(input: u64, cached: u64) -> Value {
    json!({"prompt_tokens": input, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": cached}})
}

fn claude(input: u64, cached: u64, written: u64) -> Value {
    json!({"input_tokens": input, "output_tokens": 10, "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": written})
}

#[test]
fn a_cache_that_is_written_and_never_read_is_a_miss_on_each_turn() {
    let mut session = Session::start("", "", Api::Anthropic, "claude-sonnet-4-6");
    session.body["cache_control"] = json!({"type": "ephemeral"});
    [100_000, 110_000, 120_000].into_iter().for_each(|it| session.turn(claude(0, 0, it)));
    assert_eq!(session.causes(), ["evicted", "evicted"]);
    // 330,000 at $3.75 and 30 at $15; 210,000 at $3.75 less $0.30.
    let opening = "spent: $1.24 (330030 tokens)\n\
        lost: $0.7245 (210000 tokens), to evicted x2 ($0.7245)\nbest change: for `evicted`";
    assert!(session.text().starts_with(opening), "{}", session.text());
    let lost = r#"prompt_host_gateway_lost_dollars_total{cause="evicted"}"#;
    assert!((session.rig.server.metric(lost) - 0.7245).abs() < 1e-9);
}

#[test]
fn a_pause_is_expiry_only_past_the_lifetime_that_the_request_asked_for() {
    for (mark, cause) in [(json!({}), "expired"), (json!({"ttl": "1h"}), "evicted")] {
        let config = "models.'claude-*'.cache-lifetime = 0";
        let mut session = Session::start(config, "", Api::Anthropic, "claude-sonnet-4-6");
        session.body["cache_control"] = mark;
        [3000, 3100].into_iter().for_each(|it| session.turn(claude(0, 0, it)));
        assert_eq!(session.causes(), [cause]);
    }
}

#[test]
fn claude_with_no_breakpoint_on_its_history_is_told_so_whatever_else_changes() {
    let mut session = Session::start("", "", Api::Anthropic, "claude-sonnet-4-6");
    for (minute, input) in [(10, 2000), (15, 3000), (20, 4000), (25, 5000)] {
        let system = format!("It is 09:{minute}.\n\n{}", "Work with care.\n".repeat(500));
        session.api.set_system(&mut session.body, &system);
        session.turn(claude(input, 0, 0));
    }
    assert_eq!(session.causes(), ["no-breakpoint"; 3]);

    let mut session = Session::start("", "", Api::Anthropic, "claude-sonnet-4-6");
    session.body["system"] =
        json!([{"type": "text", "text": "Care.", "cache_control": {"type": "ephemeral"}}]);
    [claude(900, 0, 2000), claude(1800, 2000, 0)].into_iter().for_each(|it| session.turn(it));
    assert_eq!(session.causes(), ["no-breakpoint"]);
    assert_eq!(session.rig.status()["lost"]["tokens"], 900);
}

#[test]
fn what_stands_after_the_last_breakpoint_and_is_not_sent_again_is_no_miss() {
    for is_own_message in [false, true] {
        let mut session = Session::start("", "", Api::Anthropic, "claude-sonnet-4-6");
        for (turn, usage) in [claude(900, 0, 3000), claude(900, 3000, 1000)].into_iter().enumerate()
        {
            let mut body = session.body.clone();
            let messages = session.api.messages(&mut session.body);
            let last = &mut messages.last_mut().unwrap()["content"];
            let marked = json!({"type": "text", "text": last, "cache_control": {}});
            let context = json!({"type": "text", "text": format!("Open files: {turn}")});
            *last = if is_own_message { json!([marked]) } else { json!([marked, context]) };
            messages.extend(is_own_message.then(|| json!({"role": "user", "content": [context]})));
            session.send(session.reply(usage));
            session.api.add_turn(&mut body, REPLY, "More.");
            session.body = body;
        }
        assert!(session.causes().is_empty(), "{:?}", session.causes());
    }
}

#[test]
fn a_turn_that_outruns_the_look_back_is_not_blamed_on_the_provider() {
    let mut session = Session::start("", "", Api::Anthropic, "claude-sonnet-4-6");
    session.body["cache_control"] = json!({"type": "ephemeral"});
    session.turn(claude(0, 0, 3000));
    (0..9).for_each(|_| session.api.add_turn(&mut session.body, REPLY, "More."));
    session.turn(claude(0, 0, 4000));
    assert_eq!(session.causes(), ["breakpoint-too-far"]);
}

#[test]
fn reasoning_that_is_only_in_the_total_is_output_and_a_count_may_end_in_point_zero() {
    let mut session = Session::start("", "", Api::Chat, "acme-1");
    session.turn(json!({"prompt_tokens": 3000.0, "completion_tokens": 10, "total_tokens": 3510}));
    assert_eq!(session.rig.status()["traffic"][0]["output-tokens"], 510);
}

#[test]
fn a_compaction_is_named_as_one_and_gets_no_advice() {
    let mut session = Session::start("", "", Api::Chat, "acme-1");
    session.user_agent = "opencode/1.19.5";
    [chat(3000, 0), chat(4000, 3000), chat(5000, 4000)].into_iter().for_each(|it| session.turn(it));
    // It asks for the summary without tools, and then goes on from that.
    let tools = session.body["tools"].take();
    session.turn(chat(5500, 0));
    session.body["tools"] = tools;
    let messages = session.api.messages(&mut session.body);
    let kept = messages.len() - 2;
    messages.splice(1..kept, [json!({"role": "user", "content": "A summary."})]);
    session.turn(chat(2600, 2000));
    assert_eq!(session.causes(), ["compaction"; 2]);
    assert_eq!(session.rig.status()["advice"], Value::Null);
}

#[test]
fn a_retry_after_a_refusal_has_the_cause_that_the_first_try_would_have_had() {
    let causes = [0, 2].map(|refusals| {
        let mut session = Session::start("", "", Api::Chat, "acme-1");
        session.api.set_system(&mut session.body, "It is 09:00. Be brief.");
        session.turn(chat(3000, 0));
        session.api.set_system(&mut session.body, "It is 09:00. Be kind.");
        (0..refusals).for_each(|_| session.send(Script::head(429, &[])));
        session.turn(chat(3100, 0));
        session.causes()
    });
    assert_eq!(causes, [["system-changed"]; 2]);
}

#[test]
fn a_tool_loop_behind_a_tail_is_a_miss_and_the_tail_itself_is_none() {
    let mut session = Session::start("", "--placement tail", Api::Chat, "mimo-v2-pro");
    session.turn(chat(3000, 0));
    session.send(session.reply(chat(3100, 2950)));
    assert!(session.rig.upstream.take()[1].body.contains("<turn_context>"));
    session.api.messages(&mut session.body).extend([
        json!({"role": "assistant", "tool_calls": [{"id": "c1"}]}),
        json!({"role": "tool", "tool_call_id": "c1", "content": "Read it all. ".repeat(600)}),
    ]);
    session.turn(chat(5100, 3100));
    assert!(session.causes().is_empty());
    session.turn(chat(5200, 3050));
    assert_eq!(session.causes(), ["tail-moved"]);
}

#[test]
fn an_unknown_client_has_a_few_user_agents_and_advice_that_needs_no_boundary() {
    let mut session = Session::start("", "", Api::Chat, "acme-1");
    for agent in ["<b>a</b>", "b/1", "c/1", "d/1", "e/1", "f/1", "g/1"] {
        session.user_agent = agent;
        session.api.set_system(&mut session.body, &format!("Be {agent}."));
        session.turn(chat(3000, 0));
    }
    assert_eq!(session.rig.status()["traffic"][0]["user-agents"].as_array().unwrap().len(), 5);
    let text = session.text();
    assert!(text.contains("<b>a</b>, b/1") && text.contains("no price for acme-1"), "{text}");
    assert!(text.contains("keep the system text the same") && !text.contains("boundary"), "{text}");
}

#[test]
fn status_advises_the_flag_and_owns_up_to_a_loss() {
    let mut session = Session::start("", "", Api::Chat, "gpt-4.1");
    for (minute, input) in [(10, 2000), (15, 2100), (20, 2200), (25, 2300), (30, 2400)] {
        let system = format!("It is 09:{minute}.\n\n{}", "Work with care.\n".repeat(500));
        session.api.set_system(&mut session.body, &system);
        session.turn(chat(input, 0));
    }
    assert!(session.text().contains("best change: add `--append-only`"), "{}", session.text());

    // Its first request gets the announcement, and nothing comes of that.
    let mut session = Session::start("", "--append-only", Api::Chat, "kimi-k3");
    session.user_agent = "opencode/1.19.5";
    session.turn(chat(2100, 0));
    assert!(session.rig.status()["append-only"]["saved-tokens"].as_i64().unwrap() < 0);
    let text = session.text();
    assert!(text.contains("it cost $") && text.contains("do without `--append-only`"), "{text}");
}

#[test]
fn a_server_that_caches_less_than_the_models_minimum_is_believed() {
    let saved = ["", "models.'gpt-*' = { cache-minimum = 1, cache-block = 1 }"].map(|config| {
        let mut session = Session::start(config, "", Api::Chat, "gpt-5.4");
        for (minute, cached) in [(10, 0), (15, 406), (20, 406)] {
            let system = format!("It is 09:{minute}.\n\n{}", "Work with care.\n".repeat(30));
            session.api.set_system(&mut session.body, &system);
            session.turn(chat(600, cached));
        }
        session.rig.status()["saved"]["tokens"].as_i64().unwrap()
    });
    assert!(saved[0] < 0 && saved[0] == saved[1], "{saved:?}");
}

#[test]
fn usage_that_cannot_be_true_or_says_too_little_is_unknown_and_no_saving() {
    let with = |key: &str, value: Value| {
        let mut usage = chat(3000, 2000);
        usage[key] = value;
        usage
    };
    for (usage, reason) in [
        (Value::Null, "no-usage"),
        (json!({"prompt_tokens": 3000}), "no-cached-count"),
        (chat(3000, 3001), "invalid-usage"),
        (chat(0, 0), "invalid-usage"),
        (chat(50_000_001, 2000), "invalid-usage"),
        (with("prompt_tokens", json!(-3000)), "invalid-usage"),
        (with("prompt_tokens_details", json!({"cached_tokens": -1})), "invalid-usage"),
        (with("completion_tokens", json!(1e30)), "invalid-usage"),
        (with("cache_creation_input_tokens", json!(1001)), "invalid-usage"),
    ] {
        let mut session = Session::start("", "--append-only", Api::Chat, "gpt-4.1");
        session.turn(usage.clone());
        session.body["messages"][0]["content"] = "Work with care.\n".repeat(501).into();
        session.turn(usage.clone());
        let status = session.rig.status();
        assert_eq!(column(&status["unknown"], "reason"), [reason], "{usage}");
        assert_eq!([&status["saved"], &status["hit-rate"]], [&Value::Null; 2], "{usage}");
        assert_eq!(status["input-tokens"], if reason == "no-cached-count" { 6000 } else { 0 });
        assert!(session.text().contains("its saving is unknown"));
    }
}

#[test]
fn a_stream_with_no_usage_says_how_to_get_it() {
    let mut session = Session::start("", "", Api::Chat, "gpt-4.1");
    session.body["stream"] = true.into();
    let mut events = session.api.events(&[Part::Text(REPLY)]);
    events.retain(|event| !event.contains("prompt_tokens"));
    session.send(Script::stream(&events));
    let text = session.text();
    assert!(text.starts_with("spent: unknown\nlost: unknown\n"), "{text}");
    assert!(text.contains("`stream_options.include_usage`"), "{text}");
}

#[test]
fn each_providers_name_for_cached_tokens_is_read() {
    let mut session = Session::start("", "", Api::Chat, "acme-1");
    for key in ["cached_tokens", "num_cached_tokens", "prompt_cache_hit_tokens"] {
        let zero = json!({"cached_tokens": 0});
        session.turn(json!({"prompt_tokens": 3000, "prompt_tokens_details": zero, key: 2900}));
    }
    assert_eq!(session.rig.status()["cached-tokens"], 3 * 2900);
}

#[test]
fn a_mistake_in_prices_gets_its_key() {
    for (line, key) in [
        ("input = -1", "input"),
        ("cached = 'cheap'", "cached"),
        ("output = nan", "output"),
        ("writen = 1", "written"),
    ] {
        let dir = Scratch::new();
        dir.write("host.toml", format!("[prices.\"acme-*\"]\n{line}"));
        dir.run("render --model x").exits(1).says(&["prices", "acme-*", key]);
    }
}
