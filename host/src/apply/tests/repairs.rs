//! What each repair does, and what holds for all of them on any history in any API.

use std::collections::BTreeSet;
use std::sync::LazyLock;

#[cfg(test)]
use proptest::prelude::*;
#[cfg(test)]
use proptest::sample::select;
use serde_json::{Value, json};

use super::{Input, block, host_with, said};
use crate::apply::ApplyOptions;
#[cfg(test)]
use crate::base::testing::seeded;
use crate::engine::host::Host;
use crate::wire::api::{Api, Message, PartKind, Role};
use crate::wire::body::Body;
use crate::wire::document::Document;

/// Each is the model whose plugin asks for those repairs.
const MODELS: [&str; 9] = [
    "single-system",
    "alternate-roles",
    "short-call-ids",
    "counted-call-ids",
    "pad-reasoning",
    "single-system+alternate-roles+short-call-ids+pad-reasoning",
    "single-system+alternate-roles+counted-call-ids",
    "no-system",
    "no-developer",
];

static HOST: LazyLock<Host> = LazyLock::new(|| {
    let rule = |model: &str| {
        format!(
            "[[request]]\nwhen.model = {model:?}\nrepair = {:?}\n",
            Vec::from_iter(model.split('+'))
        )
    };
    host_with(&[("acme", &format!("+++\n{}+++\n", MODELS.map(rule).concat()))], "")
});

fn repaired(model: &str, api: Api, body: &Value) -> Value {
    let applied = HOST.apply(body.to_string(), &ApplyOptions::new(api).model(model)).unwrap();
    serde_json::from_str(&applied.body).unwrap()
}

fn on_chat(model: &str, messages: Value) -> Value {
    repaired(model, Api::OpenAiChat, &json!({"messages": messages}))["messages"].take()
}

fn call(id: &str, name: &str) -> Value {
    json!({"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}})
}

fn calling(calls: &[Value]) -> Value {
    json!({"role": "assistant", "content": null, "tool_calls": calls})
}

fn result(id: &str, text: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": text})
}

#[test]
fn content_of_an_odd_shape_and_calls_of_the_older_kind_are_not_lost() {
    let part = json!({"type": "text", "text": "Kept."});
    let older = |name| json!({"role": "assistant", "function_call": {"name": name}});
    let odd = |role, content: &Value| json!({"role": role, "content": content});
    for (model, first, second) in [
        ("alternate-roles", said("user", "Hi."), odd("user", &part)),
        ("alternate-roles", odd("user", &part), said("user", "Hi.")),
        (
            "alternate-roles",
            said("user", "Hi."),
            odd("user", &json!([{"type": "text", "value": "Kept."}])),
        ),
        ("alternate-roles", older("Kept."), older("Hi.")),
        ("no-system", said("system", "Hi."), odd("user", &part)),
        ("single-system", said("assistant", "Hi."), odd("system", &part)),
    ] {
        let sent = on_chat(model, json!([first, second])).to_string();
        assert!(sent.contains("Kept.") && sent.contains("Hi."), "{model}: {sent}");
    }
}

/// One step of a conversation, after which it could be sent.
#[derive(Clone, Debug)]
enum Step {
    Words {
        role: &'static str,
        in_parts: bool,
    },
    /// Calls with these ids and their results, with a system message between the two or the user's
    /// words after them.
    Calls {
        ids: Vec<&'static str>,
        is_interrupted: bool,
        has_words: bool,
    },
}

const ROLES: [&str; 5] = ["user", "user", "assistant", "system", "developer"];
const CALL_IDS: [&str; 5] =
    ["call_0", "call_1", "abcDEF123", "functions.read:0", "toolu_01A09q90qw90lq917835lq9"];

#[cfg(test)]
fn steps() -> impl Strategy<Value = Vec<Step>> {
    let roles = select(ROLES.to_vec());
    let words = (roles, any::<bool>()).prop_map(|(role, in_parts)| Step::Words { role, in_parts });
    let ids = prop::collection::vec(select(CALL_IDS.to_vec()), 1..4);
    let calls = (ids, any::<bool>(), any::<bool>()).prop_map(|(ids, is_interrupted, has_words)| {
        Step::Calls { ids, is_interrupted, has_words }
    });
    prop::collection::vec(prop_oneof![3 => words, 1 => calls], 1..9)
}

/// Every text in it is `<N>`, with a number of its own, and a call's tool is named as its result is.
fn body_of(api: Api, steps: &[Step]) -> Value {
    if api == Api::Gemini {
        return in_gemini(&body_of(Api::Anthropic, steps));
    }
    let mut count = 0;
    let mut text = || {
        count += 1;
        format!("<{count}>")
    };
    let mut body = match api {
        Api::Anthropic => json!({"system": text()}),
        Api::OpenAiResponses => json!({"instructions": text()}),
        _ => json!({}),
    };
    let mut messages = Vec::new();
    for step in steps {
        match step {
            Step::Words { role, in_parts } => {
                let has_developer = ![Api::Anthropic, Api::Ollama].contains(&api);
                let role = if *role == "developer" && !has_developer { "system" } else { role };
                let in_parts = *in_parts && api != Api::Ollama;
                let content =
                    if in_parts { json!([block(&text()), block(&text())]) } else { text().into() };
                messages.push(said(role, content));
            }
            Step::Calls { ids, is_interrupted, has_words } => {
                let names = Vec::from_iter(ids.iter().map(|id| (*id, text())));
                let (calls, results) = round_of_calls(api, &names);
                messages.extend(calls);
                messages.extend(is_interrupted.then(|| said("system", text())));
                messages.extend(results);
                match messages.last_mut().unwrap()["content"].as_array_mut() {
                    _ if !has_words => {}
                    Some(parts) => parts.push(block(&text())),
                    None => messages.push(said("user", text())),
                }
            }
        }
    }
    body[api.layout().conversation] = messages.into();
    body
}

/// Gemini has no system messages, so they are left out. A string becomes a lone part.
fn in_gemini(anthropic: &Value) -> Value {
    let part = |block: &Value| match block["type"].as_str() {
        Some("tool_use") => json!({"functionCall": {"id": block["id"], "name": block["name"]}}),
        Some("tool_result") => {
            json!({"function_response": {"id": block["tool_use_id"], "name": block["content"]}})
        }
        _ => json!({"text": block.get("text").unwrap_or(block)}),
    };
    let parts = |content: &Value| match content.as_array() {
        Some(blocks) => blocks.iter().map(part).collect(),
        None => part(content),
    };
    let messages = anthropic["messages"].as_array().unwrap().iter();
    let contents = messages.filter(|it| it["role"] != "system").map(|it| {
        let role = if it["role"] == "user" { "user" } else { "model" };
        json!({"role": role, "parts": parts(&it["content"])})
    });
    let system = json!({"parts": parts(&anthropic["system"])});
    json!({"systemInstruction": system, "contents": Value::from_iter(contents)})
}

fn round_of_calls(api: Api, calls: &[(&str, String)]) -> (Vec<Value>, Vec<Value>) {
    let each = |shape: &dyn Fn(&str, &str) -> Value| {
        Vec::from_iter(calls.iter().map(|(id, name)| shape(id, name)))
    };
    match api {
        Api::Anthropic => (
            vec![said(
                "assistant",
                each(&|id, name| json!({"type": "tool_use", "id": id, "name": name, "input": {}})),
            )],
            vec![said(
                "user",
                each(
                    &|id, name| json!({"type": "tool_result", "tool_use_id": id, "content": name}),
                ),
            )],
        ),
        Api::OpenAiResponses => (
            each(
                &|id, name| json!({"type": "function_call", "call_id": id, "name": name, "arguments": "{}"}),
            ),
            each(
                &|id, name| json!({"type": "function_call_output", "call_id": id, "output": name, "content": null}),
            ),
        ),
        _ => (vec![calling(&each(&call))], each(&result)),
    }
}

/// The numbers of the texts in `json`, in order, with those in rewritten ids left out.
fn texts(json: &str) -> Vec<u32> {
    let is_id = |before: &str| before.ends_with("functions.");
    let starts = json.match_indices('<').map(|(at, _)| at).filter(|at| !is_id(&json[..*at]));
    starts.map(|at| json[at + 1..].split('>').next().unwrap().parse().unwrap()).collect()
}

fn read<T>(api: Api, body: &Value, reader: impl FnOnce(&Body<'_>) -> T) -> T {
    let json = body.to_string();
    reader(&Body::new(api, Document::parse(&json).unwrap().root()).unwrap())
}

fn has_results(message: Message<'_>) -> bool {
    !message.result_ids().is_empty()
}

#[cfg(test)]
fn conversation() -> impl Strategy<Value = (&'static str, Api, Vec<Step>)> {
    (select(MODELS.to_vec()), select(Api::ALL.to_vec()), steps())
}

fn check_no_text_is_lost(model: &str, api: Api, steps: &[Step]) {
    let body = body_of(api, steps);
    let once = repaired(model, api, &body);
    let [mut before, mut after] = [&body, &once].map(|it| texts(&it.to_string()));
    if !steps.iter().any(|it| matches!(it, Step::Calls { .. })) {
        assert_eq!(&before, &after);
    }
    before.sort_unstable();
    after.sort_unstable();
    assert_eq!(before, after);
    if api == Api::Ollama {
        let messages = once["messages"].as_array().unwrap();
        assert!(messages.iter().all(|it| !it["content"].is_array()));
        let has_system = |it: &Value| it["messages"][0]["role"] == "system";
        assert_eq!(has_system(&once), has_system(&body));
    }
    assert_eq!(repaired(model, api, &once), once);
}

fn check_calls_stay_paired(model: &str, api: Api, steps: &[Step]) {
    read(api, &repaired(model, api, &body_of(api, steps)), |body| {
        let mut open = Vec::new();
        for message in body.history() {
            let calls = message.calls().into_iter();
            open.extend(calls.map(|(id, name)| (id.raw(), texts(name.raw())[0])));
            for (id, text) in message.result_ids().iter().zip(texts(message.json.raw())) {
                assert_eq!(open.remove(0), (id.raw(), text));
            }
            assert!(message.role() != Role::User || open.is_empty(), "a user comes between");
        }
        assert_eq!(open, []);
    });
}

fn check_prefix_is_kept(model: &str, api: Api, steps: &[Step], cut: usize) {
    let key = api.layout().conversation;
    let [mut earlier, mut later] = [&steps[..cut.min(steps.len())], steps]
        .map(|steps| repaired(model, api, &body_of(api, steps)));
    if read(api, &earlier, |body| body.history().next().is_none()) {
        return;
    }
    let [old, new] = [earlier[key].take(), later[key].take()];
    assert_eq!(earlier, later);
    let (last, settled) = old.as_array().unwrap().split_last().unwrap();
    assert_eq!(settled, &new.as_array().unwrap()[..settled.len()]);
    let grown = &new[settled.len()];
    assert_eq!(&last["role"], &grown["role"]);
    assert!(texts(&grown.to_string()).starts_with(&texts(&last.to_string())));
}

fn check_strict_template(api: Api, steps: &[Step]) {
    read(api, &repaired(MODELS[5], api, &body_of(api, steps)), |body| {
        assert!(body.blocks().len() <= 1);
        let history = Vec::from_iter(body.history());
        let mut ids = BTreeSet::new();
        for message in &history {
            for id in message.calls().into_iter().map(|(id, _)| id.text().unwrap()) {
                assert!(id.len() == 9 && id.chars().all(char::is_alphanumeric));
                assert!(ids.insert(id), "two calls have one id");
            }
            assert_ne!(message.role(), Role::System);
            let kinds = message.content().parts().map(|it| it.kind() == PartKind::ToolResult);
            assert!(BTreeSet::from_iter(kinds).len() <= 1, "words stand beside a result");
        }
        for pair in history.windows(2).filter(|pair| !has_results(pair[1])) {
            let are_messages = pair.iter().all(|it| it.can_be_joined());
            assert!(pair[1].role() != Role::User || pair[0].role() == Role::Assistant);
            assert!(pair[0].role() != pair[1].role() || !are_messages);
        }
    });
}

/// A byte for each choice of a conversation's steps.
pub(crate) fn fuzz_repairs(bytes: &[u8]) {
    let mut input = Input(bytes);
    let (model, api, cut) = (input.one_of(&MODELS), input.one_of(&Api::ALL), input.below(32));
    let mut steps = Vec::new();
    while steps.is_empty() || !input.0.is_empty() && steps.len() < 32 {
        steps.push(match input.below(4) {
            0 => Step::Calls {
                ids: (0..=input.below(3)).map(|_| input.one_of(&CALL_IDS)).collect(),
                is_interrupted: input.flag(),
                has_words: input.flag(),
            },
            _ => Step::Words { role: input.one_of(&ROLES), in_parts: input.flag() },
        });
    }
    check_no_text_is_lost(model, api, &steps);
    check_calls_stay_paired(model, api, &steps);
    check_prefix_is_kept(model, api, &steps, cut);
    check_strict_template(api, &steps);
}

#[cfg(test)]
proptest! {
    #![proptest_config(seeded(700))]

    #[test]
    fn no_text_is_lost_and_a_second_pass_changes_nothing((model, api, steps) in conversation()) {
        check_no_text_is_lost(model, api, &steps);
    }

    #[test]
    fn each_call_stays_paired_with_its_result((model, api, steps) in conversation()) {
        check_calls_stay_paired(model, api, &steps);
    }

    #[test]
    fn a_growing_history_stays_a_prefix((model, api, steps) in conversation(), cut in 0..9usize) {
        check_prefix_is_kept(model, api, &steps, cut);
    }

    #[test]
    fn a_strict_template_takes_the_result(api in select(Api::ALL.to_vec()), steps in steps()) {
        check_strict_template(api, &steps);
    }
}

#[test]
fn system_messages_become_one_and_a_late_one_joins_the_users() {
    let image = json!({"type": "image_url", "image_url": {"url": "data:,"}});
    let messages = json!([
        said("developer", "A."),
        said("system", [block("B."), block("C.")]),
        said("user", "Go."),
        said("system", "D."),
        said("assistant", "Done."),
        said("system", "E."),
        said("user", [image.clone()]),
        said("assistant", "Seen."),
        said("system", ""),
    ]);
    let expected = json!([
        said("system", "A.\n\nB.\n\nC."),
        said("user", "Go.\n\nD."),
        said("assistant", "Done."),
        said("user", [block("E."), image]),
        said("assistant", "Seen."),
    ]);
    assert_eq!(on_chat("single-system", messages), expected);
}

#[test]
fn a_developers_message_becomes_a_system_message_where_it_stands() {
    let history = |role| json!([said(role, "A."), said("user", "Go."), said(role, "B.")]);
    assert_eq!(on_chat("no-developer", history("developer")), history("system"));
}

#[test]
fn with_no_system_role_the_text_opens_the_first_users_message() {
    let messages = json!([said("system", "A."), said("user", "Go."), said("system", "B.")]);
    assert_eq!(on_chat("no-system", messages), json!([said("user", "A.\n\nGo.\n\nB.")]));
    let plain = json!({"instructions": "A.", "input": "Go."});
    let expected = json!({"input": [said("user", "A.\n\nGo.")]});
    assert_eq!(repaired("no-system", Api::OpenAiResponses, &plain), expected);
}

#[test]
fn joined_messages_keep_their_reasoning_their_calls_and_their_speakers() {
    let named = |name: &str| json!({"role": "user", "name": name, "content": "Hi."});
    let messages = json!([
        named("ada"),
        named("bo"),
        {"role": "assistant", "content": "Looking.", "reasoning_content": "One."},
        {"role": "assistant", "content": null, "reasoning_content": "Two.", "tool_calls": [call("a", "ls")]},
        result("a", "x"),
        said("user", "Stop."),
    ]);
    let expected = json!([
        named("ada"),
        said("assistant", "Noted."),
        named("bo"),
        {"role": "assistant", "content": "Looking.", "reasoning_content": "One.\n\nTwo.", "tool_calls": [call("a", "ls")]},
        result("a", "x"),
        said("assistant", "Noted."),
        said("user", "Stop."),
    ]);
    assert_eq!(on_chat("alternate-roles", messages), expected);
}

#[test]
fn joining_keeps_each_signature_in_its_part() {
    let signed = json!({"text": "Looking.", "thoughtSignature": "YQ=="});
    let call = json!({"functionCall": {"name": "ls"}, "thoughtSignature": "Yg=="});
    let model = |parts: Value| json!({"role": "model", "parts": parts});
    let body = json!({"contents": [model(signed.clone()), model(json!([call]))]});
    assert_eq!(
        repaired(MODELS[5], Api::Gemini, &body),
        json!({"contents": [model(json!([signed, call]))]})
    );
}

#[test]
fn calls_are_counted_through_the_history_and_a_result_with_no_call_keeps_its_id() {
    let history = |[a, b, c]: [&str; 3]| {
        json!([
            result("lost", "w"),
            calling(&[call(a, "ls"), call(b, "cat")]),
            result(b, "x"),
            result(a, "y"),
            calling(&[call(c, "ls")]),
            result(c, "z"),
        ])
    };
    let counted = history(["functions.ls:0", "functions.cat:1", "functions.ls:2"]);
    assert_eq!(on_chat("counted-call-ids", history(["a", "b", "a"])), counted);
}

#[test]
fn results_of_one_id_go_to_the_tool_that_they_name() {
    let calls = ["ls", "cat", "ls"].map(|tool| call("0", tool));
    let named =
        |tool| json!({"role": "tool", "tool_call_id": "0", "name": tool, "content": "Done."});
    let messages = json!([calling(&calls), named("cat"), named("ls"), named("ls")]);
    let repaired = on_chat("counted-call-ids", messages);
    let ids = ["functions.cat:1", "functions.ls:0", "functions.ls:2"];
    assert_eq!([1, 2, 3].map(|at| &repaired[at]["tool_call_id"]), ids);
}

#[test]
fn padding_hides_no_reasoning() {
    let reasoned =
        |key: &str, text: &str| json!({"role": "assistant", "content": "Hi.", key: text});
    let messages = [
        said("assistant", "Hi."),
        reasoned("reasoning_content", "Own."),
        reasoned("reasoning", "Routed."),
    ];
    let padded = on_chat("pad-reasoning", json!(messages));
    assert_eq!([0, 1, 2].map(|at| &padded[at]["reasoning_content"]), [" ", "Own.", "Routed."]);
}

#[test]
fn nothing_is_repaired_in_a_stored_history_or_for_a_model_that_takes_late_system_messages() {
    let input = json!([said("user", "A."), said("developer", "B."), said("user", "C.")]);
    for (key, value) in
        [("previous_response_id", json!("r")), ("conversation", json!("c")), ("store", json!(true))]
    {
        let body = json!({key: value, "input": input});
        assert_eq!(repaired(MODELS[5], Api::OpenAiResponses, &body), body);
    }
    let plugin = "+++\nmodel.late-system = true\n[[request]]\nrepair = 'single-system'\n+++";
    let body = json!({"model": "m", "input": input}).to_string();
    let applied =
        host_with(&[("acme", plugin)], "").apply(&body, &ApplyOptions::new(Api::OpenAiResponses));
    assert_eq!(applied.unwrap().body, body);
}

#[test]
fn what_the_overlay_adds_is_repaired_too() {
    let plugin =
        "+++\n[[request]]\nrepair = 'single-system'\n+++\nPrefix.\n# dynamic_suffix\nSuffix.";
    let messages = [said("system", "A."), said("system", [block("B.")]), said("user", "Go.")];
    let body = json!({"model": "m", "messages": messages}).to_string();
    let applied = host_with(&[("acme", plugin)], "")
        .apply(&body, &ApplyOptions::new(Api::OpenAiChat))
        .unwrap();
    let sent: Value = serde_json::from_str(&applied.body).unwrap();
    let system = "<provider_overlay>\nPrefix.\n</provider_overlay>\n\nA.\n\nB.\n\nSuffix.";
    assert_eq!(sent["messages"], json!([said("system", system), said("user", "Go.")]));
    assert_eq!(applied.changed, ["single-system"]);
}
