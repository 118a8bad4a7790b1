//! Tells a reply that only announces work from one that does it, or has a reason not to.
//!
//! A wrong retry costs money and may act unasked, so each doubt counts against retrying.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

/// An announcement is short. A stream is held back only until its text is longer than this.
pub(super) const LONGEST_ANNOUNCEMENT: usize = 700;

/// Agents put metadata and pasted material before the user's own words.
const REQUEST_TAIL_BYTES: usize = 1500;

const CLAUSE_START: &str = r"(?:^|[.!?,:;\]\n—]\s*)";

struct Cues {
    no_work: Regex,
    more_than_words: Regex,
    agreement: Regex,
    announcement: Regex,
    quotation: Regex,
    sentence_end: Regex,
    list_item: Regex,
}

static CUES: LazyLock<Cues> = LazyLock::new(|| {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields, rename_all = "kebab-case")]
    struct Lists {
        no_work: Vec<String>,
        more_than_words: Vec<String>,
        agreement: Vec<String>,
        announcement: Vec<String>,
    }
    let lists: Lists = toml::from_str(include_str!("narration.toml")).expect("the cues are TOML");
    let compile = |pattern: &str| {
        // The letters of our three languages. All of Unicode's are slow to compile.
        let pattern = pattern.replace('@', CLAUSE_START).replace(r"\w", "[0-9a-zа-я一-鿿]");
        Regex::new(&pattern).expect("the cues are valid")
    };
    let any = |patterns: Vec<String>| compile(&patterns.join("|"));
    Cues {
        no_work: any(lists.no_work),
        more_than_words: any(lists.more_than_words),
        agreement: any(lists.agreement),
        announcement: any(lists.announcement),
        quotation: compile(r#"`[^`\n]+`|“[^”]*”|«[^»]*»|"[^"]*""#),
        sentence_end: compile(r"[.!:…]\s+|[。！：\n]"),
        list_item: compile(r"^\s*([-•]|[0-9]+[.)）、])"),
    }
});

/// Compiles the cues, so that no request has to.
pub(super) fn prepare() {
    LazyLock::force(&CUES);
}

/// Whether a retry could follow this message. Goodbyes, requests for a plan and the like rule it out.
pub(super) fn asks_for_work(message: &str) -> bool {
    let tail =
        &message[message.ceil_char_boundary(message.len().saturating_sub(REQUEST_TAIL_BYTES))..];
    let message = plain(tail);
    !message.is_empty() && !CUES.no_work.is_match(&message)
}

/// Whether `reply` only announces work that `message` asked for.
pub fn is_narration(message: &str, reply: &str) -> bool {
    asks_for_work(message) && only_announces(reply)
}

/// Whether this reply ends on a promise of work, and holds no result, question or obstacle.
fn only_announces(reply: &str) -> bool {
    if reply.chars().nth(LONGEST_ANNOUNCEMENT).is_some() || reply.contains("```") {
        return false;
    }
    let reply = plain(reply);
    let reply = CUES.quotation.replace_all(&reply, "x");
    if CUES.more_than_words.is_match(&CUES.agreement.replace_all(&reply, "")) {
        return false;
    }
    // "Let me explain. A mutex is..." keeps its promise in what follows.
    let ends_in_list = reply.lines().last().is_some_and(|line| CUES.list_item.is_match(line));
    let sentences =
        CUES.sentence_end.split(&reply).filter(|part| part.contains(char::is_alphanumeric));
    let ending = if ends_in_list { &reply } else { sentences.last().unwrap_or_default() };
    CUES.announcement.is_match(ending.trim())
}

fn plain(text: &str) -> String {
    text.to_lowercase().replace('’', "'").replace('ё', "е").replace(['*', '#'], "").trim().into()
}
