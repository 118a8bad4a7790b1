//! What the client of a request changes in its render.

use std::sync::LazyLock;

use super::Host;
use crate::base::diagnostic::Result;
use crate::engine::config::clients::{ClientProfile, Merge};
use crate::engine::merge::CallerPrompt;
use crate::engine::request::{Request, StableInputs};
use crate::wire::system_text::SystemText;

static NO_TEXT: LazyLock<SystemText> = LazyLock::new(SystemText::default);

/// Whom a render is for.
#[derive(Clone, Copy)]
pub(super) struct Audience<'a> {
    /// `None` if the request names no client.
    pub client: Option<&'a ClientProfile>,
    is_side_call: bool,
}

impl Host {
    /// The profile of the client that sends these, or else `other`.
    pub(crate) fn client_for(&self, user_agent: &str, system_text: &str) -> &ClientProfile {
        self.shared.clients.recognise(user_agent, system_text)
    }

    pub(super) fn audience(&self, inputs: &StableInputs) -> Result<Audience<'_>> {
        let client = inputs.client.as_deref().map(|name| self.shared.clients.named(name));
        Ok(Audience { client: client.transpose()?, is_side_call: inputs.is_side_call })
    }

    /// The part of a client's system text that decides the stable half.
    pub(crate) fn stable_text<'a>(
        &self,
        client: &ClientProfile,
        system: &'a SystemText,
    ) -> std::borrow::Cow<'a, str> {
        let fixed = self.shared.clients.fixed_blocks(Some(client), system.as_str());
        CallerPrompt::cut(system, client.merge, &fixed).stable.text
    }

    /// How many bytes at the start of a client's system text pass untouched.
    pub(crate) fn fixed_length(&self, client: &ClientProfile, system: &SystemText) -> usize {
        let fixed = self.shared.clients.fixed_blocks(Some(client), system.as_str());
        CallerPrompt::cut(system, client.merge, &fixed).fixed.len()
    }

    /// `None` if the overlay goes into our own prompt.
    pub(super) fn caller_prompt<'r>(
        &self,
        request: &'r Request,
    ) -> Result<Option<CallerPrompt<'r>>> {
        let client = self.audience(&request.stable)?.client;
        let merge = client.map(|it| it.merge).unwrap_or_default();
        // Such a client never gets our own prompt, so without its text only the overlay is shown.
        let stand_in = (merge == Merge::Add && request.stable.brief.is_none()).then(|| &*NO_TEXT);
        Ok(request.core.as_ref().or(stand_in).map(|system| {
            let fixed = self.shared.clients.fixed_blocks(client, system.as_str());
            CallerPrompt::cut(system, merge, &fixed)
        }))
    }

    /// Why `audience` does not get `plugin`. A required plugin is kept from nobody.
    pub(super) fn kept_from(&self, audience: Audience<'_>, plugin: &str) -> Option<String> {
        if self.required_plugins().iter().any(|name| name == plugin) {
            return None;
        }
        if audience.is_side_call {
            return Some("a side call gets only required plugins".into());
        }
        let client = audience.client.filter(|it| it.disable.iter().any(|name| name == plugin))?;
        Some(format!("the profile of the client `{}` disables it", client.name))
    }
}
