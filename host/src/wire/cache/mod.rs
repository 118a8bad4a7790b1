//! Whether a provider's cache of one request serves the next, and what ends it if not.

mod cause;
mod change;
#[cfg(feature = "cli")]
mod cost;
pub(crate) mod digests;
pub(crate) mod forecast;
mod prefix;
#[cfg(test)]
mod tests;

use serde::Serialize;

use super::api::Api;
use super::api::recognise::api_of;
use super::body::Body;
use super::document::Document;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::keyword::keywords;
pub(crate) use cause::CacheCause;
pub(crate) use change::{Break, Comparison};
use digests::PrefixDigests;
use prefix::Place;
pub(crate) use prefix::Prefix;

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
    /// The index of the tool or the message, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    /// The line in the system text, the tool's JSON or the message's block, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<usize>,
    /// The first byte of that text that differs, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub byte: Option<usize>,
    /// How many cached messages are billed again.
    pub messages_lost: usize,
    pub excerpt: CacheExcerpt,
    #[serde(skip)]
    place: Place,
}

/// The text at a change, made safe for one line.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct CacheExcerpt {
    /// The name of the setting, the tool or the section, or the message's role.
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

keywords! {
    /// A cost that the token counts do not show.
    pub(crate) enum CacheNote {
        /// The earlier request is to a Claude model, and has no breakpoint.
        NothingCached = "nothing-cached",
        /// Two renders differ in a request hint.
        HintChanged = "hint-changed",
        /// The cache breaks before a history that the provider holds.
        StoredHistoryLost = "stored-history-lost",
        /// A client took its context message out from before messages that were cached.
        ContextMoved = "context-moved",
        /// A tail has changed or gone in a user's message, and a tool loop followed that message.
        TailMoved = "tail-moved",
    }
}

impl CacheNote {
    /// As people read it.
    pub fn text(self) -> &'static str {
        match self {
            Self::NothingCached => {
                "the earlier request has no `cache_control`, and Anthropic caches nothing without a breakpoint"
            }
            Self::HintChanged => {
                "a hint changed; once it is sent, that can cost the whole cache, so compare the request bodies"
            }
            Self::StoredHistoryLost => {
                "the cache of the stored history is lost too, and its tokens are not counted here"
            }
            Self::TailMoved => {
                "the tail in the user's message changed or moved on, so the tool loop that followed it is billed again"
            }
            Self::ContextMoved => {
                "the client moved its context message to the end, so the messages that followed it are billed again"
            }
        }
    }

    fn all(a: &Prefix<'_>, b: &Prefix<'_>, holds: bool) -> Vec<Self> {
        let has_left = |at: &usize| *at < a.messages.len() && b.moving.binary_search(at).is_err();
        let notes = [
            (Self::NothingCached, a.is_claude() && a.lacks_breakpoint()),
            (Self::HintChanged, a.api.is_none() && a.settings != b.settings),
            (Self::StoredHistoryLost, b.is_stored && !holds),
            (Self::ContextMoved, holds && a.moving.iter().any(has_left)),
            (Self::TailMoved, holds && a.lost_tail(b).is_some_and(|at| at + 1 < a.messages.len())),
        ];
        notes.into_iter().filter_map(|(note, applies)| applies.then_some(note)).collect()
    }
}

impl CacheReport {
    fn between(a: &Prefix<'_>, b: &Prefix<'_>) -> Self {
        let [earlier, later] = &[a, b].map(|side| PrefixDigests::new(side, None, None));
        let mut change =
            Comparison { earlier, earlier_text: Some(a), later, later_text: b }.first_change();
        let holds = change.as_ref().is_none_or(|change| earlier.cached_to < change.place);
        let notes = CacheNote::all(a, b, holds);
        if let Some(change) = change.as_mut().filter(|_| !holds)
            && !notes.contains(&CacheNote::NothingCached)
        {
            let is_lost = |index: &usize| {
                change.place <= Place::Message(*index, usize::MAX)
                    && Place::Message(*index, 0) <= earlier.cached_to
            };
            change.messages_lost =
                (0..a.messages.len().min(b.messages.len())).filter(is_lost).count();
        }
        Self { holds, change, tokens: None, notes }
    }

    /// The change that ends the cache, if one does.
    pub fn breaking_change(&self) -> Option<&CacheChange> {
        self.change.as_ref().filter(|_| !self.holds)
    }
}

/// Compares two bodies in the provider's prefix order. It counts no tokens.
pub(crate) fn compare_bodies(before: &Body<'_>, after: &Body<'_>) -> CacheReport {
    let [a, b] = prefixes(before, after);
    CacheReport::between(&a, &b)
}

fn prefixes<'a>(before: &Body<'a>, after: &Body<'a>) -> [Prefix<'a>; 2] {
    let is_stored = after.fields.stored_history().is_some();
    let [a, mut b] = [before, after].map(|body| Prefix::of_body(body, is_stored));
    if after.fields.inherits_prompt() {
        b.inherit(&a);
    }
    [a, b]
}

/// What a file given to `host diff` holds.
enum Capture {
    Render,
    /// With no API if Anthropic and Chat Completions would read it alike.
    Body(Option<Api>),
}

impl Capture {
    fn read(json: &str) -> Result<(Self, Document<'_>)> {
        let document = Document::parse(json)?;
        let root = document.root().expect_object()?;
        let kind = match root.get(prefix::RENDER_KEY).is_present() {
            true => Self::Render,
            false => Self::Body(api_of(root)?),
        };
        Ok((kind, document))
    }
}

/// Compares two renders or two request bodies, each given as its name and its JSON. It loads the
/// tokenizer.
#[cfg(feature = "cli")]
pub(crate) fn compare_captures(captures: [(&str, &str); 2]) -> Result<CacheReport> {
    let [(name_a, json_a), (name_b, json_b)] = captures;
    let [a, b] = captures.map(|(name, json)| Capture::read(json).map_err(|error| error.at(name)));
    let ((kind_a, a), (kind_b, b)) = (a?, b?);
    let (a, b) = (a.root(), b.root());
    let [a, b] = match (kind_a, kind_b) {
        (Capture::Render, Capture::Render) => [
            Prefix::of_render(json_a, a).map_err(|error| error.at(name_a))?,
            Prefix::of_render(json_b, b).map_err(|error| error.at(name_b))?,
        ],
        (Capture::Body(api_a), Capture::Body(api_b)) => {
            // One of two such bodies may lack the field that tells its API from another's.
            let as_own = |api: Option<Api>, other: Option<Api>| {
                other.filter(|it| api.is_some() && it.layout().passes_for == api).or(api)
            };
            let (api_a, api_b) = (as_own(api_a, api_b), as_own(api_b, api_a));
            let is_alike =
                |api: &Api| api.layout().conversation == Api::OpenAiChat.layout().conversation;
            let shared = api_a.or(api_b).filter(is_alike).unwrap_or(Api::OpenAiChat);
            let a = Body::new(api_a.unwrap_or(shared), a).map_err(|error| error.at(name_a))?;
            let b = Body::new(api_b.unwrap_or(shared), b).map_err(|error| error.at(name_b))?;
            prefixes(&a, &b)
        }
        _ => {
            let message = "one file is a render, and the other a request body";
            let hint = "give two outputs of `host render --format json`, or two request bodies";
            return Err(Error::new(Code::INVALID_BODY, message).with_hint(hint));
        }
    };
    let report = CacheReport::between(&a, &b);
    Ok(CacheReport { tokens: Some(cost::count(&report, &a, &b)), ..report })
}
