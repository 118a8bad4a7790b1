//! Whatever an unknown client writes, taking our text out gives back its body byte for byte.

use prompt_host::ApplyOptions;
use prompt_host_tests::{Scratch, seeded};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::gateway::apis::{APIS, Api};

const PLUGIN: &str = "+++\n+++\nOur prefix.\n# interaction_style\nOur style.\n\
    # tool_call_style\nOur calls.\n# execution_bias\nOur bias.\n# dynamic_suffix\nOur suffix.";
/// As it is written in a JSON string.
const BLOCK: &str = "<provider_overlay>\\nOur prefix.\\n\\n## Interaction Style\\n\\nOur style.\\n\\n\
    ## Tool Call Style\\n\\nOur calls.\\n\\n## Execution Bias\\n\\nOur bias.\\n</provider_overlay>\\n\\n";
const SUFFIX: &str = "Our suffix.";
const OPENCLAW: &str = "<!-- openclaw:attempt:STABLE -->";

/// All that a merge could take for structure.
const STRUCTURE: [&str; 22] = [
    "## Interaction Style",
    "## Tool Call Style",
    "## Execution Bias",
    "## execution bias ##",
    "# Project Context",
    "---",
    "```",
    "~~~md",
    "\"\"\"",
    "<!--",
    "-->",
    "<document>",
    "</document>",
    "<provider_overlay>",
    "</provider_overlay>",
    "<turn_context>",
    "<!-- OPENCLAW_CACHE_BOUNDARY -->",
    OPENCLAW,
    "<!-- /openclaw:attempt:STABLE -->",
    "\\n \u{feff}\u{2028}\u{1f35e}",
    "A rule.",
    "",
];

/// Gives the function from a body to the body that is sent.
fn sender(placement: &str) -> impl Fn(Api, &str) -> String {
    let dir = Scratch::new();
    dir.write("plugins/acme.md", PLUGIN);
    let (host, placement) = (dir.builder().build().unwrap(), placement.parse().unwrap());
    move |api, body| {
        let options = ApplyOptions::new(api.name().parse().unwrap()).placement(placement);
        host.apply(body, &options.header("user-agent", "unknown/1")).unwrap().body
    }
}

/// A JSON string, in which some lines have escapes that no serialiser would choose.
fn text() -> impl Strategy<Value = String> {
    let piece = prop_oneof![4 => select(&STRUCTURE[..]).prop_map(String::from), 1 => "(?s).{0,12}"];
    let end = select(&["\n", "\n", "\n\n", "\r\n", "\r\n\r\n", " ", ""][..]);
    let lines = prop::collection::vec((piece, end, 0..4), 0..10);
    let written = |(piece, end, escapes): &(String, &str, i32)| {
        let line = format!("{piece}{end}");
        let plain = json!(line).to_string();
        let plain = &plain[1..plain.len() - 1];
        match escapes {
            0 => line.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect(),
            1 => plain.replace('/', "\\/"),
            _ => plain.to_owned(),
        }
    };
    lines
        .prop_map(move |lines| format!("\"{}\"", lines.iter().map(written).collect::<String>()))
        .prop_filter("OpenClaw is a known client", |json| {
            let text: String = serde_json::from_str(json).unwrap();
            text.lines().next().is_none_or(|first| first.trim() != OPENCLAW)
        })
}

fn part_type(api: Api) -> &'static str {
    if api == Api::Responses { "input_text" } else { "text" }
}

/// A string, or a list of parts of which some have a cache breakpoint.
fn content(api: Api) -> impl Strategy<Value = String> {
    let breakpoint = select(&["", r#", "cache_control": {"type": "ephemeral"}"#][..]);
    let part = (text(), breakpoint).prop_map(move |(text, breakpoint)| {
        format!(r#"{{"text": {text}, "type": "{}"{breakpoint}}}"#, part_type(api))
    });
    let parts = prop::collection::vec(part, 1..4).prop_map(|it| format!("[{}]", it.join(" ,\n")));
    prop_oneof![text(), parts]
}

fn body(api: Api) -> impl Strategy<Value = String> {
    let message = (select(&["system", "developer"][..]), content(api))
        .prop_map(|(role, content)| format!(r#"{{"role": "{role}", "content": {content}}}, "#))
        .boxed();
    let messages = |count| prop::collection::vec(message.clone(), count).prop_map(|it| it.concat());
    let opening = match api {
        Api::Chat => messages(1..4).prop_map(|it| format!(r#""messages": [{it}"#)).boxed(),
        Api::Responses => prop_oneof![
            messages(1..4).prop_map(|it| format!(r#""input": [{it}"#)),
            (text(), messages(0..3))
                .prop_map(|(text, it)| format!(r#""instructions": {text}, "input": [{it}"#)),
        ]
        .boxed(),
        Api::Anthropic => {
            content(api).prop_map(|it| format!(r#""system": {it}, "messages": ["#)).boxed()
        }
    };
    (opening, text()).prop_map(|(opening, said)| {
        let user = format!(r#"{{"role": "user", "content": {said}}}"#);
        format!("{{ \"model\": \"m\", \"store\": false, \"seed\": 1.0e3,\r\n{opening}{user}] }}\n")
    })
}

/// `sent` without our block, and without our suffix as a tail, as a part or as a last paragraph.
fn without_ours(api: Api, sent: &str) -> String {
    let tail = format!(r"<turn_context>\n{SUFFIX}\n</turn_context>\n\n");
    let part = format!(r#"{{"type":"{}","text":"{SUFFIX}"}}"#, part_type(api));
    // A new item is set apart as the client's own items are.
    let items = [" ,\n", ", ", ","].map(|gap| gap.to_owned() + &part);
    let mut forms = items.into_iter().chain([tail, format!(r"\n\n{SUFFIX}"), SUFFIX.into()]);
    let sent = sent.replacen(BLOCK, "", 1);
    let suffix = forms.find(|form| sent.contains(form)).expect("the suffix is sent");
    sent.replacen(&suffix, "", 1)
}

#[test]
fn taking_our_text_out_gives_back_the_clients_body_byte_for_byte() {
    for placement in ["system", "tail"] {
        let send = sender(placement);
        for api in APIS {
            let outcome = TestRunner::new(seeded(300)).run(&body(api), |body| {
                let sent = send(api, &body);
                prop_assert!(sent.contains(BLOCK), "{}", sent);
                prop_assert_eq!(without_ours(api, &sent), body, "{}", sent);
                Ok(())
            });
            outcome.unwrap_or_else(|error| panic!("{api:?}, {placement}: {error}"));
        }
    }
}
