//! With `--append-only`: a turn, a turn after a rule is added, and a turn after it is deleted again.

use prompt_host_tests::Received;
use regex::Regex;
use serde_json::Value;

use crate::agent::Agent;
use crate::setup::{RULES, Setup};
use crate::system_text::parts;

const RULE: &str = "Sign your commits.";

/// Opens the message that OpenClaw moves to the end on each turn, with or without a gateway.
const MOVING_MESSAGE: &str = "<<<BEGIN_OPENCLAW_INTERNAL_CONTEXT>>>";

/// `role` is that of the message which must give the added rule.
pub fn add_and_delete_a_rule(agent: &'static Agent, changes: &[(&str, &str)], role: &str) {
    let setup = Setup::new(agent, changes, "--append-only");
    // Below a comment that never ends, a change would be sent whole.
    let (rules, _) = RULES.split_once("\n<!--").unwrap();
    let before = with_tools(setup.turn(&setup.start, rules, "marzipan"));
    let added = with_tools(setup.turn(&setup.resume, &format!("{rules}\n{RULE}"), "liquorice"));
    assert_eq!(setup.status()["cache"]["breaks"], Value::Array(Vec::new()));
    let deleted = with_tools(setup.turn(&setup.resume, rules, "nougat"));

    assert_each_extends_the_last(&[&before[..], &added].concat());
    for request in &added {
        let [message] = messages_with_the_rule(request)[..] else {
            panic!("one message must give the rule: {:#?}", parts(request).history);
        };
        let tag = tag_around_the_rule(message);
        assert!(!message.to_string().contains(MOVING_MESSAGE), "it would move: {message}");
        assert_eq!(message["role"], role);
        if role == "user" {
            assert!(parts(request).system.concat().contains(&tag), "{tag} is not announced");
        }
    }

    // Only the update held the rule, so all that came before the update is still cached.
    assert_each_extends_the_last(&[&before[..], &deleted].concat());
    for request in &deleted {
        assert!(!request.to_string().contains(RULE), "the rule is still in {request}");
    }
    assert_the_captures_agree(&setup);
}

/// A turn's two requests: the one that gets a tool call, and the one with the tool's result.
fn with_tools(arrived: Vec<Received>) -> [Value; 2] {
    let bodies = arrived.iter().map(Received::json).filter(|body| body["tools"][0].is_object());
    bodies.collect::<Vec<_>>().try_into().expect("a turn makes two requests with tools")
}

fn assert_the_captures_agree(setup: &Setup) {
    let mut captures = setup.captures();
    captures.retain(|it| !it.is_side_call());
    // Unless the agent edits its system text, the gateway has had nothing to do.
    let has_rule = captures.iter().map(|it| parts(&it.received).system.concat().contains(RULE));
    assert_eq!(has_rule.collect::<Vec<_>>(), [false, false, true, true, false, false]);

    for pair in captures[..4].windows(2) {
        assert_eq!(setup.break_between(&pair[0], &pair[1]), None);
    }
}

fn assert_each_extends_the_last(requests: &[Value]) {
    for pair in requests.windows(2) {
        assert_eq!(pair[0]["tools"], pair[1]["tools"]);
        assert_eq!(parts(&pair[0]).system, parts(&pair[1]).system);
        let [old, new] = [&pair[0], &pair[1]].map(lasting_history);
        assert!(new.len() > old.len() && new.starts_with(&old), "{old:#?}\nbecame {new:#?}");
    }
}

/// The history as a provider's cache sees it, less what the agent itself moves.
pub fn lasting_history(request: &Value) -> Vec<Value> {
    let mut history = parts(request).history.to_vec();
    history.retain(|message| !message.to_string().contains(MOVING_MESSAGE));
    for content in history.iter_mut().filter_map(|message| message.get_mut("content")) {
        if let Some(text) = content.as_str() {
            *content = serde_json::json!([{"type": "text", "text": text}]);
        }
        for block in content.as_array_mut().into_iter().flatten() {
            block.as_object_mut().unwrap().remove("cache_control");
        }
    }
    history
}

fn messages_with_the_rule(request: &Value) -> Vec<&Value> {
    parts(request).history.iter().filter(|it| it.to_string().contains(RULE)).collect()
}

fn tag_around_the_rule(message: &Value) -> String {
    let update = Regex::new("<(system_update_[0-9a-f]{12})>(.*?)</system_update_").unwrap();
    let text = message.to_string();
    let found = update.captures_iter(&text).find(|it| it[2].contains(RULE));
    found.unwrap_or_else(|| panic!("no update has the rule: {text}"))[1].into()
}
