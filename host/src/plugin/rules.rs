//! Merge rule 6: what plugin text may not hold.

use super::Part;
use crate::diagnostic::{Code, Error, Result};
use crate::text::markdown::Outline;
use crate::text::{line_of, printable, unicode};

const CORE_HEADINGS: [&str; 4] = ["Safety", "Tooling", "Sandbox", "Project Context"];

/// In lower case, as they are looked for.
const BOUNDARY_MARKERS: [&str; 3] =
    ["openclaw_cache_boundary", "openclaw:attempt:", "openclaw-relocatable-boundary"];

/// The role tokens of Llama 2, Mistral and Gemma. Most other templates use `<|name|>`.
const NAMED_TOKENS: [&str; 8] = [
    "[INST]",
    "[/INST]",
    "<<SYS>>",
    "<</SYS>>",
    "[SYSTEM_PROMPT]",
    "[/SYSTEM_PROMPT]",
    "<start_of_turn>",
    "<end_of_turn>",
];

/// DeepSeek writes the bars full-width.
const TOKEN_BRACKETS: [(&str, &str); 2] = [("<|", "|>"), ("<\u{ff5c}", "\u{ff5c}>")];
const LONGEST_TOKEN_NAME: usize = 64;

/// `text` is normalised, and is to become `part`.
pub(super) fn check_text(text: &str, part: Part) -> Result<()> {
    check_characters(text)?;
    let outline = Outline::of(text);
    let others = Part::SECTIONS.into_iter().filter(|(section, _)| *section != part);
    let reserved = others.map(|(_, title)| title).chain(CORE_HEADINGS);
    for heading in &outline.headings {
        if let Some(title) = reserved.clone().find(|title| heading.reads_as(title)) {
            let problem = format!("the heading \"{title}\" belongs to another section");
            return Err(refusal(Code::RESERVED_HEADING, text, heading.span.start, &problem));
        }
    }
    match outline.open_fence {
        Some(offset) => {
            Err(refusal(Code::UNCLOSED_FENCE, text, offset, "this code fence is never closed"))
        }
        None => Ok(()),
    }
}

pub(super) fn check_characters(text: &str) -> Result<()> {
    if let Some((offset, c)) = unicode::first_hidden(text) {
        let problem = format!("hidden or control character U+{:04X}", u32::from(c));
        return Err(refusal(Code::HIDDEN_CHARACTER, text, offset, &problem));
    }
    if let Some((offset, token)) = first_template_token(text) {
        let problem = format!("chat-template token `{}`", printable(token, 80));
        return Err(refusal(Code::TEMPLATE_TOKEN, text, offset, &problem));
    }
    let lower = text.to_ascii_lowercase();
    match BOUNDARY_MARKERS.iter().find_map(|marker| find(&lower, marker)) {
        Some(offset) => Err(refusal(Code::BOUNDARY_MARKER, text, offset, "cache-boundary marker")),
        None => Ok(()),
    }
}

fn find(text: &str, needle: &str) -> Option<usize> {
    memchr::memmem::find(text.as_bytes(), needle.as_bytes())
}

fn first_template_token(text: &str) -> Option<(usize, &str)> {
    memchr::memchr2_iter(b'<', b'[', text.as_bytes()).find_map(|offset| {
        let rest = &text[offset..];
        let named = NAMED_TOKENS.into_iter().find(|token| rest.starts_with(token));
        Some((offset, named.or_else(|| bracketed_token(rest))?))
    })
}

fn bracketed_token(text: &str) -> Option<&str> {
    TOKEN_BRACKETS.into_iter().find_map(|(open, close)| {
        let inside = text.strip_prefix(open)?;
        let window = &inside[..inside.floor_char_boundary(LONGEST_TOKEN_NAME + close.len())];
        let name = &window[..window.find(close)?];
        let is_token = !name.is_empty() && !name.contains(char::is_whitespace);
        is_token.then(|| &text[..open.len() + name.len() + close.len()])
    })
}

fn refusal(code: Code, text: &str, offset: usize, problem: &str) -> Error {
    Error::new(code, format!("line {} (byte {offset}): {problem}", line_of(text, offset)))
}
