//! A prompt in a provider's request: a whole new body, or the changes to a client's own.

use std::borrow::Cow;

use serde_json::json;
use serde_json::value::RawValue;

use super::tools;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::digest::sha256_hex;
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::engine::request::Request;
use crate::wire::api::Api;
use crate::wire::body::latest_user_text;
use crate::wire::compose::{self, Parts};
use crate::wire::document::Document;
use crate::wire::hint::GivenHint;
use crate::wire::models::ModelFacts;

impl Host {
    /// What `model` caches and takes, by the operator's tables, then ours, then those of the
    /// plugins in `prompt` that hold on `api`.
    pub(crate) fn model_facts(&self, model: &str, prompt: &Prompt, api: Option<Api>) -> ModelFacts {
        let known = ModelFacts::of(model, &self.config().aliases, &self.config().models);
        let declared = prompt.stable.applied.iter().filter_map(|it| it.active.model_facts());
        declared.fold(known, |all, own| all.or_declared(own, api))
    }

    pub(super) fn compose(
        &self,
        request: &Request,
        prompt: &Prompt,
        api: Api,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<String> {
        let latest = request.turn.message.as_ref().map(|text| json!(text).to_string());
        let agent = self.agent_name(request.stable.agent.as_deref());
        let run = format!("{agent}\n{}", request.stable.effective_mode());
        let tools = &request.wire.tools;
        let schemas = tools.iter().map(|tool| tools::checked_schema(tool, diagnostics));
        let schemas: Vec<Cow<'_, str>> = schemas.collect::<Result<_>>()?;
        let parts = Parts {
            api,
            model: &request.stable.model,
            facts: &self.model_facts(&request.stable.model, prompt, Some(api)),
            stable: prompt.stable(),
            dynamic: prompt.dynamic(),
            hints: prompt.given_hints(),
            tools: tools
                .iter()
                .zip(&schemas)
                .map(|(tool, schema)| tools::definition(tool, schema))
                .collect(),
            messages: request.wire.messages.as_deref().map(RawValue::get).or(latest.as_deref()),
            params: request.wire.params.as_deref().map(RawValue::get),
            placement: request.wire.placement.unwrap_or_default(),
            cache_key: request.wire.cache_key.as_deref(),
            default_cache_key: format!("prompt-host-{}", &sha256_hex(run)[..32]),
        };
        compose::compose(parts, diagnostics)
    }
}

impl Prompt {
    /// What this changes in the body whose system text it was rendered from.
    pub(crate) fn overlay(&self) -> Option<crate::wire::body::overlay::Overlay<'_>> {
        let caller = self.stable.caller.as_ref()?;
        let shift = self.layout.fixed_bytes;
        let edits = caller.edits.iter().filter(|_| !self.layout.is_all_fixed);
        Some(crate::wire::body::overlay::Overlay {
            edits: edits
                .map(|it| (it.range.start + shift..it.range.end + shift, &*it.text))
                .collect(),
            own_block: if self.layout.is_all_fixed { self.stable.merged.text() } else { "" },
            stable_end: self.layout.stable_end,
            dynamic: self.dynamic(),
            suffixes: &self.dynamic()[self.layout.dynamic_bytes..],
            hints: self.given_hints(),
        })
    }

    fn given_hints(&self) -> Vec<GivenHint<'_>> {
        self.hints_by_plugin()
            .map(|(plugin, key, value)| GivenHint { plugin, key, value })
            .collect()
    }
}

/// What the user last wrote in the request's `messages`. `None` too if those are invalid, which
/// composing reports.
pub(super) fn latest_message(request: &Request) -> Option<String> {
    let messages = Document::parse(request.wire.messages.as_ref()?.get()).ok()?;
    latest_user_text(messages.root()).map(Cow::into_owned)
}
