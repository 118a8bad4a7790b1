use std::collections::BTreeMap;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::iter::Empty;
use std::path::PathBuf;
use std::str::FromStr;

use prompt_host::{
    Brief, Code, Diagnostic, Error, Facts, Format, Host, HostBuilder, Mode, Output, Personality,
    Phase, Placement, PluginReport, Prompt, Reactions, Reasoning, Request, SandboxAccess, Section,
    Severity, Status, TimeFormat, Tool, Zone,
};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Plain, Text, ThreadSafe};

/// Only `impl Into<PathBuf>` takes this.
struct File;

impl From<File> for PathBuf {
    fn from(_: File) -> Self {
        Self::new()
    }
}

type Outcome<T> = Result<T, Error>;
const _: fn(prompt_host::Result<u8>) -> Outcome<u8> = |result| result;
const _: fn(prompt_host::Result<u8, ()>) -> Result<u8, ()> = |result| result;

implement!(Code: Plain + Copy + Eq + Hash + Debug + Display + Serialize + JsonSchema);
const _: fn(Code) -> &'static str = Code::as_str;

implement!(Diagnostic: Plain + Clone + Eq + Debug + Display + Serialize + JsonSchema + From<Error>);
fields!(Diagnostic {
    severity: Severity,
    code: Code,
    message: String,
    hint: String,
    plugin: Option<String>,
});

implement!(Error: Plain + Clone + Eq + std::error::Error + 'static);
const _: fn(&Error) -> Code = Error::code;
const _: fn(&Error) -> &str = Error::hint;
const _: fn(&Error) -> &[Diagnostic] = Error::causes;

implement!(Host: ThreadSafe + Debug + 'static);
const _: fn() -> HostBuilder = Host::builder;
const _: fn(&Host, &Request) -> Outcome<Prompt> = Host::render;
const _: fn(&Host, &Request, Format) -> Outcome<Output> = Host::render_as;

implement!(HostBuilder: ThreadSafe + Clone + Default + Debug + 'static);
const _: [fn(HostBuilder, File) -> HostBuilder; 5] = [
    HostBuilder::config,
    HostBuilder::openclaw_config,
    HostBuilder::plugin_dir,
    HostBuilder::workspace,
    HostBuilder::cache_dir,
];
const _: [fn(HostBuilder, Text) -> HostBuilder; 2] = [HostBuilder::enable, HostBuilder::disable];
const _: fn(HostBuilder, Personality) -> HostBuilder = HostBuilder::personality;
const _: fn(HostBuilder, Text, Text, Text) -> HostBuilder = HostBuilder::setting;
const _: fn(HostBuilder, bool) -> HostBuilder = HostBuilder::strict;
const _: fn(HostBuilder) -> Outcome<Host> = HostBuilder::build;

implement!(Prompt: ThreadSafe + Clone + Debug + 'static);
const _: [fn(&Prompt) -> &str; 3] = [Prompt::stable, Prompt::dynamic, Prompt::stable_fingerprint];
const _: [fn(&Prompt) -> String; 2] = [Prompt::text, Prompt::dynamic_fingerprint];
const _: fn(&Prompt) -> &[PluginReport] = Prompt::plugins;
const _: fn(&Prompt) -> &BTreeMap<String, String> = Prompt::hints;
const _: fn(&Prompt) -> Option<&str> = Prompt::notice;
// An `impl Iterator` shows its auto traits, and async callers hold one across an `await`.
const _: fn(&Prompt) -> Box<dyn Iterator<Item = Section<'_>> + Send + Sync + '_> =
    |prompt| Box::new(prompt.sections());
const _: fn(&Prompt) -> Box<dyn Iterator<Item = &Diagnostic> + Send + Sync + '_> =
    |prompt| Box::new(prompt.diagnostics());

implement!(Section<'static>: Plain + Copy + Eq + Debug + Serialize + JsonSchema);
fields!(Section<'static> { id: &'static str, zone: Zone, source: &'static str, text: &'static str });

implement!(PluginReport: ThreadSafe + Clone + Debug + 'static);
const _: fn(&PluginReport) -> &str = PluginReport::name;
const _: fn(&PluginReport) -> Option<String> = PluginReport::version;
const _: [fn(&PluginReport) -> Option<&str>; 2] = [PluginReport::sha256, PluginReport::reason];
const _: fn(&PluginReport) -> Status = PluginReport::status;

implement!(Output: ThreadSafe + Clone + Debug + 'static);
fields!(Output { body: String, prompt: Prompt, diagnostics: Vec<Diagnostic> });

implement!(Request, Tool, Brief, Facts: Plain + Clone + Debug + Serialize + DeserializeOwned + JsonSchema);
implement!(Request, Brief, Facts: Default);
implement!(Brief, Facts: Eq + Hash);

const _: fn(Text) -> Request = Request::new;
const _: fn(&str) -> Outcome<Request> = Request::from_json;
const _: [fn(Request, Text) -> Request; 11] = [
    Request::model,
    Request::provider,
    Request::agent,
    Request::core,
    Request::channel,
    Request::capability,
    Request::date,
    Request::message,
    Request::context,
    Request::notice,
    Request::cache_key,
];
const _: [fn(Request, &str) -> Outcome<Request>; 2] = [Request::messages, Request::params];
const _: fn(Request, Mode) -> Request = Request::mode;
const _: fn(Request, Personality) -> Request = Request::personality;
const _: fn(Request, Empty<Tool>) -> Request = Request::tools;
const _: fn(Request, Vec<Tool>) -> Request = Request::tools;
const _: fn(Request, Facts) -> Request = Request::facts;
const _: fn(Request, Text, Text) -> Request = Request::file;
const _: fn(Request, Brief) -> Request = Request::brief;
const _: fn(Request, Phase) -> Request = Request::phase;
const _: fn(Request, Placement) -> Request = Request::placement;
const _: fn(&Request) -> Option<Format> = Request::requested_format;

const _: fn(Text) -> Tool = Tool::new;
const _: fn(&str) -> Outcome<Vec<Tool>> = Tool::list_from_json;

const _: fn(Text, Text) -> Brief = Brief::new;
const _: [fn(Brief, Text) -> Brief; 2] = [Brief::input, Brief::constraint];

fields!(Facts {
    workspace_path: Option<String>,
    docs: Option<String>,
    sandbox: Option<SandboxAccess>,
    owners: Option<Vec<String>>,
    time_zone: Option<String>,
    time_format: Option<TimeFormat>,
    os: Option<String>,
    shell: Option<String>,
    programs: Option<Vec<String>>,
    variables: Option<Vec<String>>,
    reply_tags: Option<bool>,
    voice: Option<String>,
    silent_reply: Option<String>,
    reactions: Option<Reactions>,
    heartbeats: Option<bool>,
    heartbeat_prompt: Option<String>,
    reasoning: Option<Reasoning>,
});

/// Checks an enum's traits, and each variant's words and place.
macro_rules! keywords {
    ($type:ident: $($variant:ident = $word:literal $(| $synonym:literal)*),+) => {
        implement!($type: Plain + Copy + Ord + Hash + Debug + Display + FromStr<Err = Error>);
        implement!($type: Serialize + DeserializeOwned + JsonSchema);
        let as_str: fn($type) -> &'static str = $type::as_str;
        for (place, (variant, words)) in
            [$(($type::$variant, &[$word $(, $synonym)*][..])),+].into_iter().enumerate()
        {
            assert_eq!((as_str(variant), variant as usize), (words[0], place));
            assert!(words.iter().all(|word| word.parse() == Ok(variant)), "{words:?}");
        }
    };
}

#[test]
fn each_enum_keeps_its_variants_words_order_and_default() {
    keywords!(Severity: Info = "info", Warning = "warning", Error = "error");
    keywords!(Zone: Stable = "stable", Dynamic = "dynamic");
    keywords!(Status: Applied = "applied", Skipped = "skipped", Failed = "failed");
    keywords!(Format: Text = "text", Json = "json", Anthropic = "anthropic",
        OpenAiResponses = "openai-responses", OpenAiChat = "openai-chat");
    keywords!(Placement: System = "system", Tail = "tail");
    keywords!(TimeFormat: Auto = "auto", Hours12 = "12", Hours24 = "24");
    keywords!(SandboxAccess: None = "none", ReadOnly = "read-only", ReadWrite = "read-write");
    keywords!(Reactions: Minimal = "minimal", Extensive = "extensive");
    keywords!(Reasoning: Hidden = "hidden", Shown = "shown", Tagged = "tagged");
    keywords!(Mode: Full = "full", Minimal = "minimal", None = "none");
    keywords!(Personality: On = "on" | "friendly" | "true", Off = "off" | "false");
    keywords!(Phase: Plan = "plan", Execute = "execute", Verify = "verify");
    assert_eq!((Placement::System, Mode::Full, Personality::On), Default::default());
}
