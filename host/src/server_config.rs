//! `[server]` in host.toml.

/// Settings of `host serve`.
#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ServerConfig {}
