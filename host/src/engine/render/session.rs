//! All of a prompt that stays the same from turn to turn. It is built once, then shared.

use std::sync::OnceLock;

use super::plugins::{Applied, Roll};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::digest::sha256_hex;
use crate::base::model_id::ModelId;
use crate::engine::config::TruncationWarning;
use crate::engine::core_prompt::{Fact, PROJECT_CONTEXT, SessionValues};
use crate::engine::host::{Host, Profile};
use crate::engine::memo::Weigh;
use crate::engine::merge::{Edit, Half, Hints, Merged, Overlay, merge_caller, merge_core};
use crate::engine::prompt::PluginReport;
use crate::engine::request::{Facts, Mode, Request, Tool, Turn};
use crate::engine::sandbox::wit;
use crate::engine::workspace::{FileReport, HEARTBEAT, ProjectContext, SOUL, SkillReport};
use crate::wire::system_text::SystemText;

// Aligned so that its reference count, which every render writes, shares no cache line with it.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Session {
    pub mode: Mode,
    pub stable: Half,
    /// Of the stable half. Not every caller wants it, and it costs more than the rest of a render.
    pub fingerprint: OnceLock<String>,
    /// In merge order.
    pub applied: Vec<Applied>,
    pub plugins: Vec<PluginReport>,
    pub hints: Hints,
    pub diagnostics: Vec<Diagnostic>,
    /// `None` when the prompt is our own.
    pub caller: Option<CallerParts>,
    pub values: SessionValues,
    pub files: Vec<FileReport>,
    pub skills: Vec<SkillReport>,
    pub notice: Option<String>,
    /// Whether a section shows `turn.context`.
    pub takes_context: bool,
    notice_repeats: bool,
}

/// What is left of the caller's own prompt once its stable half is merged.
pub(crate) struct CallerParts {
    pub joint: &'static str,
    pub rest: Half,
    pub edits: Vec<Edit>,
}

impl Session {
    pub(super) fn build(host: &Host, request: &Request) -> Result<Self> {
        request.check_session()?;
        check_brief_has_place(host, request)?;
        let mut session = Self { mode: request.effective_mode(), ..Self::default() };
        session.diagnostics.extend_from_slice(&host.diagnostics);
        let profile = host.profile(request.agent_name(), &mut session.diagnostics);
        let context = wit::Context {
            provider: request.provider.trim().to_lowercase(),
            model: ModelId::with_aliases(&request.model, &host.config.aliases).to_string(),
            mode: session.mode.into(),
            agent: request.agent_name().into(),
            tools: Tool::sorted(&request.tools)?
                .into_iter()
                .map(|tool| tool.name.clone())
                .collect(),
            settings: Vec::new(),
            extra: Vec::new(),
        };
        let personality = request.personality.unwrap_or(profile.personality);
        let mut roll = Roll::call(host, &context, session.mode, personality)?;
        let shares = || roll.applied.iter().map(|applied| &applied.share);
        let mut overlay = Overlay::of(shares());
        session.hints = Hints::of(shares().map(|share| (share, None)));
        session.diagnostics.append(&mut roll.diagnostics);
        session.diagnostics.append(&mut overlay.conflicts);
        match &request.core {
            Some(prompt) => session.merge_into_caller(prompt, request, &overlay),
            None => session.merge_into_core(host, profile, request, context, &overlay)?,
        }
        (session.applied, session.plugins) = (roll.applied, roll.reports);
        Ok(session)
    }

    fn merge_into_caller(&mut self, prompt: &SystemText, request: &Request, overlay: &Overlay<'_>) {
        let Merged { stable, joint, rest, edits, diagnostics } = merge_caller(prompt, overlay);
        self.stable = stable;
        self.caller = Some(CallerParts { joint, rest, edits });
        self.diagnostics.extend(diagnostics);
        if !request.files.is_empty() || request.facts != Facts::default() {
            let message = "the request has its own `core`, so its `files` and `facts` are not used";
            self.diagnostics.push(Diagnostic::warning(Code::CORE_FACTS_UNUSED, message));
        }
    }

    fn merge_into_core(
        &mut self,
        host: &Host,
        profile: &Profile,
        request: &Request,
        context: wit::Context,
        overlay: &Overlay<'_>,
    ) -> Result<()> {
        let mode = self.mode;
        let facts = request.facts.or(&profile.facts);
        self.values = SessionValues::new(&facts, context.tools, &host.config.aliases);
        self.values.set(Fact::Agent, context.agent);
        self.values.set(Fact::Provider, context.provider);
        self.values.set(Fact::Model, context.model);
        self.takes_context =
            ["group_chat_context", "subagent_context"].iter().any(|id| host.core.has(id, mode));
        if let Some(brief) = &request.brief {
            self.values.set(Fact::Brief, brief.text());
        }

        if host.core.has("skills", mode) {
            let listing = profile.workspace.skills.list(&facts, profile.skill_budget);
            self.values.set(Fact::Skills, listing.text);
            self.skills = listing.reports;
            self.diagnostics.extend(listing.diagnostics);
        }

        let heartbeats = facts.heartbeats != Some(false);
        let has_place = |file: &str| match file {
            HEARTBEAT => heartbeats && host.core.has("heartbeat_file", mode),
            _ => host.core.has(PROJECT_CONTEXT, mode),
        };
        let mut project = ProjectContext::assemble(
            &profile.workspace,
            &request.files,
            mode,
            profile.file_budget,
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
        self.note_cuts(&project, profile.truncation_warning);

        let slots = host.core.stable_slots(mode, &self.values, &project.files);
        self.stable = merge_core(&slots[0], &slots[1..], overlay);
        self.diagnostics.extend(host.core.operator_losses(mode, &self.values, overlay));
        self.diagnostics.extend_from_slice(&profile.workspace.diagnostics);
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

    pub(super) fn shows_notice(&self, turn: &Turn) -> bool {
        self.notice_repeats || turn.notice != self.notice
    }
}

/// A sub-agent that never sees its task is of no use, so this is an error and not a warning.
fn check_brief_has_place(host: &Host, request: &Request) -> Result<()> {
    let mode = request.effective_mode();
    let reason = if request.brief.is_none() {
        return Ok(());
    } else if request.core.is_some() {
        "the request has its own `core`".into()
    } else if mode != Mode::Minimal {
        format!("the mode is `{mode}`")
    } else if !host.core.has("subagent_context", mode) {
        "host.toml drops the section `subagent_context`".into()
    } else {
        return Ok(());
    };
    Err(Error::new(Code::BRIEF_UNUSABLE, format!("`brief` would be lost, since {reason}")))
}

impl Weigh for Session {
    fn weight(&self) -> usize {
        /// A generous guess at one report, span or diagnostic, with its strings.
        const ITEM: usize = 256;
        let items =
            self.plugins.len() + self.diagnostics.len() + self.files.len() + self.skills.len();
        let shares = self.applied.iter().map(|applied| {
            let tools = applied.context.tools.iter().map(|name| name.len() + size_of::<String>());
            2 * applied.share.contribution.text_bytes() + tools.sum::<usize>() + ITEM
        });
        let rest = self.caller.as_ref().map_or(0, |caller| caller.rest.text().len());
        let text = self.stable.text().len() + rest + self.values.text_bytes();
        text + shares.sum::<usize>() + ITEM * (items + self.stable.spans().len())
    }
}
