//! `[server]` in host.toml.

use std::num::{NonZeroU64, NonZeroUsize};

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
    /// Open connections. A request on one more gets 503. Default: what the limit on open files has
    /// room for, up to 10,000.
    pub max_connections: Option<NonZeroUsize>,
    /// Renders that may wait for one model, or one set of plugins. More get 503, unless the queue
    /// moves fast enough to serve them in time.
    pub max_queue: usize,
    /// How long a render may wait for its turn before it gets 503.
    pub queue_millis: u64,
    /// How long a request's line and headers may take to arrive.
    pub header_millis: NonZeroU64,
    /// How long a request's body may take to arrive.
    pub body_millis: u64,
    /// How long a client may take none of its reply.
    pub send_millis: NonZeroU64,
    /// How long a connection is kept with no request.
    pub idle_millis: NonZeroU64,
    /// How long running requests get to finish after SIGTERM.
    pub shutdown_millis: u64,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: "127.0.0.1:7878".into(),
            allowed_hosts: Vec::new(),
            max_connections: None,
            max_queue: 256,
            queue_millis: 5_000,
            header_millis: const { NonZeroU64::new(10_000).unwrap() },
            body_millis: 30_000,
            send_millis: const { NonZeroU64::new(60_000).unwrap() },
            // Clients commonly keep one for up to 90 s, and it is safer that they close it.
            idle_millis: const { NonZeroU64::new(120_000).unwrap() },
            shutdown_millis: 25_000,
        }
    }
}

/// A DNS name, with no scheme or port.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub(crate) struct HostName(pub String);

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
