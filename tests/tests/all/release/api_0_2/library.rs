use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use prompt_host::{
    Code, Diagnostic, Error, Event, FileReport, FileStatus, Generation, Host, HostBuilder, Lease,
    LiveHost, LoadStatus, PluginListing, Prompt, ReloadOutcome, Request, Result, SkillReport,
    SkillStatus, Tool, Watcher,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Plain, Text, ThreadSafe};

/// Only `impl Into<Vec<u8>>` takes this.
struct Bytes;

impl From<Bytes> for Vec<u8> {
    fn from(_: Bytes) -> Self {
        Self::new()
    }
}

const _: fn(&Host) -> Result<()> = Host::compile;
const _: fn(&Host) -> Vec<PluginListing> = Host::plugins;
const _: fn(&Host) -> Vec<Diagnostic> = Host::load_diagnostics;

const _: fn(HostBuilder, Text) -> HostBuilder = HostBuilder::config_text;
const _: fn(HostBuilder, bool) -> HostBuilder = HostBuilder::isolated;
const _: fn(HostBuilder, Text, Bytes) -> HostBuilder = HostBuilder::plugin;
type Observer = Box<dyn Fn(Event<'_>) + Send + Sync>;
const _: fn(HostBuilder, Observer) -> HostBuilder = HostBuilder::observer;

implement!(Event<'static>: Plain + Copy + Debug);
const _: fn(Event<'_>) = |event| match event {
    Event::PluginCall { plugin, sha256, fuel, duration, failure, .. } => {
        let _: (&str, &str, u64, Duration, Option<Code>) =
            (plugin, sha256, fuel, duration, failure);
    }
    Event::MemoHit { plugin, sha256, .. } => {
        let _: [&str; 2] = [plugin, sha256];
    }
    _ => {}
};

implement!(LiveHost: ThreadSafe + Clone + Debug + 'static);
const _: fn(HostBuilder) -> Result<LiveHost> = LiveHost::new;
const _: [fn(&LiveHost) -> Arc<Generation>; 2] = [LiveHost::current, LiveHost::reload];
const _: fn(&LiveHost) -> Option<Arc<Generation>> = LiveHost::reload_if_changed;
const _: fn(&LiveHost) -> Lease = LiveHost::lease;
const _: fn(&LiveHost, &str) -> Result<Lease> = LiveHost::lease_in;
const _: fn(&LiveHost, &Lease) -> (Arc<Host>, Lease) = LiveHost::host_for;
type OnReload = Box<dyn FnMut(&Generation) + Send>;
const _: fn(&LiveHost, OnReload) -> Result<Watcher> = LiveHost::watch;

implement!(Generation, Watcher: ThreadSafe + Debug + 'static);
const _: fn(&Generation) -> &Arc<Host> = Generation::host;
const _: fn(&Generation) -> u64 = Generation::number;
const _: fn(&Generation) -> ReloadOutcome = Generation::outcome;
const _: fn(&Generation) -> &[Diagnostic] = Generation::problems;
const _: fn(&Watcher) -> bool = Watcher::is_running;

implement!(Lease: Plain + Clone + Eq + Hash + Debug + Serialize + DeserializeOwned);
const _: fn(&Lease) -> &str = Lease::variant;
const _: fn(&Lease) -> Box<dyn Iterator<Item = String> + Send + Sync + '_> =
    |lease| Box::new(lease.plugins());

const _: fn(&Prompt) -> &[FileReport] = Prompt::files;
const _: fn(&Prompt) -> &[SkillReport] = Prompt::skills;

const _: [fn(Request, Text) -> Request; 2] = [Request::variant, Request::client];

const _: fn(Tool, Text) -> Tool = Tool::with_description;
const _: fn(Tool, &str) -> Result<Tool> = Tool::with_schema;
const _: fn(&Tool) -> &str = Tool::name;
const _: [fn(&Tool) -> Option<&str>; 2] = [Tool::description, Tool::schema];

implement!(PluginListing, FileReport, SkillReport: Plain + Clone + Debug + Serialize + DeserializeOwned + JsonSchema);
fields!(PluginListing {
    name: String,
    version: Option<String>,
    sha256: Option<String>,
    source: String,
    status: LoadStatus,
    reason: Option<String>,
    description: String,
    priority: i32,
    models: Vec<String>,
    providers: Vec<String>,
    turn_aware: bool,
    settings: BTreeMap<String, String>,
});
fields!(FileReport {
    name: String,
    status: FileStatus,
    raw_chars: usize,
    injected_chars: usize,
    limit: Option<usize>,
    reason: Option<String>,
    cut_lines: Option<[usize; 2]>,
});
fields!(SkillReport {
    name: String,
    location: String,
    status: SkillStatus,
    raw_chars: usize,
    injected_chars: usize,
    reason: Option<String>,
});

/// Checks an enum's traits, and each variant's word and place.
macro_rules! keywords {
    ($type:ident: $($variant:ident = $word:literal),+) => {
        implement!($type: Plain + Copy + Ord + Hash + Debug + Display + FromStr<Err = Error>);
        implement!($type: Serialize + DeserializeOwned + JsonSchema);
        let as_str: fn($type) -> &'static str = $type::as_str;
        for (place, (variant, word)) in [$(($type::$variant, $word)),+].into_iter().enumerate() {
            assert_eq!((as_str(variant), variant as usize, word.parse()), (word, place, Ok(variant)));
        }
    };
}

#[test]
fn each_enum_keeps_its_variants_words_and_order() {
    keywords!(LoadStatus: Loaded = "loaded", Skipped = "skipped", Failed = "failed");
    keywords!(ReloadOutcome: Applied = "applied", Partial = "partial", Failed = "failed");
    keywords!(FileStatus: Loaded = "loaded", Cut = "cut", Missing = "missing",
        Unreadable = "unreadable", TooLarge = "too-large", Dangling = "dangling",
        Blocked = "blocked", LeftOut = "left-out");
    keywords!(SkillStatus: Listed = "listed", Shortened = "shortened", Dropped = "dropped",
        Hidden = "hidden", Ineligible = "ineligible", Shadowed = "shadowed", Invalid = "invalid");
}
