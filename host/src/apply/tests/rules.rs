//! Request rules: what each action does to a request, and that it does nothing else.

#[cfg(test)]
use proptest::prelude::*;
#[cfg(test)]
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use super::{Input, host_with, said};
use crate::apply::{Applied, ApplyOptions};
#[cfg(test)]
use crate::base::testing::seeded;
use crate::engine::host::Host;
use crate::wire::api::{Api, Fields, Purpose};
use crate::wire::document::Document;

fn plugin(manifest: &str) -> String {
    format!("+++\n{manifest}\n+++\n")
}

fn host(manifest: &str) -> Host {
    host_with(&[("acme", &plugin(manifest))], "")
}

/// The fields that are sent for a request with `fields`, and all else that came of it.
fn sent_on(api: Api, host: &Host, mut fields: Value) -> (Value, Applied) {
    let key = api.layout().conversation;
    fields[key] = json!([]);
    let applied = host.apply(fields.to_string(), &ApplyOptions::new(api).model("m")).unwrap();
    let mut sent: Value = serde_json::from_str(&applied.body).unwrap();
    sent.as_object_mut().unwrap().remove(key);
    (sent, applied)
}

fn sent(host: &Host, fields: Value) -> Value {
    sent_on(Api::OpenAiChat, host, fields).0
}

fn codes(applied: &Applied) -> Vec<&str> {
    applied.diagnostics.iter().map(|it| it.code.as_str()).collect()
}

const EACH_ACTION: &str = r#"[[request]]
default = { presence_penalty = 1.5, chat_template_kwargs.clear_thinking = false }
set = { top_p = 0.95 }
remove = ["top_k", "thinking.type"]
rename = { max_completion_tokens = "max_tokens" }
clamp = { temperature = [0, 1] }
map = { reasoning_effort = { medium = "high" } }"#;

#[test]
fn each_action_is_made_and_a_change_to_the_callers_field_is_named() {
    let fields = json!({"top_p": 1, "top_k": 5, "thinking": {"type": "enabled"}, "temperature": 1.7,
        "max_completion_tokens": 99, "reasoning_effort": "medium", "chat_template_kwargs": {"a": 1}});
    let (sent, applied) = sent_on(Api::OpenAiChat, &host(EACH_ACTION), fields);
    let expected = json!({"top_p": 0.95, "temperature": 1, "max_tokens": 99, "presence_penalty": 1.5,
        "reasoning_effort": "high", "chat_template_kwargs": {"a": 1, "clear_thinking": false}});
    assert_eq!(sent, expected);
    let changed = "top_p,top_k,thinking.type,max_completion_tokens,temperature,reasoning_effort";
    assert_eq!(applied.changed.join(","), changed);
}

#[test]
fn on_gemini_a_rule_edits_the_spelling_that_is_there_and_adds_no_unknown_field() {
    let sent = |rules: &str, settings: Value| {
        let sent = sent_on(Api::Gemini, &host(rules), json!({"generation_config": settings})).0;
        assert_eq!(sent.as_object().unwrap().len(), 1, "{sent}");
        sent["generation_config"].clone()
    };
    let level = |word: &str| json!({"thinking_level": word});
    assert_eq!(
        sent(
            EACH_ACTION,
            json!({"top_p": 1, "topK": 5, "temperature": 1.7, "thinking_config": level("MEDIUM")})
        ),
        json!({"top_p": 0.95, "temperature": 1, "thinking_config": level("HIGH"), "presencePenalty": 1.5})
    );
    let rules = "[[request]]\nset = { max_tokens = 9, min_p = 0.1, reasoning_effort = 'low' }";
    let budget = json!({"thinkingBudget": 99});
    assert_eq!(
        sent(rules, json!({"max_output_tokens": 500, "thinkingConfig": budget})),
        json!({"max_output_tokens": 9, "thinkingConfig": budget})
    );
    assert_eq!(sent("[[request]]\nset.reasoning_effort = 'max'", json!({})), json!({}));
}

#[test]
fn a_field_of_another_type_is_left_alone_and_reported() {
    let fields = json!({"top_p": "1", "temperature": [2], "max_completion_tokens": {}, "presence_penalty": null,
        "reasoning_effort": 3, "chat_template_kwargs": "x"});
    let (sent, applied) = sent_on(Api::OpenAiChat, &host(EACH_ACTION), fields.clone());
    assert_eq!(sent, fields);
    assert_eq!(codes(&applied), ["field-left-alone"; 5]);
}

#[test]
fn the_output_limit_is_never_raised_in_any_spelling() {
    for action in ["set = { max_tokens = 100 }", "clamp = { max_tokens = [50, 100] }"] {
        let host = host(&format!("[[request]]\n{action}"));
        for (given, kept) in [(10, 10), (0, 0), (500, 100), (-1, 100)] {
            assert_eq!(sent(&host, json!({"max_tokens": given})), json!({"max_tokens": kept}));
        }
        let responses = sent_on(Api::OpenAiResponses, &host, json!({"max_output_tokens": 500}));
        assert_eq!(responses.0, json!({"max_output_tokens": 100}));
        let thinking = json!({"max_tokens": 500, "thinking": {"budget_tokens": 100}});
        assert_eq!(sent_on(Api::Anthropic, &host, thinking.clone()).0, thinking);
    }
    for action in ["set = { max_tokens = 100 }", "default = { max_tokens = 100 }"] {
        let own = json!({"max_completion_tokens": 10});
        assert_eq!(sent(&host(&format!("[[request]]\n{action}")), own.clone()), own);
    }
    let host = host(EACH_ACTION);
    for (old, new) in [(10, 20), (20, 10)] {
        let both = json!({"max_completion_tokens": old, "max_tokens": new});
        assert_eq!(sent(&host, both)["max_tokens"], 10);
    }
    assert_eq!(sent_on(Api::Anthropic, &host, json!({"max_tokens": 7})).0["max_tokens"], 7);
}

#[test]
fn thinking_is_the_callers_choice_in_any_spelling_or_else_the_hint() {
    let rules = [("on", 1), ("off", 2), ("unset", 3)].map(|(mode, top_k)| {
        format!("[[request]]\nwhen.thinking = '{mode}'\ndefault.top_k = {top_k}\n")
    });
    let (plain, hinting) =
        (host(&rules.concat()), host(&format!("hints.thinking = 'on'\n{}", rules.concat())));
    for off in [
        json!({"thinking": {"type": "disabled"}}),
        json!({"enable_thinking": false}),
        json!({"chat_template_kwargs": {"thinking": false}}),
        json!({"reasoning": {"enabled": false}}),
        json!({"reasoning_effort": "none"}),
    ] {
        assert_eq!(sent(&hinting, off)["top_k"], 2);
    }
    assert_eq!(sent(&plain, json!({"reasoning_effort": "low"}))["top_k"], 1);
    assert_eq!([&plain, &hinting].map(|host| sent(host, json!({}))["top_k"].take()), [3, 1]);
}

#[test]
fn a_default_never_contradicts_the_callers_thinking_switch() {
    let host = host("[[request]]\ndefault = { 'thinking.type' = 'enabled' }");
    assert_eq!(sent(&host, json!({"enable_thinking": false})), json!({"enable_thinking": false}));
    assert_eq!(sent(&host, json!({"enable_thinking": true}))["thinking"]["type"], "enabled");
}

#[test]
fn no_rule_undoes_the_request_to_drop_bound_thinking() {
    let plugin = "+++\nmodel.binds-thinking = true\n[[request]]\nremove = 'thinking'\n+++\nText.";
    let thought = json!({"type": "thinking", "thinking": "Hm.", "signature": "s"});
    let messages = [said("user", "Go."), said("assistant", [thought]), said("user", "On.")];
    let body = json!({"model": "m", "thinking": {"type": "enabled"}, "messages": messages});
    let options = ApplyOptions::new(Api::Anthropic);
    let applied = host_with(&[("acme", plugin)], "").apply(body.to_string(), &options).unwrap();
    let sent: Value = serde_json::from_str(&applied.body).unwrap();
    assert_eq!(sent["thinking"]["block_binding"]["prefix_mismatch_behavior"], "drop_block");
}

#[test]
fn of_two_defaults_the_narrower_wins_and_either_beats_a_hint() {
    let wide = "[[request]]\ndefault.temperature = 1.0\n";
    let narrow = "[[request]]\nwhen.thinking = 'off'\ndefault.temperature = 0.6\n";
    for rules in [[wide, narrow], [narrow, wide]] {
        let host =
            host(&format!("hints.temperature = 2\nmodel.temperature = true\n{}", rules.concat()));
        assert_eq!(sent(&host, json!({}))["temperature"], 1.0);
        assert_eq!(sent(&host, json!({"think": false}))["temperature"], 0.6);
    }
}

#[test]
fn the_higher_priority_wins_a_field_unless_the_other_is_required_or_it_is_denied() {
    let high = plugin("priority = 1\n[[request]]\ndefault.top_k = 1");
    let low = plugin("[[request]]\nset = { top_k = 2, min_p = 0 }");
    for (config, top_k) in
        [("", 1), ("plugins.low.required = true", 2), ("plugins.high.deny = ['request_rules']", 2)]
    {
        let host = host_with(&[("high", &high), ("low", &low)], config);
        assert_eq!(sent(&host, json!({})), json!({"top_k": top_k, "min_p": 0}), "{config}");
    }
    let hint = plugin("priority = 1\nhints.top-k = 1\nmodel.top-k = true");
    let low = plugin("[[request]]\ndefault.top_k = 2");
    assert_eq!(sent(&host_with(&[("high", &hint), ("low", &low)], ""), json!({}))["top_k"], 1);
}

#[test]
fn any_other_field_needs_a_grant() {
    let plugin = plugin("[[request]]\nset = { n = 4, top_k = 1 }\nrename.seed = 'min_p'");
    let apply = |config| {
        sent_on(Api::OpenAiChat, &host_with(&[("acme", &plugin)], config), json!({"seed": 1}))
    };
    let (sent, applied) = apply("");
    assert_eq!(sent, json!({"seed": 1, "top_k": 1}));
    assert_eq!(codes(&applied), ["field-not-granted"; 2]);
    assert!(applied.diagnostics[0].message.starts_with("acme: line 2: "));
    assert_eq!(
        apply("plugins.acme.allow-fields = ['n', 'seed']").0,
        json!({"n": 4, "top_k": 1, "min_p": 1})
    );
}

#[test]
fn a_rule_is_only_for_what_its_conditions_say() {
    let manifest = r#"settings.card.values = ["off", "on"]
        [[request]]
        when = { api = ["openai-chat"], provider = ["", "local*", "!local-b"], model = "m*", settings.card = "on" }
        set.top_k = 1"#;
    let applies = |card: &str, api, provider: &str, model: &str| {
        let host = host_with(
            &[("acme", &plugin(manifest))],
            &format!("plugins.acme.settings.card = '{card}'"),
        );
        let options = ApplyOptions::new(api).provider(provider).model(model);
        host.apply(r#"{"messages":[]}"#, &options).unwrap().body.contains("top_k")
    };
    assert!(
        applies("on", Api::OpenAiChat, "", "lab/M1")
            && applies("on", Api::OpenAiChat, "Local-A", "m")
    );
    assert!(!applies("off", Api::OpenAiChat, "", "m") && !applies("on", Api::Anthropic, "", "m"));
    assert!(
        !applies("on", Api::OpenAiChat, "local-b", "m")
            && !applies("on", Api::OpenAiChat, "x", "m")
    );
    assert!(!applies("on", Api::OpenAiChat, "", "other"));
}

/// The name that a rule gives a field, and an action on it.
const ACTIONS: [(&str, &str); 8] = [
    ("temperature", "clamp.temperature = [0, 1]"),
    ("top_p", "set.top_p = 0.5"),
    ("top_k", "remove = 'top_k'"),
    ("min_p", "default.min_p = 0.1"),
    ("reasoning_effort", "map.reasoning_effort.low = 'high'"),
    ("max_tokens", "set.max_tokens = 5"),
    ("thinking.type", "remove = 'thinking.type'"),
    ("chat_template_kwargs.thinking", "set.chat_template_kwargs.thinking = true"),
];

/// `json` without the fields at `paths`, and without an object on the way that they leave empty.
fn without(json: &Value, paths: &[&[String]]) -> Option<Value> {
    let Value::Object(fields) = json else { return Some(json.clone()) };
    let kept = fields.iter().filter_map(|(key, value)| {
        let inner = Vec::from_iter(
            paths.iter().filter_map(|it| it.strip_prefix(std::slice::from_ref(key))),
        );
        match inner.iter().any(|rest| rest.is_empty()) {
            true => None,
            false if inner.is_empty() => Some((key.clone(), value.clone())),
            false => Some((key.clone(), without(value, &inner).filter(|it| !it.is_null())?)),
        }
    });
    Some(Value::Object(kept.collect())).filter(|it| *it != json!({}))
}

/// The request has the fields of `given`, with these `values` in JSON.
fn check_only_named_fields_change(
    api: Api,
    actions: &[(&str, &str)],
    given: &[(&str, &str)],
    values: &[&str],
) {
    let empty = Document::parse("{}").unwrap();
    let path_of = |name: &str| {
        Fields { api, json: empty.root() }
            .path_of(&name.to_owned().try_into().unwrap(), Purpose::Turn)
    };
    // A tree would respell each of these, so they show that the bytes around a field are copied.
    const ODD: &str = r#""odd" : [ 1.50, 123456789012345678901, "\u00e9" ]"#;
    let mut own = json!({api.layout().conversation: [{"role": "user"}]});
    for (path, value) in given.iter().filter_map(|it| path_of(it.0)).zip(values) {
        let (last, holders) = path.split_last().unwrap();
        let holder = holders.iter().fold(&mut own, |json, key| &mut json[key]);
        (holder[last], holder["odd"]) = (value.parse().unwrap(), 0.into());
    }
    let body = own.to_string().replace(r#""odd":0"#, ODD);
    let host =
        host(&String::from_iter(actions.iter().map(|it| format!("[[request]]\n{}\n", it.1))));
    let options = ApplyOptions::new(api).model("m");
    let sent = host.apply(&body, &options).unwrap().body;

    assert_eq!(sent.matches(ODD).count(), body.matches(ODD).count());
    let named = Vec::from_iter(actions.iter().filter_map(|it| path_of(it.0)));
    let named = Vec::from_iter(named.iter().map(Vec::as_slice));
    let [before, after] =
        [&body, &sent].map(|it| without(&it.parse().unwrap(), &named).unwrap().to_string());
    assert_eq!(before, after);
    assert_eq!(host.apply(&sent, &options).unwrap().body, sent);
}

/// Any of the actions, on fields that hold any JSON.
pub(crate) fn fuzz_rules(bytes: &[u8]) {
    let mut input = Input(bytes);
    let (api, actions, given) =
        (input.one_of(&Api::ALL), input.some_of(&ACTIONS), input.some_of(&ACTIONS));
    let text = input.text().unwrap_or_default();
    // The check marks the bytes around a field with this key, and puts the value three levels down.
    let is_value = |line: &&str| {
        [line.to_string(), format!("[[[{line}]]]")]
            .iter()
            .all(|json| json.parse::<Value>().is_ok_and(|it| !it.to_string().contains("odd")))
    };
    check_only_named_fields_change(
        api,
        &actions,
        &given,
        &Vec::from_iter(text.lines().filter(is_value)),
    );
}

#[cfg(test)]
proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn no_rule_changes_a_byte_outside_the_fields_that_it_names(
        api in select(Api::ALL.to_vec()),
        actions in subsequence(ACTIONS.to_vec(), 1..5),
        given in subsequence(ACTIONS.to_vec(), 0..8),
        values in prop::collection::vec(select(vec!["7", "1.50", "true", "null", r#""low""#, "{}"]), 8),
    ) {
        check_only_named_fields_change(api, &actions, &given, &values);
    }
}
