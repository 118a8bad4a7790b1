//! The core: from a provider's request body to the body to send.
//!
//! It is synchronous, and knows nothing of HTTP or of metrics. A caller that keeps conversations
//! looks one up between reading a request and applying to it:
//!
//! ```text
//! let call = Call::read(host, &document, &options)?;      // one index of the body
//! let found = store.find(call.keys(scope)).await;         // the caller's only I/O
//! let spliced = host.apply_call(&call, &found)?;          // render, lay out the text, splice once
//! ```

mod call;
pub(crate) mod cases;
mod clock;
mod compose;
pub(crate) mod headers;
pub(crate) mod history;
pub(crate) mod key;
mod layout;
mod options;
mod render;
mod required;
mod splice;
#[cfg(any(test, fuzzing))]
pub(crate) mod tests;

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::text::byte_size;
use crate::engine::host::Host;
use crate::wire::api::Api;
use crate::wire::api::recognise::expect_api;
use crate::wire::document::Document;
pub(crate) use call::{Call, today};
pub(crate) use layout::{Appended, CacheOutcome, Earlier, Layout, RebaseReason};
pub use options::ApplyOptions;
pub(crate) use options::VARIANT_HEADER;
pub use render::Output;
pub(crate) use splice::{Binding, Found, Spliced};

/// A request with the overlay in it, as [`Host::apply`] gives it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Applied {
    /// The body to send. With no plugin to apply, it is the given one byte for byte.
    pub body: String,
    /// Headers that the body needs, each to be set in the place of any of its name.
    pub headers: Vec<(String, String)>,
    /// The plugins that applied, as `name@version`.
    pub plugins: Vec<String>,
    /// The caller's fields that request rules changed, then the repairs that changed its history.
    pub changed: Vec<String>,
    /// The name of the client profile that was used. Empty for a request that only loads a model.
    pub client: String,
    /// What the operator should know.
    pub diagnostics: Vec<Diagnostic>,
}

impl Host {
    /// Adds the overlay to a finished request for a provider, and gives what the gateway would send.
    /// Every byte that the overlay does not change stays as it came.
    ///
    /// ```no_run
    /// # use prompt_host::{Api, ApplyOptions, Host};
    /// # fn main() -> prompt_host::Result<()> {
    /// let host = Host::builder().build()?;
    /// let body = r#"{"model": "gpt-5.4", "messages": [{"role": "user", "content": "Hello"}]}"#;
    /// let applied = host.apply(body, &ApplyOptions::new(Api::OpenAiChat).provider("openai"))?;
    /// println!("{}", applied.body);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// With the code `invalid-body` if `body` is not JSON, is of another API or names no model, and
    /// `request-too-large` if it is over `limits.request-bytes`. Otherwise as [`Self::render`].
    pub fn apply(&self, body: impl AsRef<[u8]>, options: &ApplyOptions) -> Result<Applied> {
        self.check_size(body.as_ref())?;
        let document = Document::from_bytes(body.as_ref())?;
        Applied::of(&document, options.api, || {
            let call = Call::read(self, &document, options)?;
            Ok(Applied::new(&call, options, &mut self.apply_call(&call, &Found::default())?))
        })
    }

    pub(crate) fn check_size(&self, body: &[u8]) -> Result<()> {
        let limit = self.limits().request_bytes;
        if body.len() > limit {
            let message = format!("the body is larger than the limit of {}", byte_size(limit));
            return Err(Error::new(Code::REQUEST_TOO_LARGE, message));
        }
        Ok(())
    }
}

impl Applied {
    /// What `edit` makes of a body of `api`, unless that only loads a model.
    pub(crate) fn of<E: From<Error>>(
        document: &Document<'_>,
        api: Api,
        edit: impl FnOnce() -> Result<Self, E>,
    ) -> Result<Self, E> {
        expect_api(api, document.root())?;
        let only_loads = api.dialect().only_loads(document.text().as_bytes());
        let mut applied = if only_loads { Self::default() } else { edit()? };
        if applied.body.is_empty() {
            applied.body = document.text().into();
        }
        Ok(applied)
    }

    /// It takes the spliced body, and has an empty one if there is none.
    pub(crate) fn new(call: &Call<'_>, options: &ApplyOptions, spliced: &mut Spliced) -> Self {
        Self {
            body: spliced.body.take().unwrap_or_default(),
            headers: Vec::from_iter(spliced.header.map(|item| options.header_with(item))),
            plugins: spliced.plugins(),
            changed: spliced.changed.clone(),
            client: call.client.name.clone(),
            diagnostics: spliced.diagnostics.clone(),
        }
    }
}
