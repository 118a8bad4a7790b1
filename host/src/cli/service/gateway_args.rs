//! The flags of `host serve` that set up the gateway.

use std::time::Duration;

use crate::gateway::GatewayOptions;
use crate::wire::body::Placement;

#[derive(clap::Args)]
#[command(next_help_heading = "Gateway")]
pub(crate) struct GatewayArgs {
    /// Forward /v1/REST to URL/REST, with the overlays merged in
    #[arg(long, value_name = "URL")]
    upstream: Option<String>,
    /// The provider that plugins are told, such as openai
    #[arg(long, requires = "upstream")]
    provider: Option<String>,
    /// Where the dynamic half goes: `system`, or `tail` for after the history
    #[arg(long, requires = "upstream", default_value = "system")]
    placement: Placement,
    /// Ask once more when a reply only announces work and calls no tool
    #[arg(long, requires = "upstream")]
    retry_narration: bool,
    /// Keep Responses messages in the commentary phase from the client
    #[arg(long, requires = "upstream")]
    buffer_commentary: bool,
    /// How long the upstream may be silent
    #[arg(long, requires = "upstream", value_name = "SECONDS", default_value = "600", value_parser = clap::value_parser!(u32).range(1..))]
    upstream_timeout: u32,
    /// How many conversations keep the plugin versions that they began with
    #[arg(long, requires = "upstream", value_name = "COUNT", default_value = "10000")]
    max_conversations: u32,
    /// For how long they keep them
    #[arg(long, requires = "upstream", value_name = "SECONDS", default_value = "86400")]
    conversation_lifetime: u64,
}

impl GatewayArgs {
    /// `None` without `--upstream`.
    pub fn options(self) -> Option<GatewayOptions> {
        Some(GatewayOptions {
            upstream: self.upstream?,
            provider: self.provider.unwrap_or_default(),
            placement: self.placement,
            retry_narration: self.retry_narration,
            buffer_commentary: self.buffer_commentary,
            upstream_timeout: Duration::from_secs(self.upstream_timeout.into()),
            max_conversations: self.max_conversations as usize,
            conversation_lifetime: Duration::from_secs(self.conversation_lifetime),
        })
    }
}
