//! From the way that OpenClaw names a model to its provider and id.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;

use super::keys::{DEFAULTS, Keys, dotted};
use crate::base::diagnostic::Result;

const DEFAULT_PROVIDER: &str = "openai";

/// A model that `agents.defaults.models` lists with no alias gets this one.
const USUAL_ALIASES: [(&str, &str); 8] = [
    ("anthropic/claude-opus-5", "opus"),
    ("anthropic/claude-sonnet-5", "sonnet"),
    ("google/gemini-3-flash-preview", "gemini-flash"),
    ("google/gemini-3.1-flash-lite", "gemini-flash-lite"),
    ("google/gemini-3.1-pro-preview", "gemini"),
    ("openai/gpt-5.4", "gpt"),
    ("openai/gpt-5.4-mini", "gpt-mini"),
    ("openai/gpt-5.4-nano", "gpt-nano"),
];

/// The version that a Claude family's name alone stands for.
const CLAUDE_FAMILIES: [(&str, &str); 4] =
    [("fable", "5-1"), ("haiku", "4-5"), ("opus", "5"), ("sonnet", "5")];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Model {
    pub provider: String,
    pub id: String,
}

/// The models that one agent knows by name.
#[derive(Clone, Default)]
pub(super) struct Catalog {
    /// Each one's alias in lower case, or nothing. For one alias, the last wins.
    aliases: IndexMap<String, String>,
    /// Those of `models.providers` and of `agents.defaults.models`.
    shared: Vec<Model>,
    /// Those of the agent's own `models`.
    own: Vec<Model>,
}

impl Catalog {
    pub fn of_defaults(keys: &mut Keys<'_>) -> Result<Self> {
        let mut catalog = Self::default();
        catalog.shared = catalog.read_table(DEFAULTS, keys)?;
        for (model, alias) in USUAL_ALIASES {
            let entry = &keys.peek(DEFAULTS)["models"][model];
            if entry.is_object()
                && entry["alias"].is_null()
                && catalog.aliases().all(|(taken, _)| taken != alias)
            {
                catalog.aliases.insert(model.into(), alias.into());
            }
        }
        for (provider, table) in keys.children("/models/providers") {
            let models = keys.peek(&table)["models"].as_array().into_iter().flatten();
            let ids = models.filter_map(|model| model["id"].as_str());
            catalog.shared.extend(ids.map(|id| Model::new(provider, id)));
        }
        Ok(catalog)
    }

    /// Each alias, and the name that it stands for.
    pub fn aliases(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        let named = self.aliases.iter().filter(|(_, alias)| !alias.is_empty());
        named.map(|(name, alias)| (alias.as_str(), name.as_str()))
    }

    /// The model of the agent at `table`, or else the default one.
    pub fn model_of(&self, table: Option<&str>, keys: &mut Keys<'_>) -> Result<Option<Model>> {
        let mut catalog = self.clone();
        if let Some(table) = table {
            catalog.own = catalog.read_table(table, keys)?;
        }
        for table in table.into_iter().chain([DEFAULTS]) {
            let key = if keys.peek(table)["model"].is_object() { "model/primary" } else { "model" };
            let pointer = format!("{table}/{key}");
            let Some(name) = keys.text(&pointer)? else { continue };
            return Ok(Some(catalog.resolve(&name).unwrap_or_else(|| {
                let key = dotted(&pointer);
                keys.warn(
                    format!(
                        "`{key}` is not an alias and names no provider, so the provider is assumed to be OpenAI"
                    ),
                    "write it as provider/model",
                );
                Model::new(DEFAULT_PROVIDER, without_profile(&name))
            })));
        }
        Ok(None)
    }

    fn read_table(&mut self, table: &str, keys: &mut Keys<'_>) -> Result<Vec<Model>> {
        let mut listed = Vec::new();
        for (name, entry) in keys.children(&format!("{table}/models")) {
            if name.ends_with("/*") {
                continue;
            }
            listed.extend(name.contains('/').then(|| Model::parse(name)));
            if !keys.peek(&entry)["alias"].is_null() {
                let alias = keys.text(&format!("{entry}/alias"))?.unwrap_or_default();
                self.aliases.shift_remove(name);
                self.aliases.insert(name.into(), alias.to_lowercase());
            }
        }
        Ok(listed)
    }

    /// `None` if nothing says whose model it is.
    fn resolve(&self, written: &str) -> Option<Model> {
        let name = without_profile(written);
        let behind = |alias: &str| {
            let alias = alias.to_lowercase();
            let found = self.aliases().rev().filter(move |(known, _)| *known == alias);
            found.map(|(_, name)| Model::parse(name))
        };
        if let Some(model) = behind(written).chain(behind(name)).next() {
            return Some(model);
        }
        if let Some((provider, id)) = name.split_once('/') {
            let literal = Model::new(provider, id);
            let aliased = behind(id).find(|model| model.provider == literal.provider);
            return aliased.filter(|_| !self.shared.contains(&literal)).or(Some(literal));
        }
        let providers = [&self.own, &self.shared].map(|models| {
            let alike = models.iter().filter(|model| model.id.eq_ignore_ascii_case(name));
            BTreeSet::from_iter(alike.map(|model| model.provider.as_str()))
        });
        let nearest = providers.iter().find(|found| !found.is_empty());
        let sole = nearest.filter(|found| found.len() == 1).and_then(BTreeSet::first);
        sole.map(|provider| Model::new(provider, name))
    }
}

impl Model {
    fn parse(name: &str) -> Self {
        let (provider, id) = name.split_once('/').unwrap_or((DEFAULT_PROVIDER, name));
        Self::new(provider, id)
    }

    fn new(provider: &str, id: &str) -> Self {
        let (provider, id) = (provider.trim().to_lowercase(), id.trim());
        let spelt_out = (provider == "anthropic").then(|| claude_id(&id.to_lowercase())).flatten();
        Self { provider, id: spelt_out.unwrap_or_else(|| id.into()) }
    }
}

/// The full id for a short one such as `opus` or `sonnet-4.6`.
fn claude_id(short: &str) -> Option<String> {
    let (family, version) = short.split_once('-').unwrap_or((short, ""));
    let (_, usual) = CLAUDE_FAMILIES.into_iter().find(|(known, _)| *known == family)?;
    let version = if version.is_empty() { usual } else { version };
    Some(format!("claude-{family}-{}", version.replace('.', "-")))
}

/// Drops `@profile`, which names credentials. A date or a quantisation after `@` is part of the id.
fn without_profile(name: &str) -> &str {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        let id = r"(?:.*/)?[^/@]+(?:@[0-9]{8})?(?:@(?i-u:i?q[0-9]+(?:_[a-z0-9]+)*|[0-9]+bit))?";
        Regex::new(&format!("^({id})(?:@[^/]+)?$")).expect("the pattern is valid")
    });
    NAME.captures(name).and_then(|found| found.get(1)).map_or(name, |id| id.as_str().trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_profile_is_dropped() {
        for (name, kept) in [
            ("openai/gpt-5.4@work", "openai/gpt-5.4"),
            ("opus@me@example.com", "opus"),
            ("vertex/claude-opus-4-5@20251101", "vertex/claude-opus-4-5@20251101"),
            ("vertex/claude-opus-4-5@20251101@work", "vertex/claude-opus-4-5@20251101"),
            ("lmstudio/qwen@Q4_K_M@home", "lmstudio/qwen@Q4_K_M"),
            ("lmstudio/qwen@4bit", "lmstudio/qwen@4bit"),
            ("lmstudio/qwen@4bitter", "lmstudio/qwen"),
            ("workers/@cf/meta/llama", "workers/@cf/meta/llama"),
        ] {
            assert_eq!(without_profile(name), kept);
        }
    }
}
