//! Our own prompt: which sections there are, in which zone and modes, and their wording.

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::files::ReadLog;
use crate::base::suggest::did_you_mean;
use crate::base::text::normalize;
use crate::engine::config::{CONFIG_BYTES, SectionsConfig};
use crate::engine::merge::{Half, Slot, Source, StableOverlay, with_heading};
use crate::engine::plugin::Part;
use crate::engine::request::Mode;
pub(crate) use crate::engine::template::{Fact, StableValues, TurnValues};
use crate::engine::template::{Query, Template};
use crate::engine::workspace::{InjectedFile, hidden_text_warning};

const BOTH: &[Mode] = &[Mode::Full, Mode::Minimal];
const FULL: &[Mode] = &[Mode::Full];
const MINIMAL: &[Mode] = &[Mode::Minimal];
const ALWAYS: &[Mode] = &[Mode::Full, Mode::Minimal, Mode::None];

const OPERATOR: &str = "operator";
pub(crate) const PROJECT_CONTEXT: &str = "project_context";

macro_rules! sections {
    ($($id:literal in $modes:ident),+ $(,)?) => {
        &[$(($id, $modes, include_str!(concat!("../../../prompt/", $id, ".md")))),+]
    };
}

type Table = &'static [(&'static str, &'static [Mode], &'static str)];

const STABLE: Table = sections![
    "identity" in ALWAYS,
    "tooling" in BOTH,
    "interaction_style" in BOTH,
    "tool_call_style" in BOTH,
    "execution_bias" in FULL,
    "safety" in BOTH,
    "skills" in FULL,
    "memory_recall" in FULL,
    "self_update" in FULL,
    "model_aliases" in FULL,
    "workspace" in BOTH,
    "documentation" in FULL,
    "sandbox" in BOTH,
    "user_identity" in FULL,
    "date_time" in BOTH,
    "workspace_files" in BOTH,
    "project_context" in BOTH,
];

const DYNAMIC: Table = sections![
    "heartbeat_file" in FULL,
    "truncation_notice" in BOTH,
    "reply_tags" in FULL,
    "messaging" in FULL,
    "voice" in FULL,
    "silent_replies" in FULL,
    "group_chat_context" in FULL,
    "subagent_context" in MINIMAL,
    "reactions" in BOTH,
    "heartbeats" in FULL,
    "runtime" in BOTH,
    "reasoning" in BOTH,
];

struct Section {
    id: &'static str,
    /// Empty if the operator dropped the section.
    modes: &'static [Mode],
    source: &'static str,
    template: Template,
    /// About the operator's file.
    warning: Option<Diagnostic>,
}

pub(crate) struct CorePrompt {
    stable: Vec<Section>,
    dynamic: Vec<Section>,
}

impl CorePrompt {
    pub fn load(config: &SectionsConfig, log: &ReadLog) -> Result<Self> {
        let ids = || STABLE.iter().chain(DYNAMIC).map(|(id, ..)| *id);
        let mut named = config.replace.keys().chain(&config.drop);
        if let Some(id) = named.find(|id| ids().all(|known| known != *id)) {
            let message = format!(
                "host.toml: `sections`: there is no section `{id}`; {}",
                did_you_mean(id, ids())
            );
            return Err(Error::new(Code::INVALID_CONFIG, message));
        }
        let load = |table: Table, is_stable: bool| -> Result<Vec<Section>> {
            table
                .iter()
                .map(|&(id, modes, wording)| {
                    Section::load(id, modes, wording, is_stable, config, log)
                })
                .collect()
        };
        Ok(Self { stable: load(STABLE, true)?, dynamic: load(DYNAMIC, false)? })
    }

    pub fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        self.stable.iter().chain(&self.dynamic).filter_map(|section| section.warning.as_ref())
    }

    /// Whether a prompt in this mode has a place for the section.
    pub fn has(&self, id: &str, mode: Mode) -> bool {
        let mut sections = self.stable.iter().chain(&self.dynamic);
        sections.any(|section| section.id == id && section.modes.contains(&mode))
    }

    /// The identity text, then every other stable section.
    pub fn stable_slots(
        &self,
        mode: Mode,
        values: &StableValues,
        files: &[InjectedFile<'_>],
    ) -> Vec<Slot<'static>> {
        let mut slots = Vec::with_capacity(self.stable.len() + files.len());
        for section in &self.stable {
            let mut text = String::new();
            if section.modes.contains(&mode) {
                section.template.write(&mut text, values, None);
            }
            slots.push(Slot { id: section.id, source: section.source.into(), text: text.into() });
        }
        slots.extend(files.iter().map(|file| Slot {
            id: PROJECT_CONTEXT,
            source: file_source(&file.name),
            text: ["## ", &file.name, "\n\n", &file.text].concat().into(),
        }));
        slots
    }

    /// Whatever of the operator's own wording does not reach this prompt.
    pub fn operator_losses(
        &self,
        mode: Mode,
        values: &StableValues,
        overlay: &StableOverlay<'_>,
    ) -> Vec<Diagnostic> {
        let mut losses = Vec::new();
        let sections = self.stable.iter().chain(&self.dynamic);
        for Section { id, template, .. } in
            sections.filter(|s| s.source == OPERATOR && s.modes.contains(&mode))
        {
            if let Some(winner) = Part::section(id).ok().and_then(|part| overlay.section(part)) {
                let message = format!(
                    "{} replaced `{id}`, your wording from `sections.replace`",
                    winner.plugin
                );
                losses.push(
                    Diagnostic::warning(Code::SECTION_REPLACED, message).about(winner.plugin),
                );
                continue;
            }
            losses.extend(template.unanswered(values).map(|name| {
                let message = format!(
                    "a line of your `{id}` is left out, since `{{{{{name}}}}}` has no value"
                );
                Diagnostic::warning(Code::LINE_LEFT_OUT, message)
            }));
        }
        losses
    }

    pub fn write_dynamic(
        &self,
        half: &mut Half,
        mode: Mode,
        values: &StableValues,
        turn: &TurnValues<'_>,
    ) {
        for section in self.dynamic.iter().filter(|section| section.modes.contains(&mode)) {
            half.push_with(section.id, section.source.into(), |text| {
                section.template.write(text, values, Some(turn))
            });
        }
    }
}

fn file_source(name: &str) -> Source {
    ["file:", name].concat().into()
}

impl Section {
    fn load(
        id: &'static str,
        modes: &'static [Mode],
        wording: &str,
        is_stable: bool,
        config: &SectionsConfig,
        log: &ReadLog,
    ) -> Result<Self> {
        let modes = if config.drop.iter().any(|dropped| dropped == id) { &[] } else { modes };
        // Our heading, without the condition that brings the section in.
        let heading = wording.split(['\n', '{']).next().filter(|line| line.starts_with('#'));
        let ours = Template::parse(wording, heading.is_some())?;
        let Some(file) = config.replace.get(id) else {
            let source = match id {
                "skills" => "skills",
                "heartbeat_file" => "file:HEARTBEAT.md",
                _ => "core",
            };
            return Ok(Self { id, modes, source, template: ours, warning: None });
        };
        let text = log.read_text(&file.path, CONFIG_BYTES)?;
        let warning = hidden_text_warning(&file.path.to_string_lossy(), &text);
        let text = normalize(&text);
        let text = heading.map_or(text.as_str().into(), |heading| with_heading(heading, &text));
        let template = Template::parse(&text, heading.is_some()).and_then(|theirs| {
            check_replacement(&ours, &theirs, is_stable)?;
            Ok(theirs)
        });
        let template = template.map_err(|error| error.at(file.path.display()))?;
        Ok(Self { id, modes, source: OPERATOR, template, warning })
    }
}

fn check_replacement(ours: &Template, theirs: &Template, is_stable: bool) -> Result<()> {
    let problem = if theirs.is_empty() {
        "it has no text; to leave a section out, list it in `drop`".into()
    } else if theirs.queries().any(|query| matches!(query, Query::Setting(..))) {
        "only a plugin has settings".into()
    } else if let Some(fact) = theirs.facts().find(|fact| is_stable && fact.is_dynamic()) {
        format!("`{{{{{fact}}}}}` can change between turns, so a stable section cannot use it")
    } else if let Some(fact) =
        ours.facts().find(|fact| fact.is_content() && !theirs.always_shows(*fact))
    {
        format!(
            "this section must hold `{{{{{fact}}}}}` on a line with no other placeholder, or that text would be lost"
        )
    } else {
        return Ok(());
    };
    Err(Error::new(Code::INVALID_CONFIG, problem)
        .with_hint("docs/prompt.md lists each section's placeholders"))
}
