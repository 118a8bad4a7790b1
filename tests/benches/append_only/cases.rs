//! The changed facts of `cases.toml`, as conversations of two turns.

use prompt_host_tests::inference::message;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

const ABOVE_THE_FACT: &str = "\
You are the assistant of a small company. You help its staff with their everyday questions.

## How to answer
- Answer in one short sentence.
- Use the facts that you are given, and do not guess.
- If you do not know something, say so.
- Be polite, and use plain words.
- Do not repeat the question.
- Do not give advice that nobody asked for.

## Facts
- The company sells garden tools.
- Visitors sign in at the front desk.";
const BELOW_THE_FACT: &str = "- The kitchen is shared.";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: String,
    /// Whether the first turn asks the question too, and is answered from the old fact.
    #[serde(default)]
    pub asked_before: bool,
    pub cases: Vec<Case>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    /// With `{}` where the value goes.
    line: String,
    /// `None` if the line is added.
    old: Option<String>,
    new: String,
    pub question: String,
}

#[derive(Clone, Copy)]
pub enum Fact {
    Old,
    New,
}

pub fn groups() -> Vec<Group> {
    #[derive(Deserialize)]
    struct File {
        groups: Vec<Group>,
    }
    toml::from_str::<File>(include_str!("cases.toml")).expect("the cases are valid").groups
}

impl Case {
    fn value(&self, fact: Fact) -> Option<&str> {
        match fact {
            Fact::Old => self.old.as_deref(),
            Fact::New => Some(&self.new),
        }
    }

    fn line(&self, fact: Fact) -> Option<String> {
        self.value(fact).map(|value| self.line.replace("{}", value))
    }

    /// The second turn's messages. The first two of them are the first turn's.
    pub fn messages(&self, fact: Fact, asked_before: bool) -> [Value; 4] {
        let line = self.line(fact).map(|line| format!("- {line}\n")).unwrap_or_default();
        let (opening, reply) = match self.line(Fact::Old) {
            Some(old_line) if asked_before => (self.question.as_str(), old_line),
            _ => ("Hello.", "Hello. How can I help?".into()),
        };
        [
            message("system", &format!("{ABOVE_THE_FACT}\n{line}{BELOW_THE_FACT}")),
            message("user", opening),
            message("assistant", &reply),
            message("user", &self.question),
        ]
    }

    /// Whether `answer` has the new value and not the old one.
    pub fn is_right(&self, answer: &str) -> bool {
        let has = |fact| {
            self.value(fact).is_some_and(|value| {
                let whole_words = format!(r"(?i)\b{}\b", regex::escape(value));
                Regex::new(&whole_words).expect("a valid pattern").is_match(answer)
            })
        };
        has(Fact::New) && !has(Fact::Old)
    }
}
