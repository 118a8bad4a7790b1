//! The usual reasons for a lost cache: how each is told from the others, and its fix.

use std::sync::LazyLock;

use regex::Regex;

use crate::base::keyword::keywords;

/// Starts the line that Claude Code puts first in its system text.
pub(super) const ATTRIBUTION: &str = "x-anthropic-billing-header:";

keywords! {
    /// Why two requests part. The words are stable, and few enough to label a metric.
    pub(crate) enum CacheCause {
        /// Another model or API.
        ModelChanged = "model-changed",
        /// Another `prompt_cache_key`.
        CacheKeyChanged = "cache-key-changed",
        /// The earlier request had a cache breakpoint, and the later has none.
        NoBreakpoint = "no-breakpoint",
        /// The later request adds so much that no breakpoint finds the earlier one's entry.
        BreakpointTooFar = "breakpoint-too-far",
        /// A field that the provider writes into the prompt, such as the reasoning effort.
        SettingChanged = "setting-changed",
        /// The same tools in another order.
        ToolsReordered = "tools-reordered",
        /// A tool was added, removed or rewritten.
        ToolsChanged = "tools-changed",
        /// The same schema, or input of a tool call, with its keys in another order.
        KeysReordered = "keys-reordered",
        /// A date or a time.
        Timestamp = "timestamp",
        /// An id.
        Id = "id",
        /// Claude Code's attribution line, on a server that does not strip it.
        Attribution = "attribution",
        /// Only spaces or line ends.
        Whitespace = "whitespace",
        /// The same lines in another order.
        LinesReordered = "lines-reordered",
        /// Other text of the system prompt.
        SystemChanged = "system-changed",
        /// Other text below the cache boundary.
        DynamicChanged = "dynamic-changed",
        /// Earlier messages were dropped.
        HistoryTrimmed = "history-trimmed",
        /// A summary took the place of earlier messages.
        Compaction = "compaction",
        /// An earlier message was rewritten.
        HistoryEdited = "history-edited",
    }
}

impl CacheCause {
    /// What to do about it.
    pub fn fix(self) -> &'static str {
        match self {
            Self::ModelChanged => {
                "keep one model and API for a conversation; each has its own cache"
            }
            Self::CacheKeyChanged => "send the same prompt_cache_key on every turn",
            Self::NoBreakpoint => {
                "send a breakpoint on every turn; nothing is read from the cache without one"
            }
            Self::BreakpointTooFar => {
                "Claude looks back 20 blocks from a breakpoint: keep one where the last turn's was, or add fewer blocks at once"
            }
            Self::SettingChanged => {
                "keep the setting for the whole conversation, or change it seldom"
            }
            Self::ToolsReordered => "sort the tools by name before sending them",
            Self::ToolsChanged => {
                "send the same tools on every turn, and limit them with tool_choice"
            }
            Self::KeysReordered => "write schemas with their keys in a fixed order",
            Self::Timestamp => "move the date or time after the history, or let a tool return it",
            Self::Id => "move the id after the history, into the message that it is about",
            Self::Attribution => {
                "start Claude Code with CLAUDE_CODE_ATTRIBUTION_HEADER=0; only Anthropic strips its billing line"
            }
            Self::Whitespace => "normalise line ends and trailing spaces before sending",
            Self::LinesReordered => "sort the list that these lines are made from",
            Self::SystemChanged => {
                "if it changes between turns, move it below the cache boundary and use `--placement tail`"
            }
            Self::DynamicChanged => {
                "send the dynamic half after the history, with `--placement tail`"
            }
            Self::HistoryTrimmed => "drop old messages seldom, and many at once",
            Self::Compaction => "none is needed: a compaction pays once for a shorter history",
            Self::HistoryEdited => "send earlier messages back unchanged, and only add to the end",
        }
    }

    /// The likeliest reason for this line to have changed, where what it was is not known.
    pub(super) fn of_line(line: &str) -> Option<Self> {
        if line.starts_with(ATTRIBUTION) {
            return Some(Self::Attribution);
        }
        let kinds = [(&TIME, Self::Timestamp), (&ID, Self::Id)];
        kinds.into_iter().find(|(pattern, _)| pattern.is_match(line)).map(|(_, cause)| cause)
    }

    /// What kind of change starts at `byte`, if it is one of the usual ones.
    pub(crate) fn of_text(a: &str, b: &str, byte: usize) -> Option<Self> {
        let is_in = |pattern: &Regex| covers(pattern, a, byte) && covers(pattern, b, byte);
        let (line_a, line_b) = (line_around(a, byte).1, line_around(b, byte).1);
        if line_a.starts_with(ATTRIBUTION) && line_b.starts_with(ATTRIBUTION) {
            Some(Self::Attribution)
        } else if visible(a).eq(visible(b)) {
            Some(Self::Whitespace)
        } else if sorted_lines(a) == sorted_lines(b) {
            Some(Self::LinesReordered)
        } else if is_in(&TIME) {
            Some(Self::Timestamp)
        } else if is_in(&ID) {
            Some(Self::Id)
        } else {
            (line_a != line_b && visible(line_a).eq(visible(line_b))).then_some(Self::Whitespace)
        }
    }
}

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let month = "(?:january|february|march|april|may|june|july|august|september|october|november|\
                 december|(?:jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)[.]?)";
    let day_name = "(?:mon|tues|wednes|thurs|fri|satur|sun)day";
    let weekday = format!(r"(?:\b(?:{day_name}|mon|tues?|wed|thu|thurs?|fri|sat|sun),? )?");
    let day = "[0-9]{1,2}(?:st|nd|rd|th)?";
    pattern(&[
        &format!(r"{weekday}[0-9]{{4}}[-/][0-9]{{1,2}}[-/][0-9]{{1,2}}(?:[t ][0-9:.]{{5,}})?"),
        &format!(r"\b{weekday}(?:{month} {day}\b(?:,? [0-9]{{4}})?|{day} {month} [0-9]{{4}})"),
        r"\b[0-9]{1,2}[./][0-9]{1,2}[./][0-9]{4}\b",
        r"\b[0-9]{1,2}:[0-9]{2}(?::[0-9.]{2,})?(?: ?[ap]m)?",
        "[0-9]{4}(?u:年)[0-9]{1,2}(?u:月)[0-9]{1,2}",
        r#"(?:time|timestamp|\bts|_at|now)["':= ]+[0-9]{10,}"#,
        &format!(r"\b{day_name}\b"),
        "(?u-i:星期[一二三四五六日天])",
    ])
});

static ID: LazyLock<Regex> = LazyLock::new(|| {
    pattern(&[
        r#"(?:(?:\b|_)(?:id|uuid|nonce)|(?-i:[a-z]I[dD]))[\\"':=# ]+[\w.:-]*[0-9][\w.:-]*"#,
        r#"(?:(?:\b|_)(?:id|uuid|nonce)|(?-i:[a-z]I[dD]))[\\"']*[:=][\\"' ]*[\w.:-]+"#,
        r"\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b",
        r"\b[0-9a-f]{12,}\b",
        r"\b(?:msg|req|run|call|sess|session|trace|toolu|resp)[_-][a-z]*[0-9]\w*",
    ])
});

fn pattern(forms: &[&str]) -> Regex {
    Regex::new(&format!("(?i-u){}", forms.join("|"))).expect("the pattern is valid")
}

fn covers(pattern: &Regex, text: &str, byte: usize) -> bool {
    let (start, line) = line_around(text, byte);
    pattern.find_iter(line).any(|found| (found.start()..=found.end()).contains(&(byte - start)))
}

/// The line that holds `byte`, or the part of a long one that is near it, and where that starts.
fn line_around(text: &str, byte: usize) -> (usize, &str) {
    const NEAR: usize = 200;
    let from = text.floor_char_boundary(byte.saturating_sub(NEAR));
    let (at, to) = (text.floor_char_boundary(byte), text.floor_char_boundary(byte + NEAR));
    let start = text[from..at].rfind('\n').map_or(from, |end| from + end + 1);
    (start, &text[start..text[at..to].find('\n').map_or(to, |end| at + end)])
}

fn visible(text: &str) -> impl Iterator<Item = char> {
    text.chars().filter(|c| !c.is_whitespace())
}

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}
