//! `[server]` in host.toml.

use schemars::JsonSchema;
use serde::Deserialize;

/// Settings of `host serve`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct ServerConfig {
    /// Address and port. Any but loopback needs `PROMPT_HOST_TOKEN`. A change needs a restart.
    pub listen: String,
    /// Names that the service is reached by, besides `localhost` and IP addresses.
    pub allowed_hosts: Vec<HostName>,
    /// Renders that may wait for one model, or one set of plugins. More get 503.
    pub max_queue: usize,
    /// How long a render may wait for its turn before it gets 503.
    pub queue_millis: u64,
    /// How long a request's body may take to arrive.
    pub body_millis: u64,
    /// How long running requests get to finish after SIGTERM.
    pub shutdown_millis: u64,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7878".into(),
            allowed_hosts: Vec::new(),
            max_queue: 256,
            queue_millis: 5_000,
            body_millis: 30_000,
            shutdown_millis: 25_000,
        }
    }
}

/// A DNS name, with no scheme or port.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(crate) struct HostName(#[cfg_attr(not(feature = "server"), expect(dead_code))] pub String);

impl TryFrom<String> for HostName {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let name = written.trim().trim_end_matches('.');
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        {
            return Err(format!(
                "{written:?} is not a host name: give no scheme, port or wildcard, as in \"prompts.internal\""
            ));
        }
        Ok(Self(name.into()))
    }
}
