//! What the gateway is started with: the flags, then `[gateway]` and `[upstreams]`, then the defaults.

use std::collections::BTreeMap;
use std::time::Duration;

use super::key_check::KeyCheck;
use super::route::Upstreams;
use super::upstream::{Upstream, base_url, configured_url};
use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::config::gateway::{
    DEFAULT_UPSTREAM, GatewayConfig, gateway_options, read_default,
};
use crate::engine::config::wrap::WrappedUpstream;
use crate::engine::host::Host;

macro_rules! declare_values {
    ($(#[doc = $_help:literal] $name:ident: $type:ty, $_placeholder:literal $(, default $default:literal)?;)+) => {
        /// The upstreams, and the value of each option that has a default.
        pub(crate) struct GatewayOptions {
            pub upstreams: Upstreams,
            /// Whether the client is on this machine, so that our date is its user's.
            pub has_local_date: bool,
            $($(
                #[doc = concat!("Default: `", $default, "`.")]
                pub $name: $type,
            )?)+
        }

        impl GatewayOptions {
            fn without_upstreams(given: GatewayConfig) -> Self {
                Self {
                    upstreams: Upstreams::new(Vec::new()),
                    has_local_date: false,
                    $($($name: given.$name.unwrap_or_else(|| read_default($default)),)?)+
                }
            }
        }
    };
}
gateway_options!(declare_values);

impl GatewayOptions {
    /// Gives `None` if there is no upstream, and no flag that needs one.
    pub fn new(flags: &GatewayConfig, host: &Host) -> Result<Option<Self>> {
        let given = flags.clone().or(host.gateway_config());
        let options = Self::without_upstreams(given.clone());
        let upstreams = upstreams(flags, &given, options.timeout(), host)?;
        if !upstreams.is_empty() {
            Ok(Some(Self { upstreams: Upstreams::new(upstreams), ..options }))
        } else if *flags == GatewayConfig::default() {
            Ok(None)
        } else {
            Err(Error::new(Code::INVALID_OPTION, "the gateway's flags need an upstream")
                .with_hint("give `--upstream URL`, or add `[upstreams.NAME]` to host.toml"))
        }
    }

    /// For `host wrap`, which serves only the upstreams that it has chosen.
    pub fn for_wrap(
        flags: &GatewayConfig,
        host: &Host,
        chosen: &BTreeMap<String, WrappedUpstream>,
    ) -> Result<Self> {
        let options = Self::without_upstreams(flags.clone().or(host.gateway_config()));
        let upstreams = chosen.iter().map(|(name, wrapped)| {
            let WrappedUpstream { config, own_keys, keeps_headers } = wrapped;
            let is_ours = flags.upstream.as_ref() == Some(&config.url);
            let parse = if is_ours { configured_url } else { base_url };
            let url = parse(&config.url, "--upstream", Code::INVALID_OPTION)?;
            let key_check = own_keys.clone().map(|keys| KeyCheck::new(&url, keys, *keeps_headers));
            let mut upstream = Upstream::new(name, &config.provider, url, options.timeout())?;
            upstream.key_check = key_check;
            upstream.serves_any_path = true;
            Ok(upstream)
        });
        let upstreams = Upstreams::new(upstreams.collect::<Result<_>>()?);
        Ok(Self { upstreams, has_local_date: true, ..options })
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(self.upstream_timeout.get().into())
    }
}

fn upstreams(
    flags: &GatewayConfig,
    given: &GatewayConfig,
    timeout: Duration,
    host: &Host,
) -> Result<Vec<Upstream>> {
    let (place, code) = match flags.upstream {
        Some(_) => ("--upstream", Code::INVALID_OPTION),
        None => ("gateway.upstream", Code::INVALID_CONFIG),
    };
    let default =
        given.upstream.as_ref().map(|url| configured_url(url, place, code)).transpose()?;
    let provider = given.provider.as_deref();
    if provider.is_some() && default.is_none() && !host.upstream_configs().is_empty() {
        tracing::warn!(
            "`provider` is for /v1, which has no upstream; each of [upstreams] has its own"
        );
    }
    let default =
        default.map(|url| Upstream::new(DEFAULT_UPSTREAM, provider.unwrap_or(""), url, timeout));
    let named = host.upstream_configs().iter().map(|(name, upstream)| {
        let key = format!("upstreams.{}.url", name.0);
        let url = configured_url(&upstream.url, &key, Code::INVALID_CONFIG)?;
        Upstream::new(&name.0, &upstream.provider, url, timeout)
    });
    let all: Vec<Upstream> = default.into_iter().chain(named).collect::<Result<_>>()?;
    let plugins = Vec::from_iter(host.plugins_that_need_a_provider()).join(", ");
    for upstream in all.iter().filter(|it| it.provider.is_empty() && !plugins.is_empty()) {
        tracing::warn!(
            upstream = upstream.name,
            plugins,
            "no provider is named, so some rules will not apply; give `--provider`, or `provider` in host.toml"
        );
    }
    Ok(all)
}
