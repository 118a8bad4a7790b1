//! A skill's front matter, as people really write it.
//!
//! Much of it is not valid YAML (`description: Tidy logs. Trigger: disk full`), and some that is
//! would lose text (`description: Fix bug #12`). So each top-level key is read on its own, and a
//! plain value is taken as it stands.

use std::collections::BTreeMap;

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::{Yaml, YamlLoader};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::{normalize, unicode};
use crate::engine::request::Facts;

/// OpenClaw's key under `metadata`, and the names that it had before.
const METADATA_KEYS: [&str; 4] = ["openclaw", "clawdbot", "moltbot", "clawdis"];
const MAX_YAML_DEPTH: usize = 32;

/// Keys that skills have. In any letter case, one of these ends a description.
const KNOWN_KEYS: &str = "agent allowed-tools argument-hint author authors category \
    command-arg-mode command-dispatch command-tool compatibility dependencies \
    disable-model-invocation emoji homepage hooks keywords licence license maintainer metadata \
    model name repository tags user-invocable version";

/// Each operating system, then its other names.
const SYSTEMS: [&[&str]; 10] = [
    &["aix"],
    &["android"],
    &["freebsd"],
    &["ios"],
    &["linux", "debian", "ubuntu", "wsl"],
    &["macos", "darwin", "mac", "mac os", "macosx", "osx"],
    &["netbsd"],
    &["openbsd"],
    &["solaris", "sunos"],
    &["windows", "win", "win32", "win64"],
];

pub(super) struct FrontMatter {
    pub name: String,
    /// On one line.
    pub description: String,
    /// What OpenClaw's `skills.entries` calls it, if not by its name.
    pub key: Option<String>,
    pub hidden_from_model: bool,
    pub requirements: Requirements,
    pub metadata_problem: Option<String>,
}

/// What a skill needs of the agent's machine.
#[derive(Default)]
pub(super) struct Requirements {
    os: Vec<String>,
    programs: Vec<String>,
    any_program: Vec<String>,
    variables: Vec<String>,
}

impl FrontMatter {
    pub fn parse(text: &str, folder_name: &str) -> Result<Self> {
        let text = normalize(text);
        let fields = split_fields(&text)?;
        let value =
            |key: &str| fields.get(key).map(|raw| scalar(raw)).filter(|value| !value.is_empty());
        let metadata = fields.get("metadata").map(|raw| load_metadata(raw)).transpose();
        let ours = metadata.iter().flatten().next().map(own_part);
        let hidden = value("disable-model-invocation").unwrap_or_default().to_lowercase();
        let without_comment = |name: String| name.split(" #").next().unwrap_or_default().into();
        Ok(Self {
            name: value("name").map_or_else(|| one_line(folder_name), without_comment),
            description: value("description")
                .ok_or_else(|| invalid("the front matter has no `description`"))?,
            hidden_from_model: matches!(
                hidden.split_whitespace().next(),
                Some("true" | "yes" | "on" | "1")
            ),
            key: ours.and_then(|ours| ours["skillKey"].as_str()).map(one_line),
            requirements: ours.map(Requirements::from_metadata).unwrap_or_default(),
            metadata_problem: metadata.err(),
        })
    }
}

/// Each top-level key, in lower case, with all the text up to the next one.
fn split_fields(text: &str) -> Result<BTreeMap<String, String>> {
    let mut lines = text.lines().peekable();
    if lines.next() != Some("---") {
        return Err(invalid("there is no opening `---`, so it has no front matter"));
    }
    let indent = lines.peek().map_or("", |first| &first[..first.len() - first.trim_start().len()]);
    let mut fields: BTreeMap<String, String> = BTreeMap::new();
    let mut current = String::new();
    for line in lines {
        if line == "---" || line == "..." {
            return Ok(fields);
        }
        let line = line.strip_prefix(indent).unwrap_or(line);
        let so_far = fields.get(&current).map_or("", |raw| raw.trim_start());
        match key_and_value(line).filter(|(key, _)| !continues(&current, so_far, line, key)) {
            Some((key, value)) => {
                current = key;
                if fields.insert(current.clone(), value.into()).is_some()
                    && matches!(&*current, "name" | "description")
                {
                    return Err(invalid(&format!("`{current}` is given twice")));
                }
            }
            None if line.starts_with('#') && !so_far.starts_with(['|', '>']) => {}
            None => fields.entry(current.clone()).or_default().extend(["\n ", line]),
        }
    }
    Err(invalid("the front matter has no closing `---`"))
}

fn key_and_value(line: &str) -> Option<(String, &str)> {
    let (key, value) = line.split_once(':').filter(|(_, value)| !value.starts_with("//"))?;
    let key = key.trim_end().trim_matches(['"', '\'']);
    let is_key =
        !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    is_key.then(|| (key.to_lowercase().replace('_', "-"), value))
}

/// Whether a line that looks like a key is more of the field above: pasted JSON, or a description
/// that goes on with `Trigger: ...`.
fn continues(field: &str, so_far: &str, line: &str, key: &str) -> bool {
    let is_prose =
        line.starts_with(char::is_uppercase) && KNOWN_KEYS.split(' ').all(|known| known != key);
    (so_far.starts_with('{') && line.starts_with('"'))
        || (field == "description" && is_prose && !is_closed(so_far))
}

/// Whether the value's own form has ended it: it is in quotes, or is an indented block.
fn is_closed(raw: &str) -> bool {
    let is_quoted = |quote: char| raw.strip_prefix(quote).is_some_and(|it| it.ends_with(quote));
    let is_indented = || raw.split_once('\n').is_some_and(|(_, block)| block.starts_with("  "));
    is_quoted('"') || is_quoted('\'') || (raw.starts_with(['|', '>']) && is_indented())
}

fn scalar(raw: &str) -> String {
    let (first, rest) = raw.trim_start().split_once('\n').unwrap_or((raw.trim_start(), ""));
    let marks = first.split(" #").next().unwrap_or_default().trim_end();
    if marks.starts_with(['|', '>']) && marks[1..].chars().all(|c| "+-123456789".contains(c)) {
        return one_line(rest);
    }
    let parsed =
        first.starts_with(['"', '\'']).then(|| load_value(raw).ok()?.into_string()).flatten();
    one_line(parsed.as_deref().unwrap_or(raw))
}

/// Some write it as JSON inside a string.
fn load_metadata(raw: &str) -> Result<Yaml, String> {
    match load_value(raw)? {
        Yaml::String(json) => load_value(&one_line(&json)),
        parsed => Ok(parsed),
    }
}

fn own_part(metadata: &Yaml) -> &Yaml {
    let mut parts = METADATA_KEYS.into_iter().map(|key| &metadata[key]);
    parts.find(|value| !value.is_badvalue()).unwrap_or(metadata)
}

fn one_line(text: &str) -> String {
    let spaced = text.replace(|c: char| c.is_ascii() && unicode::is_invisible(c), " ");
    spaced.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn load_value(raw: &str) -> Result<Yaml, String> {
    let document = format!("value: {raw}\n");
    // The loader recurses and copies aliases, so a hostile file must not reach it.
    let mut parser = Parser::new_from_str(&document);
    let mut depth = 0;
    loop {
        match parser.next_token().map_err(|error| error.info().to_owned())?.0 {
            Event::StreamEnd => break,
            Event::Alias(_) => return Err("it uses a YAML alias".into()),
            Event::MappingStart(..) | Event::SequenceStart(..) if depth == MAX_YAML_DEPTH => {
                return Err(format!("it is nested more than {MAX_YAML_DEPTH} deep"));
            }
            Event::MappingStart(..) | Event::SequenceStart(..) => depth += 1,
            Event::MappingEnd | Event::SequenceEnd => depth -= 1,
            _ => {}
        }
    }
    let documents =
        YamlLoader::load_from_str(&document).map_err(|error| error.info().to_owned())?;
    Ok(documents.first().map_or(Yaml::Null, |document| document["value"].clone()))
}

impl Requirements {
    fn from_metadata(metadata: &Yaml) -> Self {
        let mut os = words(&metadata["os"]);
        // A word that names no system, such as `any` or `cross-platform`, may cover this one.
        if os.iter().any(|name| system(name).is_none()) {
            os.clear();
        }
        if metadata["always"].as_bool() == Some(true) {
            return Self { os, ..Self::default() };
        }
        let requires = &metadata["requires"];
        Self {
            os,
            programs: words(&requires["bins"]),
            any_program: words(&requires["anyBins"]),
            variables: words(&requires["env"]),
        }
    }

    /// The first need that the facts rule out. A fact that is not given rules out nothing: the
    /// agent may run on another machine, so this one is never asked.
    pub fn unmet(&self, facts: &Facts) -> Option<String> {
        if let Some(os) = &facts.os
            && !self.os.is_empty()
            && self.os.iter().all(|wanted| system(wanted) != system(os))
        {
            return Some(format!("it is for {}, not {os}", self.os.join(" or ")));
        }
        if let Some(programs) = &facts.programs {
            if let Some(missing) = self.programs.iter().find(|name| !programs.contains(name)) {
                return Some(format!("it needs the program `{missing}`"));
            }
            if !self.any_program.is_empty()
                && !self.any_program.iter().any(|name| programs.contains(name))
            {
                return Some(format!(
                    "it needs one of the programs {}",
                    self.any_program.join(", ")
                ));
            }
        }
        let variables = facts.variables.as_ref()?;
        let missing = self.variables.iter().find(|name| !variables.contains(name))?;
        Some(format!("it needs the variable `{missing}`"))
    }
}

/// A list, or one string with commas.
fn words(value: &Yaml) -> Vec<String> {
    let items = value.as_vec().map_or(std::slice::from_ref(value), Vec::as_slice);
    let words = items.iter().filter_map(Yaml::as_str).flat_map(|text| text.split(','));
    words.map(one_line).filter(|word| !word.is_empty()).collect()
}

fn system(name: &str) -> Option<&'static str> {
    let name = name.trim().to_lowercase();
    SYSTEMS.into_iter().find(|names| names.contains(&&*name)).map(|names| names[0])
}

fn invalid(problem: &str) -> Error {
    Error::new(Code::SKILL_INVALID, problem)
}
