//! Takes prompt settings from an OpenClaw configuration.
//!
//! That file holds secrets. Only the keys named here are read, and no message quotes its text.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{AgentConfig, CONFIG_BYTES, Config};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::files::{Location, ReadLog};
use crate::base::text::printable;
use crate::engine::request::DEFAULT_AGENT;

const MAX_DEPTH: usize = 128;
const COUNT: &str = "a whole number";
const STRING: &str = "a string";

/// What an import leaves beside the keys of `host.toml`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Imported {
    /// `provider/model` by agent. The empty name has the default.
    pub models: BTreeMap<String, String>,
    pub diagnostics: Vec<Diagnostic>,
}

struct Importer<'a> {
    root: &'a Value,
    base: &'a Path,
    log: &'a ReadLog,
    taken: Vec<String>,
    models: BTreeMap<String, String>,
}

/// Fills in what `config` leaves unset.
pub(crate) fn import(path: &Path, config: &mut Config, log: &ReadLog) -> Result<()> {
    let root =
        parse(&log.read_text(path, CONFIG_BYTES)?).map_err(|error| error.at(path.display()))?;
    let base = path.parent().unwrap_or(Path::new(""));
    let mut importer =
        Importer { root: &root, base, log, taken: Vec::new(), models: BTreeMap::new() };
    importer.fill(config).map_err(|error| error.at(path.display()))?;

    let taken =
        if importer.taken.is_empty() { "no keys".into() } else { importer.taken.join(", ") };
    let message = printable(&format!("took {taken} from {}", path.display()), 8000);
    let mut diagnostics = vec![Diagnostic::info(Code::OPENCLAW_IMPORT, message)];
    if [&root, &root["agents"], &root["agents"]["defaults"], &root["skills"]]
        .iter()
        .any(|table| table.get("$include").is_some())
    {
        let message = format!(
            "{}: `$include` is not followed, so keys in those files are not taken",
            path.display()
        );
        diagnostics.push(
            Diagnostic::warning(Code::OPENCLAW_IMPORT, message).with_hint("set them in host.toml"),
        );
    }
    config.imported = Imported { models: importer.models, diagnostics };
    Ok(())
}

fn parse(text: &str) -> Result<Value> {
    if nesting(text) > MAX_DEPTH {
        return Err(invalid(format!("is nested more than {MAX_DEPTH} deep")));
    }
    let parsed = json5::from_str::<serde_json::Map<String, Value>>(text).map_err(|error| {
        let at = error
            .position()
            .map(|at| format!(" at line {}, column {}", at.line + 1, at.column + 1));
        invalid(format!("not a valid JSON5 object{}", at.unwrap_or_default()))
    })?;
    Ok(Value::Object(parsed))
}

/// The JSON5 parser recurses without a limit of its own. Strings and comments do not count.
fn nesting(text: &str) -> usize {
    let tokens =
        r#"(?s)"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|//[^\n\r\u{2028}\u{2029}]*|/\*.*?\*/|[\[\]{}]"#;
    let tokens = regex::Regex::new(tokens).expect("the pattern is valid");
    let depths = tokens.find_iter(text).scan(0_usize, |depth, token| {
        match token.as_str() {
            "[" | "{" => *depth += 1,
            "]" | "}" => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some(*depth)
    });
    depths.max().unwrap_or(0)
}

impl Importer<'_> {
    fn fill(&mut self, config: &mut Config) -> Result<()> {
        let own = config.top_level();
        let mut top = own.clone();
        self.fill_agent("", "/agents/defaults", &mut top)?;
        self.take(
            &mut top.personality,
            "/plugins/entries/openai/config/personality",
            "friendly, on or off",
        )?;
        self.take(&mut top.skills.max_chars, "/skills/limits/maxSkillsPromptChars", COUNT)?;
        self.take(&mut top.skills.max_count, "/skills/limits/maxSkillsInPrompt", COUNT)?;
        if top.skills.dirs.is_none() {
            let mut extra: Option<Vec<PathBuf>> = None;
            self.take(&mut extra, "/skills/load/extraDirs", "a list of paths")?;
            let managed = Some(self.base.join("skills")).filter(|path| self.log.is_dir(path));
            // There the later folder wins; here, the earlier.
            let extra = extra.into_iter().flatten().rev().map(|path| self.locate(path));
            top.skills.dirs = Some(
                managed
                    .map(|path| Location { is_imported: true, ..path.into() })
                    .into_iter()
                    .chain(extra)
                    .collect(),
            );
        }

        let agents = self.agents();
        let main =
            agents.iter().find(|(name, _)| name == DEFAULT_AGENT).map(|(_, pointer)| pointer);
        for (name, pointer) in &agents {
            let agent = config.agents.entry(name.clone()).or_default();
            // So that the top level of host.toml wins over this agent's keys too.
            *agent = agent.or(&own);
            self.fill_agent(name, pointer, agent)?;
            // OpenClaw's agents never share a workspace, and with it their memory.
            if agent.workspace.is_none() && main != Some(pointer) {
                let inside =
                    top.workspace.as_ref().map(|shared| Path::new(&shared.written).join(name));
                agent.workspace =
                    Some(self.locate(inside.unwrap_or_else(|| format!("workspace-{name}").into())));
            }
        }
        config.workspace = top.workspace.or_else(|| Some(self.locate("workspace".into())));
        (config.personality, config.bootstrap, config.skills, config.facts) =
            (top.personality, top.bootstrap, top.skills, top.facts);
        Ok(())
    }

    fn locate(&self, path: PathBuf) -> Location {
        let mut location = Location { is_imported: true, ..path.into() };
        location.anchor(self.base);
        location
    }

    /// Each agent's name and JSON pointer. With no `main`, the default or first one stands for it.
    fn agents(&self) -> Vec<(String, String)> {
        let listed = self.root["agents"]["list"].as_array().into_iter().flatten().enumerate();
        let listed = listed.filter_map(|(index, agent)| {
            Some((agent["id"].as_str()?.to_owned(), format!("/agents/list/{index}")))
        });
        let keyed = self.root["agents"]["entries"].as_object().into_iter().flatten();
        let keyed = keyed.map(|(id, _)| {
            (id.clone(), format!("/agents/entries/{}", id.replace('~', "~0").replace('/', "~1")))
        });
        let mut agents: Vec<_> = keyed.chain(listed).collect();
        let is_default = |pointer: &str| {
            self.root.pointer(pointer).is_some_and(|agent| agent["default"] == true)
        };
        if agents.iter().all(|(name, _)| name != DEFAULT_AGENT)
            && let Some((_, pointer)) =
                agents.iter().find(|(_, pointer)| is_default(pointer)).or(agents.first())
        {
            agents.push((DEFAULT_AGENT.into(), pointer.clone()));
        }
        agents
    }

    fn fill_agent(&mut self, name: &str, table: &str, agent: &mut AgentConfig) -> Result<()> {
        let key = |key: &str| format!("{table}/{key}");
        let mut workspace: Option<PathBuf> = None;
        if agent.workspace.is_none() && self.take(&mut workspace, &key("workspace"), "a path")? {
            agent.workspace = workspace.map(|path| self.locate(path));
        }
        let mut model = None;
        let is_table = self.root.pointer(&key("model")).is_some_and(Value::is_object);
        self.take(&mut model, &key(if is_table { "model/primary" } else { "model" }), STRING)?;
        self.models.extend(model.map(|model| (name.into(), model)));

        self.take(&mut agent.bootstrap.max_chars, &key("bootstrapMaxChars"), COUNT)?;
        self.take(&mut agent.bootstrap.total_max_chars, &key("bootstrapTotalMaxChars"), COUNT)?;
        self.take(
            &mut agent.bootstrap.truncation_warning,
            &key("bootstrapPromptTruncationWarning"),
            "off, once or always",
        )?;
        self.take(
            &mut agent.facts.heartbeats,
            &key("heartbeat/includeSystemPromptSection"),
            "true or false",
        )?;
        self.take(&mut agent.skills.max_chars, &key("skillsLimits/maxSkillsPromptChars"), COUNT)?;
        self.take(&mut agent.facts.time_zone, &key("userTimezone"), STRING)?;
        self.take(&mut agent.facts.time_format, &key("timeFormat"), "auto, 12 or 24")?;
        self.take(
            &mut agent.personality,
            &key("promptOverlays/gpt5/personality"),
            "friendly, on or off",
        )?;
        Ok(())
    }

    /// Fills an empty `slot` from the value at `pointer`, and says whether it did.
    fn take<T: DeserializeOwned>(
        &mut self,
        slot: &mut Option<T>,
        pointer: &str,
        expected: &str,
    ) -> Result<bool> {
        let Some(value) =
            self.root.pointer(pointer).filter(|value| slot.is_none() && !value.is_null())
        else {
            return Ok(false);
        };
        let key = printable(&pointer[1..].replace('/', "."), 200);
        *slot = Some(
            T::deserialize(value).map_err(|_| invalid(format!("`{key}` must be {expected}")))?,
        );
        if !self.taken.contains(&key) {
            self.taken.push(key);
        }
        Ok(true)
    }
}

fn invalid(message: String) -> Error {
    Error::new(Code::INVALID_CONFIG, message)
        .with_hint("correct it there; its values are never shown here, since it holds secrets")
}
