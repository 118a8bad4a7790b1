//! Calls that would take a model past a required plugin.

use super::call::Call;
use super::splice::Found;
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::wire::api::Purpose;

/// Far more than a router takes. Each one is matched against the plugins.
const MAX_OTHER_MODELS: usize = 64;

impl Found<'_> {
    /// Whether the text of a plugin that applies to `call` gets to the model. A continued thread
    /// takes no system text, so it has only the plugins that it had before.
    fn delivers(&self, call: &Call<'_>, plugin: &str) -> bool {
        let is_inherited = || self.plugins.iter().any(|name| name == plugin);
        call.why_closed().is_none() && (!call.body.fields.inherits_prompt() || is_inherited())
    }

    /// The names of the plugins of `prompt` that get to the model.
    pub fn delivered(&self, call: &Call<'_>, prompt: &Prompt) -> Vec<String> {
        let applied = prompt.applied_plugins().map(|plugin| plugin.name());
        applied.filter(|name| self.delivers(call, name)).map(String::from).collect()
    }
}

impl Host {
    /// Fails if a body that cannot be read, for this `cause`, must not go on as it is.
    pub(crate) fn allow_unread(&self, cause: &Error) -> Result<()> {
        let Some(reason) = self.why_overlay_is_needed() else { return Ok(()) };
        let message = format!("the overlay cannot be added to the body, and {reason}: {cause}");
        Err(Error::new(cause.code(), message))
    }

    /// The same for a call to a `path` that we cannot edit. With no model to match, any required
    /// plugin may be for it.
    pub(crate) fn allow_unedited(&self, path: &str) -> Result<()> {
        let Some(plugin) = self.required_plugins().first() else { return Ok(()) };
        let message = format!("a call to {path} cannot take an overlay, and {plugin} is required");
        Err(Error::new(Code::UNEDITED_CALL, message))
    }

    pub(super) fn applied_required(&self, prompt: &Prompt) -> impl Iterator<Item = &String> {
        let required = self.required_plugins().iter();
        required.filter(|name| prompt.applied_plugins().any(|it| it.name() == *name))
    }

    /// Fails unless the call has each required plugin of every model that may answer it.
    pub(super) fn expect_required(
        &self,
        call: &Call<'_>,
        found: &Found<'_>,
        prompt: &Prompt,
    ) -> Result<()> {
        if self.required_plugins().is_empty()
            || call.why_closed().is_some() && call.purpose != Purpose::Turn
        {
            return Ok(());
        }
        let skipped = |message: String| Error::new(Code::REQUIRED_PLUGIN_SKIPPED, message);
        let is_applied = |name: &str| prompt.applied_plugins().any(|it| it.name() == name);
        if let Some(name) = self.applied_required(prompt).find(|it| !found.delivers(call, it)) {
            if let Some(why) = call.why_closed() {
                let message = format!("{name} is required, and the request cannot take it: {why}");
                return Err(
                    skipped(message).with_hint("send the system text and the tools in the request")
                );
            }
            let message = format!("{name} is required, and the thread is not known to have it");
            return Err(skipped(message).with_hint("create a new thread through the gateway"));
        }
        for (index, model) in call.other_models().enumerate() {
            if index == MAX_OTHER_MODELS {
                return Err(skipped(format!("it names more than {MAX_OTHER_MODELS} other models")));
            }
            let required = self.required_for(&call.request, &model)?;
            if let Some(name) = required.iter().find(|name| !is_applied(name)) {
                let [other, own] = [&*model, call.model()].map(|it| printable(it, 100));
                return Err(skipped(format!(
                    "{name} is required for {other}, which may answer this request, and does not apply to its model {own}"
                )));
            }
        }
        Ok(())
    }
}
