//! The changed facts of `cases.toml`, as conversations of four turns.

use prompt_host_tests::inference::message;
use regex::Regex;
use serde::Deserialize;
use serde_json::Value;

pub const TURNS: usize = 4;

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

/// One for each turn. A changed line is sent as an update only once its section keeps changing.
const BELOW_THE_FACT: [&str; TURNS] = [
    "- The kitchen is closed.",
    "- The kitchen is being painted.",
    "- The kitchen is open again.",
    "- The kitchen is shared.",
];

/// Without some history to keep cached, an update would not pay and the text would go whole.
const FIRST_EXCHANGES: [(&str, &str); TURNS - 2] = [
    (
        "Good morning. I started working here this week, and my manager suggested that I bring my \
         everyday questions to you before I interrupt any of my colleagues.",
        "Welcome to the company, and please ask me whenever something is unclear.",
    ),
    (
        "Thank you. A customer has written to say how pleased she was with her delivery, and I would \
         like to send her something friendly. What could I write?",
        "You could thank her for writing, and say that you hope to see her again.",
    ),
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: String,
    /// Whether the turn before the last asks the question too, and is answered from the old fact.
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

    /// The messages of a turn, which is counted from 0. The first two turns have no such fact.
    pub fn messages(&self, turn: usize, fact: Fact, asked_before: bool) -> Vec<Value> {
        let line = self.line(fact).filter(|_| turn >= FIRST_EXCHANGES.len());
        let line = line.map(|line| format!("- {line}\n")).unwrap_or_default();
        let (opening, reply) = match self.line(Fact::Old) {
            Some(old_line) if asked_before => (self.question.as_str(), old_line),
            _ => ("Hello.", "Hello. How can I help?".into()),
        };
        let system = format!("{ABOVE_THE_FACT}\n{line}{}", BELOW_THE_FACT[turn]);
        let mut messages = vec![message("system", &system)];
        for (question, answer) in FIRST_EXCHANGES.into_iter().chain([(opening, reply.as_str())]) {
            messages.extend([message("user", question), message("assistant", answer)]);
        }
        messages.push(message("user", &self.question));
        messages.truncate(2 * turn + 2);
        messages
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
