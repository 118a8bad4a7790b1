//! From files to prompts: configuration, the sandbox, plugins, the merge and the host.

pub(crate) mod answer;
pub(crate) mod config;
pub(crate) mod core_prompt;
pub(crate) mod host;
pub(crate) mod live;
pub(crate) mod memo;
pub(crate) mod merge;
pub(crate) mod plugin;
pub(crate) mod prompt;
pub(crate) mod request;
pub(crate) mod sandbox;
pub(crate) mod template;
pub(crate) mod trust;
pub(crate) mod workspace;
