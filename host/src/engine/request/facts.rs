//! The facts that bring the core prompt's sections in.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::check_name;
use crate::base::diagnostic::Result;
use crate::base::keyword::keywords;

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

/// Declares [`Facts`] and the overlay of one set on another, so that no field can be forgotten.
macro_rules! facts {
    ($($(#[$doc:meta])* $field:ident: $type:ty,)+) => {
        /// Facts about the agent's run. A core section appears only when its facts are given.
        #[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        #[non_exhaustive]
        pub struct Facts {
            $(
                $(#[$doc])*
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $field: Option<$type>,
            )+
        }

        impl Facts {
            /// These facts, and those of `fallback` where these have none.
            pub(crate) fn or(&self, fallback: &Self) -> Self {
                Self { $($field: self.$field.as_ref().or(fallback.$field.as_ref()).cloned(),)+ }
            }
        }
    };
}

facts! {
    /// The workspace's path as the agent sees it, if not as the host was given it.
    workspace_path: String,
    /// A path or URL of the agent's own documentation.
    docs: String,
    /// That the agent runs in a sandbox, and its access to the workspace from there.
    sandbox: SandboxAccess,
    /// Ids of the senders who own the agent.
    owners: Vec<String>,
    /// The user's time zone, such as `Europe/Berlin`.
    time_zone: String,
    /// How the user wants times written.
    time_format: TimeFormat,
    /// The agent's operating system, such as `linux`. Skills for another are left out.
    os: String,
    /// The agent's shell.
    shell: String,
    /// Every program that the agent can run. Skills that need another are left out.
    programs: Vec<String>,
    /// The name of every variable that is set for the agent. Skills that need another are left out.
    variables: Vec<String>,
    /// Whether the caller understands reply tags.
    reply_tags: bool,
    /// Guidance for replies that are spoken aloud.
    voice: String,
    /// The reply that the caller takes as "say nothing", such as `NO_REPLY`.
    silent_reply: String,
    /// How freely to react with emoji.
    reactions: Reactions,
    /// `false` leaves out both Heartbeats and HEARTBEAT.md.
    heartbeats: bool,
    /// The message that the caller sends as a heartbeat.
    heartbeat_prompt: String,
    /// What becomes of the model's reasoning.
    reasoning: Reasoning,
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
