//! Plugin files: what they declare, which of them are used, and what they contribute.

mod bundled;
mod case;
mod contribution;
mod directory;
mod edits;
mod hints;
mod manifest;
mod markdown;
mod outline;
pub(crate) mod probe;
mod rules;
mod set;
mod template;
mod tokens;
mod tool_edit;

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::digest::sha256_hex;
use crate::base::files::{decode, input_name, read_bytes};
use crate::base::glob::Patterns;
use crate::base::parse::line_of_key;
use crate::engine::config::Limits;
pub(crate) use crate::engine::config::Part;
use crate::engine::sandbox::{Call, Failure, OnceVerdict, Program, Sandbox, Seed, wit};
use crate::engine::template::{StableValues, Template};
pub(crate) use bundled::bundled;
pub(crate) use bundled::embedded;
pub(crate) use case::Case;
pub(crate) use contribution::Contribution;
pub(crate) use directory::scan_directory;
pub(crate) use edits::{PluginEdits, note_lines};
pub(crate) use manifest::{Build, Manifest, check_plugin_name};
use markdown::Markdown;
pub(crate) use markdown::part_title;
pub(crate) use outline::{MANIFEST_SECTION, Outline};
pub(crate) use rules::check_text;
pub(crate) use set::{ActivePlugin, Candidate, Entry, Exclusion, PluginSet};
use template::ToolNotes;
pub(crate) use template::tools_in_heading;
pub(crate) use tokens::first_possible_token;
pub(crate) use tool_edit::ToolEdit;

/// The host's check of a schema burns no fuel, so it is priced.
const FUEL_PER_SCHEMA_BYTE: u64 = 100;
const FUEL_PER_SCHEMA_STEP: u64 = 1_000;

/// Where a plugin came from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    File(PathBuf),
    /// Given as bytes by the program, under this file name.
    Embedded(String),
    Bundled,
}

impl Origin {
    /// Whether it is in a plugin directory. The others are part of the program: they never change,
    /// and need no signature or pin.
    pub fn is_file(&self) -> bool {
        matches!(self, Self::File(_))
    }

    /// Between plugins of one name, the lower rank wins, whatever their versions.
    fn rank(&self) -> u8 {
        match self {
            Self::File(_) => 0,
            Self::Embedded(_) => 1,
            Self::Bundled => 2,
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Embedded(name) => write!(f, "embedded {name}"),
            Self::Bundled => f.write_str("bundled"),
        }
    }
}

/// Tells one plugin file from another. A Markdown plugin may take its name from its file, so the
/// digest is not enough.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PluginId {
    pub name: String,
    pub sha256: String,
}

/// A plugin whose manifest is valid. Its code is compiled when it is first called.
pub(crate) struct Plugin {
    pub(crate) head: Head,
    /// Read once: these same bytes are hashed, checked and compiled.
    bytes: Cow<'static, [u8]>,
    sha256: OnceLock<String>,
    /// Only a bundled plugin starts without it.
    parsed: OnceLock<Parsed>,
    is_abandoned: AtomicBool,
}

/// As much of a manifest as it takes to pass a plugin over.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Head {
    name: String,
    pub version: semver::Version,
    pub models: Option<Patterns>,
    pub opt_in: bool,
}

impl Head {
    fn of(Manifest { name, version, models, opt_in, .. }: &Manifest) -> Self {
        Self {
            name: name.clone(),
            version: version.clone(),
            models: models.clone(),
            opt_in: *opt_in,
        }
    }
}

/// All that a plugin's file says.
pub(crate) struct Parsed {
    pub(crate) manifest: Manifest,
    body: Body,
    /// Empty unless it is Markdown.
    tool_notes: ToolNotes,
}

impl Parsed {
    fn markdown(default_name: &str, bytes: &[u8]) -> Result<Self> {
        let (manifest, text, tool_notes) = markdown::parse(&decode(bytes)?, default_name)?;
        Ok(Self { manifest, body: Body::Markdown(text), tool_notes })
    }

    fn component(bytes: &[u8]) -> Result<Self> {
        let outline = Outline::of(bytes)?;
        let mut manifest = Manifest::parse(&outline.manifest_text(bytes)?)?;
        manifest.source = String::new();
        outline.check_interfaces()?;
        let body = Body::Component { outline, program: Box::new(OnceVerdict::new()) };
        Ok(Self { manifest, body, tool_notes: ToolNotes::default() })
    }
}

impl std::ops::Deref for Plugin {
    type Target = Parsed;

    fn deref(&self) -> &Parsed {
        self.parsed.get_or_init(|| bundled::parse(self.name(), &self.bytes))
    }
}

enum Body {
    Component { outline: Outline, program: Box<OnceVerdict<Program>> },
    Markdown(Markdown),
}

impl Plugin {
    /// Reads a file that the user named as a plugin.
    pub fn open(path: &Path, limits: &Limits) -> Result<Self> {
        let bytes = read_bytes(path, limits.plugin_bytes)?;
        Self::from_file(path, bytes)?.ok_or_else(|| no_front_matter().at(input_name(path)))
    }

    /// `None` for a Markdown file that does not claim to be a plugin.
    pub(crate) fn from_file(path: &Path, bytes: Vec<u8>) -> Result<Option<Self>> {
        let plugin = if has_extension(path, "md") {
            Self::from_markdown(&default_name(path), bytes)
        } else {
            Self::from_component(bytes.into()).map(Some)
        };
        plugin.map_err(|error| error.at(input_name(path)))
    }

    pub(crate) fn from_markdown(default_name: &str, bytes: Vec<u8>) -> Result<Option<Self>> {
        if !markdown::has_front_matter(&bytes) {
            return Ok(None);
        }
        Ok(Some(Self::new(Parsed::markdown(default_name, &bytes)?, bytes.into())))
    }

    pub(crate) fn from_component(bytes: Cow<'static, [u8]>) -> Result<Self> {
        Ok(Self::new(Parsed::component(&bytes)?, bytes))
    }

    fn new(parsed: Parsed, bytes: Cow<'static, [u8]>) -> Self {
        let head = Head::of(&parsed.manifest);
        Self { parsed: parsed.into(), ..Self::unparsed(head, bytes) }
    }

    fn unparsed(head: Head, bytes: Cow<'static, [u8]>) -> Self {
        let (sha256, parsed, is_abandoned) = Default::default();
        Self { head, bytes, sha256, parsed, is_abandoned }
    }

    #[cfg(test)]
    pub(crate) fn is_parsed(&self) -> bool {
        self.parsed.get().is_some()
    }

    pub(crate) fn name(&self) -> &str {
        &self.head.name
    }

    pub(crate) fn is_named_by_file(&self) -> bool {
        self.outline().is_none() && line_of_key(&self.manifest.source, "name").is_none()
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Of the whole file, in hex.
    pub(crate) fn sha256(&self) -> &str {
        self.sha256.get_or_init(|| sha256_hex(&self.bytes))
    }

    pub(crate) fn id(&self) -> PluginId {
        PluginId { name: self.name().into(), sha256: self.sha256().into() }
    }

    /// `None` for a Markdown plugin.
    pub(crate) fn outline(&self) -> Option<&Outline> {
        match &self.body {
            Body::Component { outline, .. } => Some(outline),
            Body::Markdown(_) => None,
        }
    }

    pub(crate) fn is_turn_aware(&self) -> bool {
        match &self.body {
            Body::Component { outline, .. } => outline.is_turn_aware(),
            Body::Markdown(markdown) => markdown.templates.is_turn_aware(),
        }
    }

    pub(crate) fn runs_code_each_turn(&self) -> bool {
        self.outline().is_some_and(Outline::is_turn_aware)
    }

    pub(crate) fn edits_tools(&self) -> bool {
        self.outline().is_some_and(Outline::is_tool_aware) || self.noted_tools().next().is_some()
    }

    /// The tools that a Markdown plugin has a note for.
    pub(crate) fn noted_tools(&self) -> impl Iterator<Item = &str> {
        self.tool_notes.names()
    }

    /// Which of a Markdown plugin's notes the tool of this name gets.
    pub(crate) fn note_index(&self, tool: &str) -> Option<usize> {
        self.tool_notes.index_of(tool)
    }

    /// Its parts, hints and notes, if it is a template.
    pub(crate) fn templates(&self) -> impl Iterator<Item = &Template> {
        let parts = self.markdown().into_iter().flat_map(|it| it.templates.all());
        parts.chain(self.tool_notes.templates()).filter(|_| self.manifest.is_template())
    }

    /// The text below a Markdown plugin's front matter, and the line that it starts in. Code has none.
    pub(crate) fn markdown_body(&self) -> (&str, usize) {
        self.markdown().map_or(("", 1), |Markdown { body: (text, line), .. }| (text, *line))
    }

    fn markdown(&self) -> Option<&Markdown> {
        if let Body::Markdown(markdown) = &self.body { Some(markdown) } else { None }
    }

    /// `context`, with those of the operator's facts that its templates use. Code gets none.
    pub(crate) fn with_facts<'a>(
        &self,
        context: &'a wit::Context,
        facts: &StableValues,
    ) -> Cow<'a, wit::Context> {
        let mut context = Cow::Borrowed(context);
        for fact in self.templates().flat_map(Template::facts).collect::<BTreeSet<_>>() {
            if let Some(value) = facts.get(fact, None) {
                context
                    .to_mut()
                    .extra
                    .push(wit::Entry { key: fact.to_string(), value: value.into() });
            }
        }
        context
    }

    /// Compiles and links the code, unless that is done. A plugin stays with the first sandbox
    /// that it is given, and so with its limits.
    pub(crate) fn program(&self, sandbox: &Sandbox) -> Result<Option<&Program>, Failure> {
        let Body::Component { program, .. } = &self.body else {
            return Ok(None);
        };
        let load = || sandbox.load(self.name(), self.sha256(), &self.bytes, &self.is_abandoned);
        program.get_or_try(load).map(Some)
    }

    /// Stops its compile, if that runs where it can be stopped.
    pub(crate) fn abandon_compile(&self) {
        self.is_abandoned.store(true, Ordering::Relaxed);
    }

    /// The same plugin, free to be compiled in another sandbox.
    pub(crate) fn uncompiled(&self) -> Self {
        let body = match &self.body {
            Body::Component { outline, .. } => {
                Body::Component { outline: outline.clone(), program: Box::new(OnceVerdict::new()) }
            }
            Body::Markdown(text) => Body::Markdown(text.clone()),
        };
        let (manifest, tool_notes) = (self.manifest.clone(), self.tool_notes.clone());
        Self::new(Parsed { manifest, body, tool_notes }, self.bytes.clone())
    }

    /// The contribution for `context`, or for one turn in it, from a fresh instance, normalised
    /// and checked.
    pub(crate) fn call(
        &self,
        sandbox: &Sandbox,
        context: &wit::Context,
        turn: Option<&wit::Turn>,
        seed: Seed,
    ) -> Call<Contribution> {
        let raw = match self.program(sandbox) {
            Ok(Some(program)) => program.call(context, turn, seed),
            Ok(None) => {
                let templates = &self.markdown().expect("it has no code").templates;
                let text = templates.call(context, turn, sandbox.limits().text_bytes);
                Call::without_code(text.map_err(Failure::Plugin))
            }
            Err(error) => Call::without_code(Err(error)),
        };
        let mut usage = raw.usage;
        let result = raw.result.and_then(|text| {
            usage.text_bytes = text.text_bytes();
            Contribution::check(&text, sandbox.limits().text_bytes).map_err(Failure::Plugin)
        });
        Call { result, usage, log: raw.log }
    }

    /// The edit of one tool, from a fresh instance, normalised and checked. The price of the check
    /// is added to `check_fuel`.
    pub(crate) fn call_tool(
        &self,
        sandbox: &Sandbox,
        context: &wit::Context,
        tool: &wit::Tool,
        seed: Seed,
        check_fuel: &mut u64,
    ) -> Call<ToolEdit> {
        let max_bytes = sandbox.limits().text_bytes;
        let raw = match self.program(sandbox) {
            Ok(Some(program)) => program.call_tool(context, tool, seed),
            Ok(None) => Call::without_code(
                self.tool_notes.call(context, &tool.name, max_bytes).map_err(Failure::Plugin),
            ),
            Err(error) => Call::without_code(Err(error)),
        };
        let (mut usage, mut steps) = (raw.usage, 0);
        let result = raw.result.and_then(|edit| {
            usage.text_bytes = edit.text_bytes_beyond(tool);
            let read = edit.schema.as_ref().map_or(0, |schema| schema.len() + tool.schema.len());
            *check_fuel += FUEL_PER_SCHEMA_BYTE * read as u64;
            ToolEdit::check(&edit, tool, max_bytes, &mut steps).map_err(Failure::Plugin)
        });
        *check_fuel += FUEL_PER_SCHEMA_STEP * steps as u64;
        Call { result, usage, log: raw.log }
    }
}

fn no_front_matter() -> Error {
    Error::new(Code::NOT_A_PLUGIN, "this Markdown file has no front matter, so it is not a plugin")
        .with_hint("start it with its manifest between two `+++` lines")
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The name of a Markdown plugin whose manifest gives none. `host add` writes `acme.md` as
/// `acme-1.0.0.md`, which must not rename it.
pub(crate) fn default_name(path: &Path) -> String {
    let stem = file_stem(path);
    let mut hyphens = stem.match_indices('-').map(|(at, _)| at);
    let version = hyphens.find(|at| semver::Version::parse(&stem[at + 1..]).is_ok());
    stem[..version.unwrap_or(stem.len())].into()
}

/// The name of a plugin whose manifest cannot be read.
pub(crate) fn file_stem(path: &Path) -> String {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    crate::base::text::printable(&stem.to_lowercase(), 255)
}
