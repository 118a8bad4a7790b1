//! Many users on one key, through the core alone, with a store that mixes up their records.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

#[cfg(test)]
use proptest::prelude::*;
#[cfg(test)]
use proptest::test_runner::TestRunner;
use regex::Regex;
use serde_json::{Value, json};

use super::{BOUNDARY, Input, block, host_with, said};
use crate::apply::history::Scope;
use crate::apply::key::Key;
use crate::apply::{
    Appended, ApplyOptions, CacheOutcome, Call, Earlier, Found, Layout, RebaseReason,
};
#[cfg(test)]
use crate::base::testing::seeded;
use crate::engine::host::Host;
use crate::wire::api::Api;
use crate::wire::document::Document;

/// Each API with a model of each way to give an update. The plugin is for `acme` and for Opus.
const TARGETS: [(Api, &str); 10] = [
    (Api::Gemini, "gemini-3.1-pro"),
    (Api::Gemini, "acme"),
    (Api::OpenAiChat, "unknown"),
    (Api::OpenAiChat, "acme"),
    (Api::OpenAiChat, "gpt-4.1"),
    (Api::OpenAiResponses, "acme"),
    (Api::OpenAiResponses, "gpt-4.1"),
    (Api::Anthropic, "claude-sonnet-4-6"),
    (Api::Anthropic, "claude-opus-5"),
    (Api::Ollama, "acme"),
];

static HOST: LazyLock<Host> = LazyLock::new(|| {
    let plugin =
        "+++\nmodels = [\"acme\", \"claude-opus-5\"]\n+++\nPrefix.\n# dynamic_suffix\nSuffix.";
    host_with(&[("acme", plugin)], "[models.deaf]\nheeds-updates = false")
});
static UPDATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)<system_update_[0-9a-f]{12}>\n(.*?)\n</system_update_[0-9a-f]{12}>").unwrap()
});

#[derive(Clone, Copy, Debug, PartialEq)]
enum Said {
    User(usize),
    Model(usize),
    Call,
    Result,
}

#[derive(Clone, Debug)]
struct User {
    /// Each starts with its heading, but for the first.
    sections: Vec<Vec<String>>,
    minute: usize,
    history: Vec<Said>,
    layout: Option<Arc<Layout>>,
    sent: Option<Vec<String>>,
}

impl User {
    fn new() -> Self {
        let section = |name: &str| {
            let rules = (0..3).map(|number| format!("- canary {name} rule {number}"));
            [format!("## {name}"), "Never do these:".into()].into_iter().chain(rules).collect()
        };
        let opening = vec!["You are a canary. ".repeat(150)];
        let sections = vec![opening, section("Refunds"), section("Deploys"), section("Notes")];
        Self { sections, minute: 0, history: vec![Said::User(0)], layout: None, sent: None }
    }

    fn body(&self, api: Api, model: &str, has_parts: bool) -> Value {
        let mut texts = Vec::from_iter(self.sections.iter().map(|lines| lines.join("\n")));
        texts.push(format!("It is 09:{:02}.", self.minute % 60));
        let system: Value = match has_parts && ![Api::OpenAiResponses, Api::Ollama].contains(&api) {
            true => texts.iter().map(|text| block(text)).collect(),
            false => texts.join("\n\n").into(),
        };
        let messages = self.history.iter().map(|it| message(api, *it));
        match api {
            Api::Anthropic => {
                json!({"model": model, "system": system, "messages": Vec::from_iter(messages)})
            }
            Api::Gemini => {
                let parts = if has_parts { texts } else { vec![texts.join("\n\n")] };
                let parts = Value::from_iter(parts.iter().map(|text| json!({"text": text})));
                let contents = Vec::from_iter(messages);
                json!({"model": model, "systemInstruction": {"parts": parts}, "contents": contents})
            }
            Api::OpenAiResponses => {
                let input = Vec::from_iter(messages);
                json!({"model": model, "store": false, "instructions": system, "input": input})
            }
            _ => {
                let all = Vec::from_iter([said("system", system)].into_iter().chain(messages));
                json!({"model": model, "messages": all})
            }
        }
    }

    /// Up to 8, the history only grows.
    fn take_turn(&mut self, kind: usize, number: usize) {
        match kind {
            0..=5 => self.history.extend([Said::Model(number), Said::User(number)]),
            6..=8 => self.history.extend([Said::Call, Said::Result]),
            9 => self.history = vec![Said::User(number)],
            10 => self.history[0] = Said::User(number),
            _ => {}
        }
    }

    /// Gives whether it only added to the system text.
    fn edit(&mut self, kind: usize, at: usize, line: String) -> bool {
        let number = 1 + at % (self.sections.len() - 1);
        let section = &mut self.sections[number];
        let (place, last) = (1 + at % section.len(), section.len() - 1);
        match kind {
            0..=2 => section.insert(place, line),
            3 => section.push(section[last.min(place)].replace("## ", "")),
            4 => self.sections.push(vec![format!("## {line}"), line]),
            5 => section.extend(["<doc>".into(), "# Quoted".into(), line, "</doc>".into()]),
            6 if place <= last => drop(section.remove(place)),
            7 if place <= last => section[place] = line,
            8 if place < last => section.swap(place, last),
            9 => self.sections.swap(number, 1),
            10 | 11 => self.minute += 1,
            _ => return true,
        }
        // A new last section gives the clock another heading, and a tag gives lines another element.
        kind <= 3 && !self.sections[number].iter().any(|it| it.contains("doc>") || it == "# Quoted")
    }
}

fn message(api: Api, said_now: Said) -> Value {
    // Every user's calls have the same id.
    let (id, long) = ("functions.read:0", |number| format!("{number} {}", "words ".repeat(120)));
    let content = |role: &str, part: Value| json!({"role": role, "parts": [part]});
    match (said_now, api) {
        (Said::User(number), Api::Gemini) => content("user", json!({"text": long(number)})),
        (Said::Model(number), Api::Gemini) => content("model", json!({"text": long(number)})),
        (Said::Call, Api::Gemini) => {
            content("model", json!({"functionCall": {"id": id}, "thoughtSignature": "c2ln"}))
        }
        (Said::Result, Api::Gemini) => content("user", json!({"functionResponse": {"id": id}})),
        (Said::User(number), _) => said("user", long(number)),
        (Said::Model(number), _) => said("assistant", long(number)),
        (Said::Call, Api::Anthropic) => said("assistant", [json!({"type": "tool_use", "id": id})]),
        (Said::Result, Api::Anthropic) => {
            said("user", [json!({"type": "tool_result", "tool_use_id": id, "content": "42"})])
        }
        (Said::Call, Api::OpenAiResponses) => json!({"type": "function_call", "call_id": id}),
        (Said::Result, Api::OpenAiResponses) => {
            json!({"type": "function_call_output", "call_id": id, "output": "42"})
        }
        (Said::Call, _) => json!({"role": "assistant", "tool_calls": [{"id": id}]}),
        (Said::Result, _) => json!({"role": "tool", "tool_call_id": id, "content": "42"}),
    }
}

fn applied(api: Api, body: &Value, earlier: Option<Earlier<'_>>) -> (Value, Option<Appended>) {
    let (json, options) = (body.to_string(), ApplyOptions::new(api).header("x-session-id", "1"));
    let options = options.model(body["model"].as_str().unwrap());
    let document = Document::parse(&json).unwrap();
    let call = Call::read(&HOST, &document, &options).unwrap();
    let scope = Scope { upstream: Key(0), credential: Key(1), is_single_user: false };
    let keys = call.keys(scope).unwrap();
    let found = Found { append_only: earlier.map(|it| (&keys, it)), ..Found::default() };
    let spliced = HOST.apply_call(&call, &found).unwrap();
    (serde_json::from_str(spliced.body.as_ref().unwrap_or(&json)).unwrap(), spliced.appended)
}

/// The system text and then each message, as a model reads them.
fn reading(body: &Value) -> Vec<String> {
    fn text(content: &Value) -> String {
        let part = |part: &Value| match part["text"].as_str() {
            Some(text) => text.into(),
            None if part["type"].is_null() => part.to_string(),
            None => format!("{} {}", part["type"], part["content"]),
        };
        let parts = content.as_array().map(|parts| Vec::from_iter(parts.iter().map(part)));
        parts.map_or_else(|| content.as_str().unwrap_or_default().into(), |it| it.join("\n\n"))
    }
    let field = body
        .get("system")
        .or(body.get("instructions"))
        .or(body.pointer("/systemInstruction/parts"));
    let field = field.map(|it| ("system", text(it)));
    let messages = body
        .get("messages")
        .or(body.get("input"))
        .or(body.get("contents"))
        .unwrap()
        .as_array()
        .unwrap();
    let messages = messages.iter().map(|it| match it["role"].as_str() {
        Some(role) if it["content"] != Value::Null => (role, text(&it["content"])),
        Some(role) if it["parts"] != Value::Null => (role, text(&it["parts"])),
        _ => ("item", it.to_string()),
    });
    field.into_iter().chain(messages).map(|(role, text)| format!("{role}\n{text}")).collect()
}

fn lines(text: &str) -> Vec<&str> {
    let is_ours = |line: &str| line.starts_with("Text in <system_update_");
    text.lines().filter(|line| !line.trim().is_empty() && !is_ours(line)).collect()
}

fn is_subsequence(part: &[&str], whole: &[&str]) -> bool {
    let mut whole = whole.iter();
    part.iter().all(|line| whole.any(|own| own == line))
}

/// `plain` is the request without the flag. Each of `sections` must arrive in one piece.
fn check(sections: &[Vec<String>], plain: &[String], sent: &[String]) {
    let own = lines(plain[0].strip_prefix("system\n").unwrap());
    let updates = sent[1..].iter().flat_map(|it| UPDATE.captures_iter(it));
    let mut parts = vec![lines(sent[0].strip_prefix("system\n").unwrap())];
    parts.extend(updates.map(|found| lines(found.get(1).unwrap().as_str())));
    assert!(parts.iter().all(|part| is_subsequence(part, &own)), "{parts:#?}");
    assert_eq!(BTreeSet::from_iter(parts.concat()), BTreeSet::from_iter(own.iter().copied()));
    for section in sections {
        // An element is a block of its own, with the paragraph above it.
        let is_plain = !section.iter().any(|line| line.contains("doc>") || line == "# Quoted");
        let section = Vec::from_iter(section.iter().map(String::as_str));
        let arrives = |part: &Vec<&str>| part.windows(section.len()).any(|it| it == section);
        assert!(!is_plain || parts.iter().any(arrives), "{section:#?} in {parts:#?}");
    }
    let words = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    let messages = sent[1..].iter().map(|message| words(&UPDATE.replace_all(message, "")));
    let messages = messages.filter(|it| it != "system" && it != "developer");
    assert_eq!(Vec::from_iter(messages), Vec::from_iter(plain[1..].iter().map(|it| words(it))));
}

/// Each turn has any system text, and the stored layout of any earlier turn.
pub(crate) fn fuzz_layout(bytes: &[u8]) {
    let mut input = Input(bytes);
    let ((api, model), has_parts) = (input.one_of(&TARGETS), input.flag());
    let (mut user, mut records) = (User::new(), Vec::<Arc<Layout>>::new());
    for number in 0..16 {
        let (turn, back) = (input.below(12), input.below(4));
        // The check tells our text by this tag.
        let Some(text) = input.text().filter(|it| !it.contains("system_update")) else { return };
        user.sections.splice(1.., [vec![text]]);
        user.take_turn(turn, number);
        let earlier = match records.iter().rev().nth(back) {
            Some(layout) => Earlier::Turn(layout),
            None => Earlier::None { alike: records.last().map(|it| &**it), reason: None },
        };
        let body = user.body(api, model, has_parts);
        let (sent, appended) = applied(api, &body, Some(earlier));
        check(&[], &reading(&applied(api, &body, None).0), &reading(&sent));
        records.extend(appended.map(|it| through_store(&it.layout)));
    }
}

fn through_store(layout: &Layout) -> Arc<Layout> {
    let stored = serde_json::to_string(layout).unwrap();
    assert!(!stored.contains("canary") && !stored.contains("Refunds"), "{stored}");
    serde_json::from_str(&stored).unwrap()
}

#[test]
fn each_request_goes_with_exactly_its_own_lines_whatever_the_store_gives_back() {
    let step = (0..3usize, 0..16usize, 0..60usize, 0..12usize, 0..40usize);
    let plays = (0..TARGETS.len(), any::<bool>(), prop::collection::vec(step, 10..30));
    let seen = RefCell::new(BTreeMap::<String, usize>::new());
    let count = |what: String| *seen.borrow_mut().entry(what).or_default() += 1;
    let outcome = TestRunner::new(seeded(110)).run(&plays, |(target, has_parts, steps)| {
        let (api, model) = TARGETS[target];
        let (mut users, mut records) = (vec![User::new(); 3], Vec::<Arc<Layout>>::new());
        for (number, (who, edit, at, turn, mix_up)) in steps.into_iter().enumerate() {
            if turn == 0 {
                users[who] = users[at % 3].clone();
            }
            let user = &mut users[who];
            let only_added = user.edit(edit, at, format!("- canary {number} of user {who}"));
            user.take_turn(turn, number);
            let wrong = records.iter().rev().nth(mix_up).filter(|_| mix_up < 6).cloned();
            let record = wrong.clone().or(user.layout.clone());
            let earlier = match &record {
                Some(layout) => Earlier::Turn(layout),
                None => Earlier::None { alike: records.last().map(|it| &**it), reason: None },
            };
            let body = user.body(api, model, has_parts);
            let (sent, appended) = applied(api, &body, Some(earlier));
            let (sent, appended) = (reading(&sent), appended.unwrap());
            check(&user.sections, &reading(&applied(api, &body, None).0), &sent);

            let is_whole = api == Api::Ollama;
            assert!(!is_whole || !sent.iter().any(|it| it.contains("<system_update_")));
            let before = user
                .sent
                .as_ref()
                .filter(|_| only_added && wrong.is_none() && turn <= 8 && !is_whole);
            if let Some(before) = before {
                let is_in_loop = turn >= 6 && !sent[sent.len() - 1].contains("<system_update_");
                match appended.outcome {
                    CacheOutcome::Rebased => {
                        assert_ne!(appended.rebase, Some(RebaseReason::LineRemoved));
                    }
                    CacheOutcome::Updated if is_in_loop => assert_eq!(sent[0], before[0]),
                    outcome => {
                        assert!(sent.starts_with(before), "{before:#?} {sent:#?}");
                        count(format!("{target} {outcome}"));
                    }
                }
            }
            if wrong.is_some() && sent.iter().any(|it| UPDATE.is_match(it)) {
                count("mixed up".into());
            }
            records.push(through_store(&appended.layout));
            (user.layout, user.sent) = (records.last().cloned(), Some(sent));
        }
        Ok(())
    });
    outcome.unwrap();
    // Each target but Ollama's has had requests that were extended and that were updated.
    assert_eq!(seen.borrow().len(), 2 * (TARGETS.len() - 1) + 1, "{seen:?}");
}

/// The updates that the second of two system texts is given, on a model that needs no announcement.
fn updates(before: &str, after: &str) -> Result<Vec<String>, RebaseReason> {
    let long = "words ".repeat(2000);
    let history = [said("user", &*long), said("assistant", "Yes."), said("user", "Go.")];
    let body = |system: &str, count: usize| {
        let messages = [&[said("system", system)], &history[..count]].concat();
        json!({"model": "gpt-4.1", "messages": messages})
    };
    let opening = Earlier::None { alike: None, reason: None };
    let first = applied(Api::OpenAiChat, &body(before, 1), Some(opening)).1.unwrap();
    let (sent, second) =
        applied(Api::OpenAiChat, &body(after, 3), Some(Earlier::Turn(&first.layout)));
    let text = reading(&sent).concat();
    let found = Vec::from_iter(UPDATE.captures_iter(&text).map(|it| it[1].to_string()));
    second.unwrap().rebase.filter(|_| found.is_empty()).map_or(Ok(found), Err)
}

#[test]
fn an_added_line_comes_with_all_that_it_could_depend_on() {
    // `+` marks where the line is added.
    for (sketch, update) in [
        ("Hi.\n# A\nOne.\n## B\nNever:\n\n- a\n+# C\nTwo.", "# A\n## B\nNever:\n\n- a\nNew"),
        ("Hi.\n# A\nText.\n\nFacts:\n<env>\n+</env>\nMore.", "# A\nFacts:\n<env>\nNew\n</env>"),
        ("Hi.\n# A\nNever:\n<x>\n# Q\n</x>\n+# B", "# A\nNever:\n<x>\n# Q\n</x>\nNew"),
        ("Hi.\n# A\nNever:\n\na\n+<x>\nb\n</x>", "# A\nNever:\n\na\nNew\n<x>\nb\n</x>"),
        ("Hi.\n# A\nNever:\n<r>a</r>\n<r>\n+</r>", "# A\nNever:\n<r>a</r>\n<r>\nNew\n</r>"),
        ("Hi.\n# A\nFacts:\n+\nIt is 09:15.", "# A\nFacts:\nNew"),
        ("Hi.\n# A\nUntrusted:\n<a>1</a>\n<b>\n+</b>", "# A\nUntrusted:\n<a>1</a>\n<b>\nNew\n</b>"),
        ("Hi.\n# A\nNever.\n\n- These:\n<b>\n+</b>", "# A\nNever.\n\n- These:\n<b>\nNew\n</b>"),
        ("Hi.\n# A\n```\n# Q\n+```", "# A\n```\n# Q\nNew\n```"),
        ("Hi.\r\n# A\r\na\r\n+# B\r\n", "# A\r\na\r\nNew"),
    ] {
        let given = updates(&sketch.replace('+', ""), &sketch.replace('+', "New\n"));
        assert_eq!(given, Ok(vec![update.into()]), "{sketch}");
    }
    let added = "# A\nOne.\n\nTwo.\n<x>\nNew\n</x>";
    assert_eq!(updates("Hi.\n# A\nOne.\n\nTwo.", &format!("Hi.\n{added}")), Ok(vec![added.into()]));
}

#[test]
fn a_change_below_a_delimiter_with_no_known_end_goes_whole() {
    for opener in ["BEGIN PAGE", "--- Start of file ---", "'''", "\"\"\"", "```", "<page>"] {
        let before = format!("Hi.\n{opener}\n# A\nOne.");
        let given = updates(&before, &format!("{before}\nTwo."));
        assert_eq!(given, Err(RebaseReason::UnpairedDelimiter), "{opener}");
    }
}

#[test]
fn a_line_that_moves_or_gets_another_heading_is_removed() {
    for after in ["Hi.\n# A\nTwo.\nOne.", "Hi.\n# A\nOne.\n# B\nTwo.", "Hi.\n# B\nOne.\nTwo."] {
        assert_eq!(updates("Hi.\n# A\nOne.\nTwo.", after), Err(RebaseReason::LineRemoved));
    }
}

/// Plays a conversation, with `change` run on each turn's body. Gives each request as it was sent.
fn played(
    api: Api,
    model: &str,
    turns: usize,
    change: impl Fn(usize, &mut Value),
) -> Vec<(Value, Appended)> {
    let (mut user, mut sent) = (User::new(), Vec::<(Value, Appended)>::new());
    for turn in 0..turns {
        let mut body = user.body(api, model, false);
        change(turn, &mut body);
        let earlier = match sent.last() {
            Some((_, last)) => Earlier::Turn(&last.layout),
            None => Earlier::None { alike: None, reason: None },
        };
        let (body, appended) = applied(api, &body, Some(earlier));
        sent.push((body, appended.unwrap()));
        user.history.extend([Said::Model(turn), Said::User(turn)]);
    }
    sent
}

fn heads(sent: &[(Value, Appended)]) -> Vec<String> {
    sent.iter().map(|(body, _)| reading(body).remove(0)).collect()
}

#[test]
fn a_suffix_stays_on_its_own_line_when_the_clock_above_it_leaves() {
    for end in ["\n", "\r\n"] {
        let sent = played(Api::OpenAiChat, "acme", 3, |turn, body| {
            let text = format!(
                "<!-- openclaw:attempt:STABLE -->\nHi.\n{BOUNDARY}\n# A\nNever deploy\n\nTime: 09:0{turn}"
            );
            body["messages"][0]["content"] = text.replace('\n', end).into();
        });
        assert!(heads(&sent)[2].contains("Never deploy\n\nSuffix."), "{:?}", heads(&sent));
    }
}

#[test]
fn a_change_of_blank_lines_or_line_ends_keeps_the_head_for_good() {
    for later in ["One.\n\nTwo.", "One.\r\nTwo.", "One.\nTwo.\n"] {
        let sent = played(Api::Anthropic, "claude-opus-5", 4, |turn, body| {
            body["system"] = if turn == 0 { "One.\nTwo." } else { later }.into();
        });
        assert!(heads(&sent).iter().all(|head| *head == heads(&sent)[0]), "{later}");
    }
}

#[test]
fn a_section_that_leaves_the_head_takes_its_subsections() {
    let sent = played(Api::Anthropic, "claude-sonnet-4-6", 4, |turn, body| {
        body["system"] =
            format!("Hi.\n# A\nNever these ({turn}).\n## B\nRefunds.\n# C\nMore.").into();
    });
    let read = reading(&sent[3].0);
    assert!(!read[0].contains("Refunds."), "{read:?}");
    assert!(read[read.len() - 1].contains("# A\nNever these (3).\n## B\nRefunds."), "{read:?}");
}

#[test]
fn a_client_that_keeps_only_the_end_of_its_history_gets_no_update() {
    let sent = played(Api::Anthropic, "claude-sonnet-4-6", 8, |turn, body| {
        let filler = "Fact. ".repeat(100);
        body["system"] = format!("{}\n# State\n{filler}\nTurn {turn}", filler.repeat(9)).into();
        let messages = body["messages"].as_array_mut().unwrap();
        messages.drain(..messages.len().saturating_sub(5));
    });
    assert!(sent[4..].iter().all(|(body, _)| !body.to_string().contains("</system_update")));
}

#[test]
fn an_update_in_a_long_tool_loop_has_a_breakpoint_before_it() {
    let sent = played(Api::Anthropic, "claude-sonnet-4-6", 3, |turn, body| {
        body["system"] = format!("Hi.\n# A\n{}", "Rule.\n".repeat(turn + 1)).into();
        body["cache_control"] = json!({"type": "ephemeral"});
        let calls = [Said::Call, Said::Result].repeat(if turn == 2 { 15 } else { 0 });
        body["messages"]
            .as_array_mut()
            .unwrap()
            .extend(calls.into_iter().map(|it| message(Api::Anthropic, it)));
    });
    let (body, asked) = (&sent[2].0, &sent[2].0["messages"][4]["content"]);
    assert!(UPDATE.is_match(asked[1]["text"].as_str().unwrap()), "{body}");
    assert!(asked[0]["cache_control"].is_object() && body["cache_control"].is_object(), "{body}");
}

#[test]
fn a_turn_on_a_model_that_ignores_updates_leaves_the_layout_as_it_was() {
    let sent = played(Api::OpenAiChat, "unknown", 6, |turn, body| {
        body["messages"][0]["content"] =
            format!("Hi.\n# A\n{}", "Rule.\n".repeat(turn.min(2) + 1)).into();
        if (3..5).contains(&turn) {
            body["model"] = "deaf".into();
        }
    });
    let outcomes = Vec::from_iter(sent.iter().map(|(_, it)| it.outcome.to_string()));
    assert_eq!(outcomes, ["new", "rebased", "updated", "rebased", "extended", "extended"]);
    assert!(!sent[4].0.to_string().contains("system_update"));
    assert!(reading(&sent[5].0).starts_with(&reading(&sent[2].0)));
}
