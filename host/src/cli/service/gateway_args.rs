//! The flags of `host serve` that set up the gateway.

use crate::engine::config::gateway::{GatewayConfig, gateway_options};

/// The placeholder of a flag that is on when it stands alone, and takes a value only after `=`.
const SWITCH: &str = "BOOL";

macro_rules! declare_flags {
    ($(#[doc = $help:literal] $name:ident: $type:ty, $placeholder:literal $(, default $default:literal)?;)+) => {
        #[derive(clap::Args)]
        #[command(next_help_heading = "Gateway (each is also a key under [gateway] in host.toml)")]
        pub(crate) struct GatewayArgs {
            $(
                // Clap is not told the default, or the flag would always win over host.toml.
                #[arg(
                    long,
                    help = concat!($help $(, " [default: ", $default, "]")?).trim_start(),
                    value_name = $placeholder,
                    num_args = if $placeholder == SWITCH { 0..=1 } else { 1..=1 },
                    require_equals = $placeholder == SWITCH,
                    default_missing_value = ($placeholder == SWITCH).then_some("true"),
                )]
                $name: Option<$type>,
            )+
        }

        impl From<GatewayArgs> for GatewayConfig {
            fn from(flags: GatewayArgs) -> Self {
                Self { $($name: flags.$name,)+ }
            }
        }
    };
}
gateway_options!(declare_flags);
