//! The values of the placeholders: those of the stable half, and those of one turn.

use std::collections::BTreeMap;

use crate::base::keyword::keywords;
use crate::base::text::normalize;
use crate::engine::request::{Facts, Turn};
use crate::engine::sandbox::wit;

keywords! {
    /// A placeholder in a section's wording.
    pub(crate) enum Fact {
        Agent = "agent",
        Model = "model",
        Provider = "provider",
        Mode = "mode",
        Client = "client",
        Tools = "tools",
        Skills = "skills",
        Aliases = "aliases",
        Workspace = "workspace",
        Docs = "docs",
        Sandbox = "sandbox",
        Owners = "owners",
        TimeZone = "time-zone",
        TimeFormat = "time-format",
        Os = "os",
        Shell = "shell",
        Files = "files",
        Soul = "soul",
        ReplyTags = "reply-tags",
        Voice = "voice",
        SilentReply = "silent-reply",
        Reactions = "reactions",
        Heartbeats = "heartbeats",
        HeartbeatPrompt = "heartbeat-prompt",
        Reasoning = "reasoning",
        // From here on, only for sections below the boundary.
        HeartbeatFile = "heartbeat-file",
        Brief = "brief",
        CutFiles = "cut-files",
        Channel = "channel",
        Capabilities = "capabilities",
        Date = "date",
        Phase = "phase",
        Context = "context",
        Runtime = "runtime",
    }
}

impl Fact {
    pub fn is_dynamic(self) -> bool {
        self >= Self::HeartbeatFile
    }

    /// Whether it comes from the workspace's files or the conversation, which no plugin is shown.
    pub fn is_kept_from_plugins(self) -> bool {
        let of_files = matches!(self, Self::Files | Self::Soul | Self::Heartbeats | Self::CutFiles);
        of_files || self.is_content() && self != Self::Voice
    }

    /// Whether it carries someone's instructions, which a new wording must not lose.
    pub fn is_content(self) -> bool {
        matches!(
            self,
            Self::Skills | Self::HeartbeatFile | Self::Brief | Self::Context | Self::Voice
        )
    }
}

pub(crate) struct StableValues {
    facts: [Option<String>; Fact::Runtime as usize + 1],
    /// Sorted.
    tools: Vec<String>,
    /// A plugin's own.
    pub settings: BTreeMap<String, String>,
}

impl Default for StableValues {
    fn default() -> Self {
        Self { facts: std::array::from_fn(|_| None), tools: Vec::new(), settings: BTreeMap::new() }
    }
}

impl StableValues {
    pub fn new(facts: &Facts, aliases: &BTreeMap<String, String>) -> Self {
        let mut values = Self::default();
        let given = [
            (Fact::Workspace, facts.workspace_path.as_deref()),
            (Fact::Docs, facts.docs.as_deref()),
            (Fact::Sandbox, facts.sandbox.map(|access| access.as_str())),
            (Fact::TimeZone, facts.time_zone.as_deref()),
            (Fact::TimeFormat, facts.time_format.map(|format| format.as_str())),
            (Fact::Os, facts.os.as_deref()),
            (Fact::Shell, facts.shell.as_deref()),
            (Fact::ReplyTags, facts.reply_tags.and_then(|on| on.then_some("yes"))),
            (Fact::Voice, facts.voice.as_deref()),
            (Fact::SilentReply, facts.silent_reply.as_deref()),
            (Fact::Reactions, facts.reactions.map(|level| level.as_str())),
            (Fact::HeartbeatPrompt, facts.heartbeat_prompt.as_deref()),
            (Fact::Reasoning, facts.reasoning.map(|level| level.as_str())),
        ];
        for (fact, value) in given {
            values.set(fact, normalize(value.unwrap_or_default()));
        }
        let mut owners: Vec<&str> =
            facts.owners.iter().flatten().map(|owner| owner.trim()).collect();
        owners.sort_unstable();
        owners.dedup();
        values.set(Fact::Owners, owners.join(", "));
        let aliases = aliases.iter().map(|(alias, model)| format!("- {alias}: {model}"));
        values.set(Fact::Aliases, aliases.collect::<Vec<_>>().join("\n"));
        values
    }

    /// An empty value counts as none.
    pub fn set(&mut self, fact: Fact, value: impl Into<String>) {
        self.facts[fact as usize] = Some(value.into()).filter(|value| !value.is_empty());
    }

    /// Takes what a plugin is told of the run, but for its settings.
    pub fn set_context(&mut self, context: wit::Context) {
        for wit::Entry { key, value } in context.extra {
            if let Ok(fact) = Fact::from_word(&key) {
                self.set(fact, value);
            }
        }
        let is_full = context.mode == wit::PromptMode::Full;
        self.set(Fact::Mode, if is_full { "full" } else { "minimal" });
        self.set(Fact::Agent, context.agent);
        self.set(Fact::Provider, context.provider);
        self.set(Fact::Model, context.model);
        self.set(Fact::Tools, if context.tools.is_empty() { "" } else { "yes" });
        self.tools = context.tools;
    }

    pub fn get<'a>(&'a self, fact: Fact, turn: Option<&'a TurnValues<'_>>) -> Option<&'a str> {
        let value = match fact {
            Fact::Channel => turn?.channel,
            Fact::Capabilities => Some(turn?.capabilities.as_str()),
            Fact::Date => turn?.date,
            Fact::Phase => turn?.phase,
            Fact::Context => Some(turn?.context.as_str()),
            Fact::Runtime => Some(turn?.runtime.as_str()),
            Fact::CutFiles if !turn?.shows_notice => None,
            _ => self.facts[fact as usize].as_deref(),
        };
        value.filter(|value| !value.is_empty())
    }

    /// The tool of this name, as the caller spells it.
    pub(super) fn tool(&self, name: &str) -> Option<&str> {
        self.tools.iter().find(|tool| tool.eq_ignore_ascii_case(name)).map(String::as_str)
    }

    pub fn text_bytes(&self) -> usize {
        self.facts.iter().flatten().chain(&self.tools).map(String::len).sum()
    }
}

pub(crate) struct TurnValues<'a> {
    channel: Option<&'a str>,
    date: Option<&'a str>,
    phase: Option<&'a str>,
    capabilities: String,
    context: String,
    runtime: String,
    shows_notice: bool,
}

impl<'a> TurnValues<'a> {
    pub fn new(turn: &'a Turn, stable: &StableValues, shows_notice: bool) -> Self {
        let mut values = Self {
            channel: turn.channel(),
            date: turn.date.as_deref(),
            phase: turn.phase.map(|phase| phase.as_str()),
            capabilities: turn.capabilities().join(","),
            context: normalize(turn.context.as_deref().unwrap_or_default()),
            runtime: String::new(),
            shows_notice,
        };
        let mut runtime = String::with_capacity(160);
        for fact in [
            Fact::Agent,
            Fact::Provider,
            Fact::Model,
            Fact::Os,
            Fact::Shell,
            Fact::Channel,
            Fact::Capabilities,
        ] {
            if let Some(value) = stable.get(fact, Some(&values)) {
                let separator = if runtime.is_empty() { "" } else { " | " };
                runtime.extend([separator, fact.as_str(), "=", value]);
            }
        }
        values.runtime = runtime;
        values
    }

    pub(super) fn has_capability(&self, name: &str) -> bool {
        self.capabilities.split(',').any(|capability| capability == name)
    }
}
