//! Nothing that a request gives is left out in silence.

use prompt_host_tests::Scratch;
use serde_json::json;

use crate::provider::{FORMATS, history, render, with};

#[test]
fn a_message_beside_another_conversation_is_reported() {
    let scratch = Scratch::new();
    let request = json!({"model": "m", "messages": [{"role": "user", "content": "Old."}]});
    render(&scratch, "--format anthropic --message New.", &request)
        .succeeds()
        .says(&["warning[message-not-sent]"]);
    render(&scratch, "--format anthropic --message Old. --strict", &request).succeeds();
}

#[test]
fn an_empty_conversation_is_noted_but_passes_strict() {
    let scratch = Scratch::new();
    for format in FORMATS {
        let line = format!("render --model m --format {format} --strict");
        scratch.run(&line).succeeds().says(&["info[conversation-empty]"]);
        assert!(
            !scratch
                .run(&format!("{line} --message hi"))
                .succeeds()
                .stderr
                .contains("conversation-empty")
        );
    }
}

#[test]
fn fields_that_the_format_cannot_carry_are_noted() {
    let scratch = Scratch::new();
    let request = json!({"model": "m", "messages": history(0), "params": {}, "placement": "tail", "cache-key": "k"});
    for format in ["text", "json"] {
        render(&scratch, &format!("--format {format} --strict"), &request).succeeds().says(&[
            "info[field-not-sent]",
            "`messages`",
            "`params`",
            "`placement`",
            "`cache-key`",
        ]);
    }
    render(&scratch, "--format anthropic", &request).says(&["`cache-key` has no place"]);
    assert!(
        !render(&scratch, "--format openai-chat", &request)
            .succeeds()
            .stderr
            .contains("field-not-sent")
    );
}

#[test]
fn a_tools_dropped_keys_are_named() {
    let scratch = Scratch::new();
    let run = |tool| {
        render(&scratch, "--format anthropic --message hi", &json!({"model": "m", "tools": [tool]}))
    };
    let plain = json!({"name": "a", "parameters": {}});
    for (tool, named) in [
        (json!({"name": "a", "arguments": {}}), "`arguments`"),
        (json!({"name": "a", "properties": {}}), "`properties`"),
        (with(&plain, json!({"descripton": "x"})), "did you mean `description`"),
        (json!({"function": with(&plain, json!({"stict": true}))}), "did you mean `strict`"),
        (json!({"cache_control": {}, "function": plain}), "`cache_control`"),
        (
            with(&plain, json!({"defer_loading": true, "input_examples": []})),
            "`defer_loading`, `input_examples`",
        ),
    ] {
        run(tool).succeeds().says(&["warning[tool-key-dropped]", named]);
    }
    let unsaid = json!({"title": "A", "annotations": {}, "outputSchema": {}, "_meta": {}, "icons": [], "execution": {}, "cache_control": null});
    assert!(!run(with(&plain, unsaid)).succeeds().stderr.contains("tool-key-dropped"));
}

#[test]
fn one_page_of_an_mcp_reply_is_refused() {
    let scratch = Scratch::new();
    let page = json!({"tools": [{"name": "a"}], "nextCursor": "2"});
    for reply in [json!({"result": page}), page] {
        scratch.write("tools.json", reply.to_string());
        scratch.run("render --model m --tools tools.json").exits(1).says(&["nextCursor"]);
    }
}
