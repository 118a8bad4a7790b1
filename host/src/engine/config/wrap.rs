//! `[clients.NAME.wrap]`: how `host wrap` points an agent at the gateway.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::gateway::UpstreamConfig;

/// How `host wrap` points this agent at the gateway. Paths and routes are templates, in which
/// `<A|B>` is the first that has a value of: a `$VARIABLE`, one of the agent's `--flags`, a
/// `dotted.key` of its settings, or a path or URL as it stands.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct WrapConfig {
    /// The names of the agent's program and package.
    pub commands: Vec<String>,
    /// Its settings, of which later ones win: TOML, JSON or `.env` files, or a `$VARIABLE` that holds
    /// JSON. A relative path is tried in each directory from the repository's root to the current one.
    pub settings: Vec<String>,
    /// Files that it obeys only at times, as in a trusted project. A route that depends on one is
    /// left alone. A relative path is tried in the current directory and all above it.
    pub uncertain_settings: Vec<String>,
    /// For each provider or API that the agent may call, a list of which the first that fits counts.
    pub routes: BTreeMap<String, Vec<RouteConfig>>,
}

/// One way in which an agent reaches a provider.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct RouteConfig {
    /// A table of the settings. The list is tried for each of its keys, as `<name>`.
    pub each: Option<String>,
    /// Templates, each with a regular expression for its whole value. One with no value is empty.
    pub when: BTreeMap<String, String>,
    /// The same, for values that rule the route out.
    pub unless: BTreeMap<String, String>,
    /// The base URL that the agent would have used. The route fits only if this has a value, or
    /// there is a default.
    pub upstream: Option<String>,
    /// The base URL for when `upstream` has no value. A program that reads the route's variables may
    /// have another default, so only a key in the form that this provider issues is sent there.
    pub default_upstream: Option<String>,
    /// Templates for more keys that may go to the default, since the agent itself sends them there.
    /// They do not count when a script starts the agent.
    pub own_keys: Vec<String>,
    /// Whether the agent puts the version, such as `/v1`, after the base URL itself.
    pub adds_version: bool,
    /// The port of an upstream that is written as a bare host name.
    pub default_port: Option<u16>,
    /// Variables to set, in which `<url>` is the gateway's base URL. A table is merged into the
    /// JSON that the variable holds.
    pub env: BTreeMap<String, Value>,
    /// Arguments to put before the agent's own.
    pub args: Vec<String>,
    /// What to tell the user, for a route that has no upstream.
    pub reason: Option<String>,
}

/// An upstream that `host wrap` has chosen.
#[derive(Clone, PartialEq)]
pub(crate) struct WrappedUpstream {
    pub config: UpstreamConfig,
    /// `Some` if the URL is only a default, with the route's `own-keys`.
    pub own_keys: Option<Vec<String>>,
    /// Whether the profile vouches that a default is the agent's own, so that any header may go there.
    pub keeps_headers: bool,
}
