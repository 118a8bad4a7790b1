use prompt_host_tests::Scratch;
use serde_json::{Value, json};

use crate::provider::{body, diff, history, with};

fn tool(name: &str, schema: Value) -> Value {
    json!({"type": "function", "function": {"name": name, "parameters": schema}})
}

fn chat(system: &str, mut messages: Vec<Value>) -> Value {
    messages.insert(0, json!({"role": "system", "content": system}));
    json!({"model": "gpt-5.4", "messages": messages})
}

fn breaking_change(scratch: &Scratch, before: &Value, after: &Value) -> Value {
    diff(scratch, "--format json", before, after).exits(1).json()["change"].clone()
}

#[test]
fn the_usual_causes_in_system_text_are_recognised() {
    let scratch = Scratch::new();
    for (before, after, cause) in [
        ("Now: 2026-04-06T10:15:00Z", "Now: 2026-04-06T10:15:07Z", "timestamp"),
        ("It is Monday, April 6, 2026.", "It is Tuesday, April 7, 2026.", "timestamp"),
        ("今天是2026年4月6日", "今天是2026年4月7日", "timestamp"),
        (
            "Run 0b9e7c1a-52f4-4c1e-9d55-3f2a1b7c9e10",
            "Run 7c1e0b9a-52f4-4c1e-9d55-3f2a1b7c9e10",
            "id",
        ),
        ("sessionId=kqzw", "sessionId=abzw", "id"),
        ("One.\nTwo.", "One.\r\nTwo.", "whitespace"),
        ("- pear\n- apple", "- apple\n- pear", "lines-reordered"),
        ("Keep 3 valid ideas.", "Keep 4 valid ideas.", "system-changed"),
        ("Today is Monday.", "Today is Tuesday.", "timestamp"),
        ("今天是星期一", "今天是星期二", "timestamp"),
        ("As of Sept. 30", "As of Oct. 1", "timestamp"),
        ("Use market 1", "Use decoder 2", "system-changed"),
        ("Café é", "Café è", "system-changed"),
    ] {
        let change = breaking_change(&scratch, &chat(before, history(1)), &chat(after, history(1)));
        assert_eq!(change["cause"], cause, "{before}");
    }
}

#[test]
fn the_first_change_in_prefix_order_is_the_one_reported() {
    let scratch = Scratch::new();
    let (read, write) = (tool("read", json!({"a": 1, "b": 2})), tool("write", json!({})));
    let before = with(&chat("Old.", history(1)), json!({"tools": [read, write]}));
    let after = with(&before, json!({"messages": chat("New.", history(1))["messages"]}));
    for (more, cause, name) in [
        (json!({"model": "gpt-5.5", "verbosity": "low"}), "model-changed", None),
        (json!({"prompt_cache_key": "k"}), "cache-key-changed", Some("prompt_cache_key")),
        (json!({"reasoning_effort": "high"}), "setting-changed", Some("reasoning_effort")),
        (json!({"reasoning": {"effort": "high"}}), "setting-changed", Some("reasoning.effort")),
        (json!({"tools": [write, read]}), "tools-reordered", Some("write")),
        (json!({"tools": [write]}), "tools-changed", Some("read")),
        (json!({"tools": [read, write, tool("zip", json!({}))]}), "tools-changed", Some("zip")),
        (
            json!({"tools": [tool("read", json!({"b": 2, "a": 1})), write]}),
            "keys-reordered",
            Some("read"),
        ),
        (json!({"temperature": 0.5}), "system-changed", None),
    ] {
        let change = breaking_change(&scratch, &before, &with(&after, more));
        assert_eq!((&change["cause"], change["excerpt"]["name"].as_str()), (&json!(cause), name));
        assert_eq!(change["messages-lost"], 3);
    }
}

#[test]
fn a_history_may_grow_but_not_change() {
    let scratch = Scratch::new();
    let before = chat("Help.", history(3));
    let grown = diff(&scratch, "--format json", &before, &chat("Help.", history(4))).succeeds();
    assert_eq!(grown.json()["tokens"]["rebilled"], 0);
    let whole = grown.json()["tokens"]["reused"].as_u64().unwrap();

    let mut edited = history(4);
    edited[3]["content"] = "Something else, which is a good deal longer.".into();
    let report = diff(&scratch, "--format json", &before, &chat("Help.", edited)).exits(1).json();
    let (change, tokens) = (&report["change"], &report["tokens"]);
    assert_eq!((&change["cause"], &change["index"]), (&json!("history-edited"), &json!(4)));
    assert_eq!(change["messages-lost"], 4);
    let [reused, rebilled] = ["reused", "rebilled"].map(|key| tokens[key].as_u64().unwrap());
    assert!(0 < reused && reused < rebilled && reused + rebilled == whole, "{tokens}");

    let trimmed = chat("Help.", history(4).split_off(2));
    assert_eq!(breaking_change(&scratch, &before, &trimmed)["cause"], "history-trimmed");
}

#[test]
fn anthropic_caches_to_its_last_breakpoint_wherever_that_moves() {
    let scratch = Scratch::new();
    let marked =
        |text: &str| json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
    let plain = |text: &str| json!({"type": "text", "text": text});
    let request = |dynamic: &str, messages: Value| json!({"model": "claude-opus-5", "system": [marked("Stable."), plain(dynamic)], "messages": messages});
    let first = json!([{"role": "user", "content": [marked("Hi."), plain("A reminder.")]}]);
    let second = json!([
        {"role": "user", "content": "Hi."},
        {"role": "assistant", "content": "Hello."},
        {"role": "user", "content": [marked("More.")]},
    ]);
    diff(&scratch, "", &request("cli", first.clone()), &request("cli", second.clone())).succeeds();
    let change = breaking_change(&scratch, &request("cli", first), &request("cron", second));
    assert_eq!(change["cause"], "dynamic-changed");
    // With no breakpoint in it, the history had no cache to lose.
    diff(&scratch, "", &request("cli", json!(history(1))), &request("cron", json!(history(1))))
        .succeeds()
        .prints(&["billed in full"]);
}

#[test]
fn a_stored_conversation_is_compared_by_its_instructions() {
    let scratch = Scratch::new();
    let first = json!({"model": "gpt-5.4", "instructions": "Help.", "input": "Hi."});
    let next = with(&first, json!({"input": "More.", "previous_response_id": "resp_1"}));
    diff(&scratch, "", &first, &next).succeeds();
    diff(&scratch, "", &first, &with(&next, json!({"instructions": "Aid."})))
        .exits(1)
        .prints(&["the stored history is lost too"]);
}

#[test]
fn the_file_or_plugin_responsible_is_named() {
    let scratch = Scratch::new();
    let snapshot = |format: &str, memory: &str, flags: &str| {
        scratch.write("workspace/MEMORY.md", format!("## Notes\n{memory}"));
        let line =
            format!("render --model gpt-5.4 --workspace workspace --format {format} {flags}");
        scratch.run(&line).succeeds().json()
    };
    for format in ["json", "anthropic", "openai-chat"] {
        let [a, b] =
            ["Seen at 09:15.", "Seen at 09:40."].map(|memory| snapshot(format, memory, ""));
        diff(&scratch, "", &a, &b).exits(1).prints(&["file:MEMORY.md", "timestamp"]);
    }
    let [cli, cron] =
        ["--channel cli", "--channel cron"].map(|at| snapshot("openai-chat", "Hi.", at));
    let excerpt = &breaking_change(&scratch, &cli, &cron)["excerpt"];
    assert_eq!(excerpt.get("source"), None, "the text after the last file is not that file's");
    let [on, off] = ["", "--personality off"].map(|flags| snapshot("json", "Hi.", flags));
    for (a, b) in [(&on, &off), (&off, &on)] {
        diff(&scratch, "", a, b).exits(1).prints(&["interaction_style", "plugin:personality"]);
    }
    diff(&scratch, "", &on, &chat("Help.", history(0))).exits(1).says(&["one file is a render"]);
}

#[test]
fn the_order_of_keys_counts_only_where_the_model_reads_it() {
    let scratch = Scratch::new();
    let orders = [json!({"a": 1, "b": 2}), json!({"b": 2, "a": 1})];
    let called = orders.clone().map(|input| {
        let call = json!({"type": "tool_use", "id": "t", "name": "read", "input": input});
        json!({"model": "m", "system": "Help.", "messages": [{"role": "assistant", "content": [call]}]})
    });
    let formatted = orders.clone().map(|schema| {
        let format = json!({"type": "json_schema", "json_schema": {"schema": schema}});
        with(&chat("Help.", history(0)), json!({"response_format": format}))
    });
    for [a, b] in [called, formatted] {
        assert_eq!(breaking_change(&scratch, &a, &b)["cause"], "keys-reordered", "{a}");
    }
    let [first, swapped, changed] = [
        json!({"name": "read", "description": "Read"}),
        json!({"description": "Read", "name": "read"}),
        json!({"description": "Reap", "name": "read"}),
    ]
    .map(|function| with(&chat("Help.", history(0)), json!({"tools": [{"function": function}]})));
    diff(&scratch, "", &first, &swapped).succeeds();
    assert_eq!(
        breaking_change(&scratch, &first, &changed)["byte"],
        r#"{"function":{"description":"Rea"#.len()
    );
}

#[test]
fn legacy_functions_are_tools() {
    let [a, b] = ["read", "write"]
        .map(|name| json!({"model": "m", "messages": history(0), "functions": [{"name": name}]}));
    assert_eq!(breaking_change(&Scratch::new(), &a, &b)["cause"], "tools-changed");
}

#[test]
fn how_a_character_is_escaped_changes_nothing() {
    let scratch = Scratch::new();
    let turn = |turns: usize| {
        let request =
            json!({"model": "claude-opus-5", "messages": history(turns), "placement": "tail"});
        body(&scratch, "anthropic", &request).to_string()
    };
    let escaped = |json: &str| json.replace('<', r"\u003c").replace("cache_c", r"cache\u005fc");
    let (first, second) = (turn(1), turn(2));
    for (a, b) in [(escaped(&first), &first), (escaped(&first), &second)] {
        scratch.write("a.json", a).write("b.json", b);
        scratch.run("diff a.json b.json").succeeds().prints(&["the cache holds"]);
    }
}
