//! What was done to one request: its reply's headers say it, and so does its capture.

use std::sync::Arc;

use axum::http::{HeaderMap, HeaderValue};
use axum::response::Response;

use super::append::CacheOutcome;
use super::arms::Arm;
use super::status::CaptureListing;
use super::traffic::Row;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};

pub(crate) const PROBLEM_HEADER: &str = "x-prompt-host-problem";
const PLUGINS_HEADER: &str = "x-prompt-host-plugins";
/// A request may have it too, to choose.
pub(super) const VARIANT_HEADER: &str = "x-prompt-host-variant";
const CACHE_HEADER: &str = "x-prompt-host-cache";
const CLIENT_HEADER: &str = "x-prompt-host-client";

/// These are no warnings, but they say that text was replaced, or why none was added.
const NOTABLE: [Code; 2] = [Code::SECTION_REPLACED, Code::NO_PLUGIN_APPLIED];

pub(super) struct Trace {
    pub listing: CaptureListing,
    /// Set once the client and the model are known.
    pub row: Option<Arc<Row>>,
    /// Set for a turn of a conversation.
    pub arm: Option<Arm>,
    /// Set where append-only applies.
    pub cache: Option<CacheOutcome>,
}

/// A client that gives up waiting has had a failure, or an overlay that causes timeouts would look healthy.
impl Drop for Trace {
    fn drop(&mut self) {
        self.count(Some("client-left"));
    }
}

impl Trace {
    pub fn note(&mut self, code: Code) {
        if !self.listing.problems.iter().any(|known| known == code.as_str()) {
            self.listing.problems.push(code.to_string());
            self.row.iter().for_each(|row| row.count_problem(code));
        }
    }

    pub fn note_all(&mut self, diagnostics: &[Diagnostic]) {
        let notable = diagnostics.iter().filter(|it| it.is_problem() || NOTABLE.contains(&it.code));
        notable.for_each(|found| self.note(found.code));
    }

    /// Counts a failure, and gives the client's reply with our headers on it.
    pub fn finish(
        mut self,
        answer: Result<Response>,
        refuse: impl FnOnce(Error) -> Response,
    ) -> Response {
        let failure = match &answer {
            Ok(response) if response.status().is_success() => None,
            Ok(response) => Some(response.status().as_str().to_owned()),
            Err(error) => Some(error.code().to_string()),
        };
        self.count(failure.as_deref());
        let mut response =
            answer.inspect_err(|error| self.note(error.code())).unwrap_or_else(refuse);
        self.write(response.headers_mut());
        response
    }

    /// The row is taken, so that an error is counted once, and not as a problem too.
    fn count(&mut self, failure: Option<&str>) {
        if let Some((row, failure)) = self.row.take().zip(failure) {
            row.count_error(failure);
            self.arm.iter().for_each(Arm::count_error);
        }
    }

    /// An upstream that is another gateway has headers of these names, which ours replace.
    fn write(&self, headers: &mut HeaderMap) {
        let CaptureListing { client, plugins, problems, variant, .. } = &self.listing;
        for (name, text) in [
            (CLIENT_HEADER, client.clone()),
            (VARIANT_HEADER, variant.clone()),
            (PLUGINS_HEADER, plugins.join(",")),
            (PROBLEM_HEADER, problems.join(",")),
            (CACHE_HEADER, self.cache.map(|it| it.to_string()).unwrap_or_default()),
        ] {
            headers.remove(name);
            if let Some(value) = HeaderValue::try_from(text).ok().filter(|it| !it.is_empty()) {
                headers.insert(name, value);
            }
        }
    }
}
