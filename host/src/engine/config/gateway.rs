//! `[gateway]` and `[upstreams]` in host.toml.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use super::state::State;
use crate::wire::body::Placement;

/// The name that the upstream at `/v1` goes by.
pub(crate) const DEFAULT_UPSTREAM: &str = "default";
pub(crate) const MAX_CAPTURE: u32 = 1000;
const MAX_NAME_BYTES: usize = 64;

/// Settings of the gateway. Each has a flag of the same name, which wins. A change needs a restart.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct GatewayConfig {
    /// `/v1/REST` goes to this URL, then `/REST`.
    pub upstream: Option<String>,
    /// The provider that plugins are told for `/v1`, such as `openai`.
    pub provider: Option<String>,
    /// Where the dynamic half goes. Default: `system`.
    pub placement: Option<Placement>,
    /// Keep each conversation's first system text, and add what changes at the end of its history.
    pub append_only: Option<bool>,
    /// All requests with one key are one user's, so a history shows whose conversation it is.
    pub single_user: Option<bool>,
    /// Where conversations are kept: a SQLite file, or a `redis://` URL. Default: in memory.
    pub state: Option<State>,
    /// Ask once more when a reply only announces work and calls no tool.
    pub retry_narration: Option<bool>,
    /// Seconds that a stream may be held back for that. Default: 30.
    pub hold_timeout: Option<NonZeroU32>,
    /// Keep Responses messages in the commentary phase from the client.
    pub buffer_commentary: Option<bool>,
    /// Seconds that an upstream may be silent. Default: 600.
    pub upstream_timeout: Option<NonZeroU32>,
    /// How many conversations keep the plugin versions that they began with. Default: 10,000.
    pub max_conversations: Option<u32>,
    /// For how many seconds they keep them. Default: 86,400.
    pub conversation_lifetime: Option<u64>,
    /// How many of the latest requests are kept in memory, up to 1,000. Default: 0.
    pub capture: Option<CaptureCount>,
}

/// One more provider, served at `/to/NAME/v1`. A change needs a restart.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct UpstreamConfig {
    /// `/to/NAME/v1/REST` goes to this URL, then `/REST`.
    pub url: String,
    /// The provider that plugins are told, such as `anthropic`.
    #[serde(default)]
    pub provider: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "u32")]
#[schemars(inline)]
pub(crate) struct CaptureCount(pub u32);

impl TryFrom<u32> for CaptureCount {
    type Error = String;

    fn try_from(count: u32) -> Result<Self, String> {
        if count > MAX_CAPTURE {
            return Err(format!("at most {MAX_CAPTURE} requests can be captured"));
        }
        Ok(Self(count))
    }
}

/// It stands in a path as it is, so it needs no escapes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(crate) struct UpstreamName(pub String);

impl TryFrom<String> for UpstreamName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name == DEFAULT_UPSTREAM {
            return Err(format!(
                "`{name}` is the name of the upstream at /v1, which `upstream` under `[gateway]` sets"
            ));
        }
        let is_valid = name.len() <= MAX_NAME_BYTES
            && name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
        if !is_valid {
            return Err(format!(
                "an upstream's name has at most {MAX_NAME_BYTES} ASCII letters, digits, `-`, `_` and `.`, \
                 and starts with a letter or a digit"
            ));
        }
        Ok(Self(name))
    }
}
