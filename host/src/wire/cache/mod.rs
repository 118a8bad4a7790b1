//! Whether a provider's cache of one request serves the next, and what ends it if not.

mod capture;
mod cause;
mod change;
mod cost;
pub(crate) mod digests;
mod note;
mod piece;
mod place;
mod prefix;
mod settings;
mod tool;

use serde::Serialize;

use super::api::Api;
use super::body::Body;
use super::document::Document;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::keyword::keywords;
use capture::Capture;
pub(crate) use cause::CacheCause;
pub(crate) use note::CacheNote;
use prefix::{Place, Prefix};

keywords! {
    /// A part of a request.
    pub(crate) enum RequestPart {
        /// The model id, or the API.
        Model = "model",
        /// A field such as the reasoning effort or the cache key.
        Setting = "setting",
        /// A tool's definition.
        Tool = "tool",
        /// The system text.
        System = "system",
        /// A message of the history.
        Message = "message",
    }
}

/// How much of one request's cache serves the next.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct CacheReport {
    /// Whether all that the earlier request cached still serves.
    pub holds: bool,
    /// Where the two first part. If the cache holds, that is past its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<CacheChange>,
    /// `None` until they are counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<CacheTokens>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<CacheNote>,
}

/// The first difference between two requests. Only `excerpt` holds any of their text.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) struct CacheChange {
    pub cause: CacheCause,
    pub fix: &'static str,
    pub part: RequestPart,
    /// Of the tool or the message, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    /// In the system text, the tool's JSON or the message's block, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The first byte of that text that differs, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub byte: Option<usize>,
    /// How many cached messages are billed again.
    pub messages_lost: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<CacheExcerpt>,
    #[serde(skip)]
    place: Place,
}

/// The text at a change, made safe for one line.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct CacheExcerpt {
    /// Of the setting, the tool or the section, or the message's role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Who wrote the section, such as `plugin:NAME` or `file:NAME`, if that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    pub before: String,
    pub after: String,
}

/// Estimates: a provider adds tokens of its own, and may have another tokenizer.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct CacheTokens {
    /// Read from the cache.
    pub reused: usize,
    /// Cached by the earlier request, and billed in full again.
    pub rebilled: usize,
    pub tokenizer: &'static str,
}

impl CacheReport {
    fn between(a: &Prefix<'_>, b: &Prefix<'_>) -> Self {
        let Some(mut change) = change::first_change(a, b) else {
            return Self {
                holds: true,
                change: None,
                tokens: None,
                notes: CacheNote::all(a, b, true),
            };
        };
        let cached_to = a.cached_to();
        let is_lost = |index: &usize| {
            change.place <= Place::Message(*index, usize::MAX)
                && Place::Message(*index, 0) <= cached_to
        };
        let holds = cached_to < change.place;
        let notes = CacheNote::all(a, b, holds);
        if !holds && !notes.contains(&CacheNote::NothingCached) {
            change.messages_lost =
                (0..a.messages.len().min(b.messages.len())).filter(is_lost).count();
        }
        Self { holds, change: Some(change), tokens: None, notes }
    }

    /// The change that ends the cache, if one does.
    pub fn breaking_change(&self) -> Option<&CacheChange> {
        self.change.as_ref().filter(|_| !self.holds)
    }

    /// Adds the counts to a report on these two bodies. The first call loads the tokenizer.
    pub(crate) fn count_tokens(&mut self, before: &Body<'_>, after: &Body<'_>) {
        let [a, b] = prefixes(before, after);
        self.tokens = Some(cost::count(self, &a, &b));
    }
}

/// Compares two bodies in the provider's prefix order. It counts no tokens.
pub(crate) fn compare_bodies(before: &Body<'_>, after: &Body<'_>) -> CacheReport {
    let [a, b] = prefixes(before, after);
    CacheReport::between(&a, &b)
}

fn prefixes<'a>(before: &Body<'a>, after: &Body<'a>) -> [Prefix<'a>; 2] {
    let [a, mut b] =
        [before, after].map(|body| Prefix::of_body(body, after.stored_history().is_some()));
    if !after.takes_system_text() {
        b.inherit(&a);
    }
    [a, b]
}

/// Compares two renders or two request bodies, each given as its name and its JSON.
pub(crate) fn compare_captures(captures: [(&str, &str); 2]) -> Result<CacheReport> {
    let [(name_a, json_a), (name_b, json_b)] = captures;
    let [a, b] = captures.map(|(name, json)| {
        let read = Document::parse(json).and_then(|it| Ok((Capture::of(it.root())?, it)));
        read.map_err(|error| error.at(name))
    });
    let ((kind_a, a), (kind_b, b)) = (a?, b?);
    let (a, b) = (a.root(), b.root());
    match (kind_a, kind_b) {
        (Capture::Render, Capture::Render) => {
            let a = Prefix::of_render(json_a, a).map_err(|error| error.at(name_a))?;
            let b = Prefix::of_render(json_b, b).map_err(|error| error.at(name_b))?;
            let report = CacheReport::between(&a, &b);
            Ok(CacheReport { tokens: Some(cost::count(&report, &a, &b)), ..report })
        }
        (Capture::Body(api_a), Capture::Body(api_b)) => {
            let shared = api_a.or(api_b).filter(|api| *api != Api::Responses).unwrap_or(Api::Chat);
            let a = Body::new(api_a.unwrap_or(shared), a).map_err(|error| error.at(name_a))?;
            let b = Body::new(api_b.unwrap_or(shared), b).map_err(|error| error.at(name_b))?;
            let mut report = compare_bodies(&a, &b);
            report.count_tokens(&a, &b);
            Ok(report)
        }
        _ => Err(Error::new(
            Code::INVALID_BODY,
            "one file is a render, and the other a request body",
        )
        .with_hint("give two outputs of `host render --format json`, or two request bodies")),
    }
}
