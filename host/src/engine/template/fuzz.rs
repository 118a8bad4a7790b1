//! Holds a template to a plain reading of its text, one placeholder at a time.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

use super::{Fact, Query, StableValues, Template, TurnValues};
use crate::base::diagnostic::Result;
use crate::base::text::unicode::is_invisible;
use crate::engine::request::{Facts, Phase, Turn};
use crate::engine::sandbox::wit;

/// Quoted braces, a placeholder that ends with a glob's brace, any other, and one that is not closed.
static BRACES: LazyLock<Regex> = LazyLock::new(|| {
    let unclosed = r"(?:\}?[^}])*?";
    let glob = format!(r"{unclosed}\}}?\{{{unclosed}\}}");
    Regex::new(&format!(r"\\\{{\{{|\{{\{{({glob}|.*?)\}}\}}|\{{\{{")).unwrap()
});

/// Some look like placeholders, since a value is never searched for those.
const FACTS: [(Fact, &str); 5] = [
    (Fact::Agent, "{{os}}"),
    (Fact::Model, "acme/gpt-5"),
    (Fact::Mode, "full"),
    (Fact::Os, "\\{{é"),
    (Fact::Skills, "}}"),
];

static VALUES: LazyLock<StableValues> = LazyLock::new(|| {
    let mut values = StableValues::new(&Facts::default(), &BTreeMap::new());
    let tools = vec!["Read".into(), "exec".into()];
    values.set_context(wit::Context { tools, ..wit::Context::blank() });
    FACTS.into_iter().for_each(|(fact, value)| values.set(fact, value));
    values.settings = [("a", "{{docs}}"), ("b", "")].map(|(k, v)| (k.into(), v.into())).into();
    values
});

pub(crate) fn fuzz_template(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let turn = Turn {
        capabilities: vec!["buttons".into()],
        phase: Some(Phase::Plan),
        date: Some("2026-04-06".into()),
        ..Turn::default()
    };
    let turn = TurnValues::new(&turn, &VALUES, false);

    let quoted =
        Template::parse(&text.replace("{{", "\\{{"), false).expect("any text can be quoted");
    assert_eq!(filled(written(&quoted, None).split('\n')), filled(text.lines()));

    let expected: Result<Vec<_>> = text.lines().map(|line| read_plainly(line, &turn)).collect();
    let (template, expected) = match (Template::parse(&text, false), expected) {
        (Ok(template), Ok(expected)) => (template, expected),
        (Err(error), Err(_)) => return assert!(!error.to_string().contains(is_invisible)),
        (parsed, plain) => panic!("{:?}, but read plainly {:?}", parsed.err(), plain.err()),
    };
    let whole = written(&template, Some(&turn));
    let lines = filled(expected.iter().flatten().map(String::as_str));
    assert_eq!(filled(whole.split('\n')), lines);
    assert_eq!(template.text_bytes(&VALUES, Some(&turn)), lines.concat().len());
    if !template.facts().any(Fact::is_dynamic) {
        assert_eq!(written(&template, None), whole, "the turn reached a stable text");
    }
    for (fact, value) in FACTS {
        assert!(!template.always_shows(fact) || whole.contains(value));
    }
    if let Some(fixed) = template.fixed_text().filter(|_| expected.iter().all(Option::is_some)) {
        assert_eq!(fixed, lines.concat());
    }

    let section = written(&Template::parse(&text, true).unwrap(), Some(&turn));
    let has_heading = expected.first().is_some_and(Option::is_some);
    if !has_heading || expected[1..].iter().all(Option::is_none) {
        assert_eq!(section, "");
    } else if expected[1..].iter().flatten().any(|line| !line.is_empty()) {
        assert_eq!(filled(section.split('\n')), lines);
    }
}

fn written(template: &Template, turn: Option<&TurnValues<'_>>) -> String {
    let mut out = String::from("Before.");
    template.write(&mut out, &VALUES, turn);
    out.strip_prefix("Before.").expect("it only appends").into()
}

fn filled<'a>(lines: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    lines.filter(|line| !line.is_empty()).collect()
}

/// `None` if the line is left out.
fn read_plainly(line: &str, turn: &TurnValues<'_>) -> Result<Option<String>> {
    let (mut text, mut copied, mut is_kept) = (String::new(), 0, true);
    for found in BRACES.captures_iter(line) {
        let whole = found.get(0).unwrap();
        text.push_str(&line[copied..whole.start()]);
        copied = whole.end();
        if whole.as_str() == "\\{{" {
            text.push_str("{{");
            continue;
        }
        // Braces that are not closed fail as an empty placeholder does.
        let inside = found.get(1).map_or("", |inside| inside.as_str().trim());
        let test = inside.strip_prefix('?');
        let query = Query::parse(test.unwrap_or(inside).trim())?;
        let answer = query.answer(&VALUES, Some(turn));
        is_kept &= answer.is_some();
        text.extend(answer.filter(|_| test.is_none()));
    }
    Ok(is_kept.then(|| text + &line[copied..]))
}
