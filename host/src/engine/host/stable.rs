//! Builds all of a prompt that stays the same from turn to turn.

use super::{Agent, Host};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::digest::sha256_hex;
use crate::engine::config::TruncationWarning;
use crate::engine::core_prompt::{Fact, PROJECT_CONTEXT, StableValues};
use crate::engine::merge::{Hints, Merged, StableOverlay, StableText, merge_caller, merge_core};
use crate::engine::prompt::{CallerEdits, StableHalf};
use crate::engine::request::{Facts, Mode, StableInputs};
use crate::engine::sandbox::wit;
use crate::engine::workspace::{HEARTBEAT, ProjectContext, SOUL};

impl StableHalf {
    pub(super) fn build(
        host: &Host,
        inputs: &StableInputs,
        core: Option<&StableText<'_>>,
    ) -> Result<Self> {
        let target = host.target(inputs)?;
        check_brief_has_place(host, inputs, core.is_some())?;
        let mut stable = Self::new(
            target.model.clone(),
            target.context.provider.clone(),
            inputs.effective_mode(),
        );
        stable.diagnostics.extend(host.config_diagnostics().cloned());
        let agent = host.agent(&target.context.agent, &mut stable.diagnostics);
        // Templates show the facts. Beside the caller's own prompt, the request's are not used.
        let facts = if core.is_some() { Facts::default() } else { inputs.facts.clone() };
        let facts = facts.or(&agent.facts);
        stable.values = StableValues::new(&facts, &host.config().aliases);
        let personality = inputs.personality.or(agent.personality);
        let applied = host.call_plugins(&mut stable, &target, personality)?;
        let contributors = || applied.iter().map(|applied| &applied.contributor);
        let mut overlay = StableOverlay::of(contributors());
        stable.hints = Hints::of(contributors().map(|contributor| (contributor, None)));
        stable.diagnostics.append(&mut overlay.conflicts);
        match core {
            Some(text) => stable.merge_into_caller(text, inputs, &overlay),
            None => {
                stable.merge_into_core(host, agent, inputs, &facts, target.context, &overlay)?
            }
        }
        stable.applied = applied;
        Ok(stable)
    }

    fn merge_into_caller(
        &mut self,
        text: &StableText<'_>,
        inputs: &StableInputs,
        overlay: &StableOverlay<'_>,
    ) {
        let Merged { stable, edits, diagnostics, was_merged } = merge_caller(text, overlay);
        self.merged = stable;
        self.caller = Some(CallerEdits { joint: text.joint, edits, was_merged });
        self.diagnostics.extend(diagnostics);
        if !inputs.files.is_empty() || inputs.facts != Facts::default() {
            let message = "the request has its own `core`, so its `files` and `facts` are not used";
            self.diagnostics.push(Diagnostic::warning(Code::CORE_FACTS_UNUSED, message));
        }
    }

    fn merge_into_core(
        &mut self,
        host: &Host,
        agent: &Agent,
        inputs: &StableInputs,
        facts: &Facts,
        context: wit::Context,
        overlay: &StableOverlay<'_>,
    ) -> Result<()> {
        let mode = self.mode;
        self.diagnostics.extend(host.config().imported.core_warning(&context.agent));
        self.values.set_context(context);
        // The plugins' context has `minimal` for mode `none`, and our own prompt needs the real mode.
        self.values.set(Fact::Mode, mode.as_str());
        self.takes_context = ["group_chat_context", "subagent_context"]
            .iter()
            .any(|id| host.shared.core.has(id, mode));
        if let Some(brief) = &inputs.brief {
            self.values.set(Fact::Brief, brief.text());
        }

        if host.shared.core.has("skills", mode) {
            let listing = agent.workspace.skills.list(facts, agent.skill_budget);
            self.values.set(Fact::Skills, listing.text);
            self.skills = listing.reports;
            self.diagnostics.extend(listing.diagnostics);
        }

        let heartbeats = facts.heartbeats != Some(false);
        let has_place = |file: &str| match file {
            HEARTBEAT => heartbeats && host.shared.core.has("heartbeat_file", mode),
            _ => host.shared.core.has(PROJECT_CONTEXT, mode),
        };
        let mut project = ProjectContext::assemble(
            &agent.workspace,
            &inputs.files,
            mode,
            agent.file_budget,
            has_place,
        )?;
        let names: Vec<&str> = project.files.iter().map(|file| file.name.as_str()).collect();
        self.values.set(Fact::Files, names.join(", "));
        self.values.set(Fact::Soul, if names.contains(&SOUL) { SOUL } else { "" });
        self.values.set(Fact::HeartbeatFile, project.heartbeat.take().unwrap_or_default());
        let is_described = [Fact::HeartbeatFile, Fact::HeartbeatPrompt]
            .iter()
            .any(|fact| self.values.get(*fact, None).is_some());
        if facts.heartbeats.unwrap_or(is_described) {
            self.values.set(Fact::Heartbeats, "yes");
        }
        self.note_cuts(&project, agent.truncation_warning);

        let slots = host.shared.core.stable_slots(mode, &self.values, &project.files);
        self.merged = merge_core(&slots[0], &slots[1..], overlay);
        self.diagnostics.extend(self.merged.make_markers_inert());
        self.diagnostics.extend(host.shared.core.operator_losses(mode, &self.values, overlay));
        self.diagnostics.extend_from_slice(&agent.workspace.diagnostics);
        self.diagnostics.append(&mut project.diagnostics);
        self.files = project.reports;
        Ok(())
    }

    fn note_cuts(&mut self, project: &ProjectContext<'_>, warning: TruncationWarning) {
        let cuts = project.cuts().map(|cut| {
            format!("{} ({} of {} characters)", cut.name, cut.injected_chars, cut.raw_chars)
        });
        let cuts = cuts.collect::<Vec<_>>().join(", ");
        if !cuts.is_empty() && warning != TruncationWarning::Off {
            self.notice = Some(sha256_hex(&cuts)[..16].into());
            self.notice_repeats = warning == TruncationWarning::Always;
            self.values.set(Fact::CutFiles, cuts);
        }
    }
}

/// A sub-agent that never sees its task is of no use, so a brief with no place is an error.
fn check_brief_has_place(host: &Host, inputs: &StableInputs, has_core: bool) -> Result<()> {
    let mode = inputs.effective_mode();
    let reason = if inputs.brief.is_none() {
        return Ok(());
    } else if has_core {
        "the request has its own `core`".into()
    } else if mode != Mode::Minimal {
        format!("the mode is `{mode}`")
    } else if !host.shared.core.has("subagent_context", mode) {
        "host.toml drops the section `subagent_context`".into()
    } else {
        return Ok(());
    };
    Err(Error::new(Code::BRIEF_UNUSABLE, format!("`brief` would be lost, since {reason}")))
}
