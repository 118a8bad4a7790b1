//! What the gateway is started with: the flags, then `[gateway]` and `[upstreams]`, then the defaults.

use std::num::NonZeroU32;
use std::time::Duration;

use super::route::Upstreams;
use super::upstream::{Upstream, base_url};
use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::config::gateway::{DEFAULT_UPSTREAM, GatewayConfig};
use crate::engine::config::state::State;
use crate::engine::host::Host;
use crate::wire::body::Placement;

const UPSTREAM_TIMEOUT_SECONDS: u32 = 600;
const HOLD_TIMEOUT_SECONDS: u32 = 30;
const MAX_CONVERSATIONS: u32 = 10_000;
const CONVERSATION_LIFETIME_SECONDS: u64 = 86_400;

pub(crate) struct GatewayOptions {
    pub upstreams: Upstreams,
    pub placement: Placement,
    pub append_only: bool,
    pub single_user: bool,
    /// `None` for memory.
    pub state: Option<State>,
    pub retry_narration: bool,
    /// The longest that a stream is held back for a retry.
    pub hold_timeout: Duration,
    pub buffer_commentary: bool,
    pub max_conversations: usize,
    /// How long a conversation keeps the plugins that it began with.
    pub conversation_lifetime: Duration,
    /// How many of the latest requests are kept.
    pub capture: usize,
}

impl GatewayOptions {
    /// `None` if there is no upstream, and no flag that needs one.
    pub fn new(flags: &GatewayConfig, host: &Host) -> Result<Option<Self>> {
        let upstreams = upstreams(flags, host)?;
        if upstreams.is_empty() && *flags == GatewayConfig::default() {
            return Ok(None);
        }
        if upstreams.is_empty() {
            return Err(Error::new(Code::INVALID_OPTION, "the gateway's flags need an upstream")
                .with_hint("give `--upstream URL`, or add `[upstreams.NAME]` to host.toml"));
        }
        let table = host.gateway_config();
        let conversations = flags.max_conversations.or(table.max_conversations);
        let lifetime = flags.conversation_lifetime.or(table.conversation_lifetime);
        Ok(Some(Self {
            upstreams: Upstreams::new(upstreams),
            placement: flags.placement.or(table.placement).unwrap_or_default(),
            append_only: flags.append_only.or(table.append_only).unwrap_or(false),
            single_user: flags.single_user.or(table.single_user).unwrap_or(false),
            state: flags
                .state
                .as_ref()
                .or(table.state.as_ref())
                .filter(|it| !it.is_memory())
                .cloned(),
            retry_narration: flags.retry_narration.or(table.retry_narration).unwrap_or(false),
            hold_timeout: seconds(flags.hold_timeout.or(table.hold_timeout), HOLD_TIMEOUT_SECONDS),
            buffer_commentary: flags.buffer_commentary.or(table.buffer_commentary).unwrap_or(false),
            max_conversations: conversations.unwrap_or(MAX_CONVERSATIONS) as usize,
            conversation_lifetime: Duration::from_secs(
                lifetime.unwrap_or(CONVERSATION_LIFETIME_SECONDS),
            ),
            capture: flags.capture.or(table.capture).map_or(0, |count| count.0 as usize),
        }))
    }
}

fn seconds(given: Option<NonZeroU32>, default: u32) -> Duration {
    Duration::from_secs(given.map_or(default, u32::from).into())
}

fn upstreams(flags: &GatewayConfig, host: &Host) -> Result<Vec<Upstream>> {
    let table = host.gateway_config();
    let timeout =
        seconds(flags.upstream_timeout.or(table.upstream_timeout), UPSTREAM_TIMEOUT_SECONDS);
    let default = match (&flags.upstream, &table.upstream) {
        (Some(url), _) => Some(base_url(url, "--upstream", Code::INVALID_OPTION)?),
        (None, Some(url)) => Some(base_url(url, "gateway.upstream", Code::INVALID_CONFIG)?),
        (None, None) => None,
    };
    let provider = flags.provider.as_deref().or(table.provider.as_deref());
    if provider.is_some() && default.is_none() && !host.upstream_configs().is_empty() {
        tracing::warn!(
            "`provider` is for /v1, which has no upstream; each of [upstreams] has its own"
        );
    }
    let default =
        default.map(|url| Upstream::new(DEFAULT_UPSTREAM, provider.unwrap_or(""), url, timeout));
    let named = host.upstream_configs().iter().map(|(name, upstream)| {
        let key = format!("upstreams.{}.url", name.0);
        let url = base_url(&upstream.url, &key, Code::INVALID_CONFIG)?;
        Upstream::new(&name.0, &upstream.provider, url, timeout)
    });
    default.into_iter().chain(named).collect()
}
