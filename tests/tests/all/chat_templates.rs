//! Append-only's updates and the overlays' repairs, as open models' real chat templates render them on `llama-server`.

use prompt_host_tests::inference::{
    Change, LlamaServer, Outcome, Overlays, TURNS, lines_of, message,
};
use prompt_host_tests::{Scratch, Script, Upstream, repo};
use serde_json::{Value, json};

const STEPS: usize = 3;

fn reasoning(step: usize) -> String {
    format!("I have yet to look at shelf {step}.")
}

fn tool() -> Value {
    let shelf = json!({"type": "integer", "description": "The shelf's number."});
    json!({"type": "function", "function": {"name": "count", "description": "Counts boxes.",
        "parameters": {"type": "object", "properties": {"shelf": shelf}, "required": ["shelf"]}}})
}

/// Every turn of a conversation, and then a tool loop in which each step adds a line.
fn requests(change: Change) -> Vec<Vec<Value>> {
    let mut requests: Vec<_> = (0..TURNS).map(|turn| change.messages(turn)).collect();
    let mut messages = change.messages(TURNS - 1);
    let mut system = change.system_text(TURNS - 1);
    for step in 0..STEPS {
        // Mistral's templates take only ids of nine characters.
        let id = format!("call{step:05}");
        let function = json!({"name": "count", "arguments": json!({"shelf": step}).to_string()});
        let call = json!({"id": id, "type": "function", "function": function});
        messages.extend([
            json!({"role": "assistant", "content": "", "reasoning_content": reasoning(step),
                "tool_calls": [call]}),
            json!({"role": "tool", "tool_call_id": id, "content": format!("{step} boxes")}),
        ]);
        system += &format!("\n\n## Shelf {step}\nNever reorder for shelf {step}.");
        messages[0] = message("system", &system);
        requests.push(messages.clone());
    }
    requests
}

/// `model` is a name that the template's family is served under.
fn assert_updates_render(llama: &LlamaServer, model: &str, shows_reasoning: bool) {
    let reply = json!({"choices": [{"index": 0, "message": message("assistant", "Done.")}]});
    let upstream = Upstream::answering(move |_| Script::json(200, &reply));

    for model in [model, "an-unknown-model"] {
        let dir = Scratch::new();
        let gateway = dir.serve(&format!("--upstream {}/v1 --append-only", upstream.url));
        for change in [Change::Clock, Change::Memory] {
            let mut has_update = Vec::new();
            for messages in requests(change) {
                let body = json!({"model": model, "tools": [tool()], "messages": messages});
                let session = format!("{change:?}");
                let headers = [("content-type", "application/json"), ("x-session-id", &session)];
                let path = "/v1/chat/completions";
                gateway.send("POST", path, &headers, &body.to_string()).has_status(200);
                let [direct, ours] =
                    [&body, &upstream.take_one().json()].map(|it| llama.prompt(it));

                let texts =
                    messages.iter().flat_map(|it| [&it["content"], &it["reasoning_content"]]);
                for line in texts.filter_map(Value::as_str).flat_map(str::lines) {
                    let is_lost = direct.contains(line) && !ours.contains(line);
                    assert!(!is_lost, "{model} is not shown {line:?}:\n{ours}");
                }
                if has_update.len() < TURNS {
                    // Not in a tool loop, where Mistral Nemo's template shows no system text at all.
                    let system = messages[0]["content"].as_str().unwrap();
                    assert!(system.lines().all(|line| ours.contains(line)), "{ours}");
                } else {
                    assert_eq!(ours.contains(&reasoning(0)), shows_reasoning, "{ours}");
                }
                has_update.push(ours.contains("</system_update_"));
            }
            // A gateway that always sent the text whole would pass the checks above.
            let (turns, tool_loop) = has_update.split_at(TURNS);
            assert!(
                turns.contains(&true) && tool_loop.contains(&true),
                "{model}, {change:?}: {has_update:?}"
            );
        }
    }
}

/// Ordinary histories, in the order of the columns in docs/bundled.md.
fn shapes() -> [Value; 7] {
    let system = message("system", "You keep the stock.\nCount before you answer.");
    let rules = message("system", "Today is Monday.\nThe shop shuts at five.");
    let ask = message("user", "Look at shelf 3.\nHow full is it?");
    let more = message("user", "Shelf 4 matters too.\nIt is by the door.");
    let answer = message("assistant", "It is half full.");
    let step = |id: &str| {
        let function = json!({"name": "count", "arguments": r#"{"shelf":3}"#});
        let call = json!({"id": id, "type": "function", "function": function});
        let result = json!({"role": "tool", "tool_call_id": id, "content": "Twelve boxes."});
        (json!({"role": "assistant", "content": "", "tool_calls": [call]}), result)
    };
    let [(long_call, long_result), (call, result)] =
        ["call_0123456789abcdefghijk", "call00001"].map(step);
    [
        json!([system, ask]),
        json!([message("developer", "You keep the stock."), ask]),
        json!([system, ask, long_call, long_result]),
        json!([system, rules, ask]),
        json!([system, ask, answer, rules, more]),
        json!([system, ask, more]),
        json!([system, ask, call, result, more]),
    ]
}

/// With the overlays each must render. Without them they must fare as docs/bundled.md says.
fn assert_shapes_render(llama: &LlamaServer, model: &str) {
    let overlays = Overlays::start("");
    let cells = shapes().map(|messages| {
        let body = json!({"model": model, "tools": [tool()], "messages": messages});
        let sent = overlays.sent("/v1/chat/completions", "test", &body);
        let [direct, ours] =
            [&body, &sent].map(|it| Outcome::of(llama.try_prompt(it), &lines_of(&body)));
        assert_eq!(ours, Outcome::Renders, "{sent:#}");
        direct.word()
    });
    let row = format!("| `{model}` | {} |", cells.join(" | "));
    let page = std::fs::read_to_string(repo("docs/bundled.md")).unwrap();
    assert!(page.contains(&row), "the page has no row {row}");
}

#[test]
#[ignore = "needs .ci/tools/llama.sh and .ci/tools/chat-templates.sh"]
fn the_overlays_other_rules_reach_the_templates() {
    let overlays = Overlays::start("--provider llama.cpp");
    let prompts = |llama: &LlamaServer, model: &str, mut body: Value| {
        body["model"] = model.into();
        let sent = overlays.sent("/v1/chat/completions", "test", &body);
        [body, sent].map(|it| llama.prompt(&it))
    };
    let [plain, _, with_call, _, late_system, ..] = shapes();
    for (template, model) in [
        ("Qwen-Qwen3-0.6B", "qwen3-0.6b"),
        ("Qwen3.5-4B", "qwen3.5-4b"),
        ("GLM-4.6", "glm-4.6"),
        ("GLM-4.7-Flash", "glm-4.7-flash"),
        ("deepseek-ai-DeepSeek-V3.1", "deepseek-v3.1"),
        ("deepseek-ai-DeepSeek-V3.2", "deepseek-v3.2"),
        ("deepseek-ai-DeepSeek-V4", "deepseek-v4"),
    ] {
        let llama = LlamaServer::with_template(template);
        let [[direct_on, on], [direct_off, off]] = [true, false]
            .map(|think| prompts(&llama, model, json!({"think": think, "messages": plain})));
        assert!(direct_on == direct_off && on != off, "{model}:\n{on}\n{off}");
    }

    let mut earlier = message("assistant", "It is half full.");
    earlier["reasoning_content"] = reasoning(3).into();
    let reasoned = json!([plain[1], earlier, message("user", "And shelf 4?")]);
    let effort = json!({"reasoning_effort": "xhigh", "messages": plain});
    for (template, model, body, text) in [
        ("GLM-4.7-Flash", "glm-4.7-flash", json!({"messages": reasoned}), &*reasoning(3)),
        (
            "moonshotai-Kimi-K2",
            "kimi-k2-instruct",
            json!({"messages": with_call}),
            "Return of functions.count:0",
        ),
        ("MiniMax-M1", "minimax-m1", json!({"messages": late_system}), "Today is Monday."),
        ("MiniMax-M3", "minimax-m3", json!({"messages": late_system}), "Today is Monday."),
        ("openai-gpt-oss-120b", "gpt-oss-120b", effort, "Reasoning: high"),
    ] {
        let [direct, ours] = prompts(&LlamaServer::with_template(template), model, body);
        assert!(!direct.contains(text) && ours.contains(text), "{model}:\n{direct}\n{ours}");
    }
}

macro_rules! template_test {
    ($name:ident, $template:literal, $model:literal, shows_reasoning: $shows:literal) => {
        #[test]
        #[ignore = "needs .ci/tools/llama.sh and .ci/tools/chat-templates.sh"]
        fn $name() {
            let llama = LlamaServer::with_template($template);
            assert_shapes_render(&llama, $model);
            assert_updates_render(&llama, $model, $shows);
        }
    };
}

template_test!(mistral_nemo, "mistralai-Mistral-Nemo-Instruct-2407", "mistral-nemo", shows_reasoning: false);
template_test!(mistral_small, "Mistral-Small-3.2-24B-Instruct-2506", "mistral-small-3.2", shows_reasoning: false);
template_test!(ministral, "mistralai-Ministral-3-14B-Reasoning-2512", "ministral-3-14b", shows_reasoning: true);
template_test!(qwen, "Qwen3.5-4B", "qwen3.5-4b", shows_reasoning: true);
template_test!(minimax, "MiniMax-M2", "minimax-m2", shows_reasoning: true);
template_test!(gpt_oss, "openai-gpt-oss-120b", "gpt-oss-120b", shows_reasoning: true);
template_test!(glm, "GLM-4.7-Flash", "glm-4.7-flash", shows_reasoning: true);
template_test!(gemma, "google-gemma-4-31B-it", "gemma-4-31b-it", shows_reasoning: true);
template_test!(deepseek, "deepseek-ai-DeepSeek-V3.2", "deepseek-v3.2", shows_reasoning: true);
template_test!(kimi, "Kimi-K2-Thinking", "kimi-k2-thinking", shows_reasoning: true);
