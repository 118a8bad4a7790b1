//! The facts that bring the core prompt's sections in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check_name;
use crate::base::diagnostic::Result;
use crate::base::keyword::keywords;
use crate::base::layered::layered;

keywords! {
    /// How times of day are written.
    pub enum TimeFormat {
        /// As the user writes them.
        Auto = "auto",
        /// 3:30 pm.
        Hours12 = "12",
        /// 15:30.
        Hours24 = "24",
    }
}

keywords! {
    /// What the agent's own sandbox lets it do with the workspace.
    pub enum SandboxAccess {
        /// The workspace is not there.
        None = "none",
        /// It can read, but not write.
        ReadOnly = "read-only",
        /// It can read and write.
        ReadWrite = "read-write",
    }
}

keywords! {
    /// How freely the agent reacts to messages with emoji.
    pub enum Reactions {
        /// Seldom.
        Minimal = "minimal",
        /// Whenever it is natural.
        Extensive = "extensive",
    }
}

keywords! {
    /// What becomes of the model's reasoning.
    pub enum Reasoning {
        /// The user does not see it.
        Hidden = "hidden",
        /// The user sees it.
        Shown = "shown",
        /// The model marks it with `<think>`, and the reply with `<final>`.
        Tagged = "tagged",
    }
}

layered! {
    /// Facts about the agent's run. A core section appears only when its facts are given.
    #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
    #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
    #[non_exhaustive]
    pub struct Facts {
        /// The workspace's path as the agent sees it, if not as the host was given it.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub workspace_path: Option<String>,
        /// A path or URL of the agent's own documentation.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub docs: Option<String>,
        /// That the agent runs in a sandbox, and its access to the workspace from there.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub sandbox: Option<SandboxAccess>,
        /// Ids of the senders who own the agent.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub owners: Option<Vec<String>>,
        /// The user's time zone, such as `Europe/Berlin`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub time_zone: Option<String>,
        /// How the user wants times written.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub time_format: Option<TimeFormat>,
        /// The agent's operating system, such as `linux`. Skills for another are left out.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub os: Option<String>,
        /// The agent's shell.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub shell: Option<String>,
        /// Every program that the agent can run. Skills that need another are left out.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub programs: Option<Vec<String>>,
        /// The name of every variable that is set for the agent. Skills that need another are left out.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub variables: Option<Vec<String>>,
        /// Whether the caller understands reply tags.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reply_tags: Option<bool>,
        /// Guidance for replies that are spoken aloud.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub voice: Option<String>,
        /// The reply that the caller takes as "say nothing", such as `NO_REPLY`.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub silent_reply: Option<String>,
        /// How freely to react with emoji.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reactions: Option<Reactions>,
        /// `false` leaves out both Heartbeats and HEARTBEAT.md.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub heartbeats: Option<bool>,
        /// The message that the caller sends as a heartbeat.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub heartbeat_prompt: Option<String>,
        /// What becomes of the model's reasoning.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub reasoning: Option<Reasoning>,
    }
}

impl Facts {
    pub(crate) fn check(&self) -> Result<()> {
        let names = [
            ("facts.workspace-path", self.workspace_path.as_slice()),
            ("facts.docs", self.docs.as_slice()),
            ("facts.owners", self.owners.as_deref().unwrap_or_default()),
            ("facts.time-zone", self.time_zone.as_slice()),
            ("facts.os", self.os.as_slice()),
            ("facts.shell", self.shell.as_slice()),
            ("facts.silent-reply", self.silent_reply.as_slice()),
        ];
        for (field, values) in names {
            values.iter().try_for_each(|value| check_name(field, value))?;
        }
        Ok(())
    }
}
