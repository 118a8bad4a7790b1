//! The flags of `host serve` that set up the gateway.

use std::num::NonZeroU32;

use crate::engine::config::gateway::{CaptureCount, GatewayConfig, MAX_CAPTURE};
use crate::wire::body::Placement;

#[derive(clap::Args)]
#[command(next_help_heading = "Gateway (each is also a key under [gateway] in host.toml)")]
pub(crate) struct GatewayArgs {
    /// Forward /v1/REST to URL/REST, with the overlays merged in
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// The provider name that plugins see for requests to /v1, such as openai
    #[arg(long)]
    provider: Option<String>,
    /// Where the dynamic half goes: `system`, or `tail` for after the history [default: system]
    #[arg(long)]
    placement: Option<Placement>,
    /// Keep each conversation's first system text, and add what changes at the end of its history
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    append_only: Option<bool>,
    /// Assume that each API key has one user, so that a matching history identifies a conversation
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    single_user: Option<bool>,
    /// Keep conversations in a SQLite file, or in Valkey or Redis at redis://HOST [default: memory]
    #[arg(long, value_name = "FILE|URL")]
    state: Option<String>,
    /// Retry once when a reply only announces work and calls no tool
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    retry_narration: Option<bool>,
    /// How long a stream may be held back for --retry-narration [default: 30]
    #[arg(long, value_name = "SECONDS")]
    hold_timeout: Option<NonZeroU32>,
    /// Withhold the Responses API's commentary-phase messages from the client
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    buffer_commentary: Option<bool>,
    /// How long to wait for data from an upstream [default: 600]
    #[arg(long, value_name = "SECONDS")]
    upstream_timeout: Option<NonZeroU32>,
    /// How many conversations keep the plugin versions that they began with [default: 10000]
    #[arg(long, value_name = "COUNT")]
    max_conversations: Option<u32>,
    /// How long a conversation keeps those plugin versions [default: 86400]
    #[arg(long, value_name = "SECONDS")]
    conversation_lifetime: Option<u64>,
    /// Keep the last COUNT requests in memory, as received and as sent; at most 1000 [default: 0]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_CAPTURE)))]
    capture: Option<u32>,
}

impl From<GatewayArgs> for GatewayConfig {
    fn from(flags: GatewayArgs) -> Self {
        Self {
            upstream: flags.upstream,
            provider: flags.provider,
            placement: flags.placement,
            append_only: flags.append_only,
            single_user: flags.single_user,
            state: flags.state.map(Into::into),
            retry_narration: flags.retry_narration,
            hold_timeout: flags.hold_timeout,
            buffer_commentary: flags.buffer_commentary,
            upstream_timeout: flags.upstream_timeout,
            max_conversations: flags.max_conversations,
            conversation_lifetime: flags.conversation_lifetime,
            capture: flags.capture.map(CaptureCount),
        }
    }
}
