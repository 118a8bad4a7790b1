//! The flow of one render: find or build its session, then add the turn.

mod plugins;
mod session;

use std::sync::Arc;

use crate::base::diagnostic::{Code, Diagnostic, Error, Result, Severity};
use crate::base::text::counted;
use crate::engine::core_prompt::TurnValues;
use crate::engine::host::Host;
use crate::engine::merge::{Half, Hints, suffixes};
use crate::engine::plugin::Part;
use crate::engine::prompt::Prompt;
use crate::engine::request::{Mode, Request, Turn};
pub(crate) use plugins::{Observer, Resolved, plugin_failure};
pub(crate) use session::Session;

impl Host {
    /// Merges the plugins that apply into the prompt for `request`.
    ///
    /// A plugin that fails contributes nothing, and is reported in [`Prompt::diagnostics`].
    ///
    /// # Errors
    ///
    /// If the request is invalid, a required plugin fails, the host is strict and has a warning,
    /// or the machine cannot run the sandbox.
    pub fn render(&self, request: &Request) -> Result<Prompt> {
        request.turn.check()?;
        let prompt = self.add_turn(self.session(request)?, &request.turn)?;
        self.enforce(&prompt)?;
        Ok(prompt)
    }

    /// All of the prompt that does not depend on the turn. It is not given the turn, so it cannot.
    pub(crate) fn session(&self, request: &Request) -> Result<Arc<Session>> {
        let key = request.session_key();
        match self.sessions.get(&key) {
            Some(session) => {
                if let Some(observer) = &self.observer {
                    session.applied.iter().for_each(|it| observer.memo_hit(&it.loaded.plugin));
                }
                Ok(session)
            }
            None => Ok(self.sessions.insert(&key, Session::build(self, request)?)),
        }
    }

    fn add_turn(&self, session: Arc<Session>, turn: &Turn) -> Result<Prompt> {
        let mut turn_diagnostics = Vec::new();
        if turn.context.is_some() && !session.takes_context && session.mode != Mode::None {
            let message = "`turn.context` is not used: this prompt has no section for it";
            turn_diagnostics.push(Diagnostic::warning(Code::CORE_FACTS_UNUSED, message));
        }
        let mut added = Vec::new();
        if session.applied.iter().any(|applied| applied.is_turn_aware()) {
            for applied in &session.applied {
                added.push(applied.call_turn(self, turn, &mut turn_diagnostics)?);
            }
        }
        let shares = || {
            let applied = session.applied.iter().enumerate();
            applied
                .map(|(index, applied)| (&applied.share, added.get(index).and_then(Option::as_ref)))
        };

        let mut dynamic = match &session.caller {
            Some(caller) => caller.rest.clone(),
            None => {
                let mut half = Half::with_capacity(4096);
                let values = TurnValues::new(turn, &session.values, session.shows_notice(turn));
                self.core.write_dynamic(&mut half, session.mode, &session.values, &values);
                half
            }
        };
        for suffix in suffixes(shares()) {
            dynamic.push(Part::DynamicSuffix.as_str(), suffix.source(), suffix.text);
        }
        let has_hints = added.iter().flatten().any(|turn| !turn.hints().is_empty());
        let turn_hints = has_hints.then(|| Hints::of(shares()));
        Ok(Prompt { session, dynamic, turn_hints, turn_diagnostics })
    }

    /// Merge rule 7: when a diagnostic is a reason to give no prompt.
    fn enforce(&self, prompt: &Prompt) -> Result<()> {
        for name in &self.required {
            let about_it = |found: &&Diagnostic| {
                found.severity == Severity::Error && found.plugin.as_ref() == Some(name)
            };
            let reports = || prompt.plugins().iter().filter(|report| report.name() == name);
            // The first report is of the file in use. Another of its name may be broken.
            let failed = reports()
                .next()
                .is_none_or(|report| report.status() == crate::engine::prompt::Status::Failed);
            if failed || prompt.turn_diagnostics.iter().any(|found| about_it(&found)) {
                let outcome = if reports().next().is_some() { "failed" } else { "is not loaded" };
                let error = Error::new(
                    Code::REQUIRED_PLUGIN_FAILED,
                    format!("the required plugin {name} {outcome}"),
                );
                return Err(
                    error.with_causes(prompt.diagnostics().filter(about_it).cloned().collect())
                );
            }
        }
        self.enforce_strict(prompt.diagnostics())
    }

    pub(crate) fn enforce_strict<'a>(
        &self,
        diagnostics: impl Iterator<Item = &'a Diagnostic>,
    ) -> Result<()> {
        if !self.strict {
            return Ok(());
        }
        let problems: Vec<Diagnostic> =
            diagnostics.filter(|found| found.is_problem()).cloned().collect();
        if problems.is_empty() {
            return Ok(());
        }
        let message = format!("a strict run fails on its {}", counted(problems.len(), "problem"));
        Err(Error::new(Code::STRICT_FAILURE, message).with_causes(problems))
    }
}
