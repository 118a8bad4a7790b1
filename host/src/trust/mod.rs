//! Which directory plugins the operator has approved.

/// `[trust]` in host.toml.
#[derive(Clone, Debug, Default, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TrustConfig {}
