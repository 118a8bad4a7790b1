//! Append-only's updates, as open models' real chat templates render them on `llama-server`.

use prompt_host_tests::inference::{Change, LlamaServer, TURNS, message};
use prompt_host_tests::{Scratch, Script, Upstream};
use serde_json::{Value, json};

const STEPS: usize = 3;

fn reasoning(step: usize) -> String {
    format!("I have yet to look at shelf {step}.")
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
fn assert_updates_render(template: &str, model: &str, shows_reasoning: bool) {
    let llama = LlamaServer::with_template(template);
    let reply = json!({"choices": [{"index": 0, "message": message("assistant", "Done.")}]});
    let upstream = Upstream::answering(move |_| Script::json(200, &reply));
    let shelf = json!({"type": "integer", "description": "The shelf's number."});
    let tool = json!({"type": "function", "function": {"name": "count", "description": "Counts boxes.",
        "parameters": {"type": "object", "properties": {"shelf": shelf}, "required": ["shelf"]}}});

    for model in [model, "an-unknown-model"] {
        let dir = Scratch::new();
        let gateway = dir.serve(&format!("--upstream {}/v1 --append-only", upstream.url));
        for change in [Change::Clock, Change::Memory] {
            let mut has_update = Vec::new();
            for messages in requests(change) {
                let body = json!({"model": model, "tools": [tool], "messages": messages});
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

macro_rules! template_test {
    ($name:ident, $template:literal, $model:literal, shows_reasoning: $shows:literal) => {
        #[test]
        #[ignore = "needs .ci/tools/llama.sh and .ci/tools/chat-templates.sh"]
        fn $name() {
            assert_updates_render($template, $model, $shows);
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
