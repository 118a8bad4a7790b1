//! What each model caches and takes: our dated table, under the operator's `[models]`.

use std::sync::LazyLock;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Api;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::glob::Patterns;
use crate::base::keyword::keywords;
use crate::base::model_id::ModelId;
use crate::base::parse::from_toml;
use crate::base::text::printable;
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::engine::request::Request;
use crate::wire::tokens::{count_tokens, is_exact_for};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Table {
    as_of: String,
    models: ModelOverrides,
}

static BUILT_IN: LazyLock<Table> = LazyLock::new(|| {
    from_toml(include_str!("models.toml"), &[], Code::INVALID_CONFIG).expect("the table is valid")
});

keywords! {
    /// How hard a model reasons, from least to most.
    pub(crate) enum Effort {
        None = "none",
        Minimal = "minimal",
        Low = "low",
        Medium = "medium",
        High = "high",
        Xhigh = "xhigh",
        Max = "max",
    }
}

keywords! {
    enum Unknown {
        Unknown = "unknown",
    }
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number of tokens, or \"unknown\"")]
enum Minimum {
    Tokens(usize),
    Unknown(Unknown),
}

/// Facts about models, by glob of their ids. For each key, the first table that has it wins.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(try_from = "IndexMap<String, ModelFacts>")]
pub(crate) struct ModelOverrides(Vec<(Patterns, ModelFacts)>);

impl TryFrom<IndexMap<String, ModelFacts>> for ModelOverrides {
    type Error = String;

    fn try_from(tables: IndexMap<String, ModelFacts>) -> Result<Self, String> {
        let rules = tables.into_iter().map(|(glob, facts)| Ok((vec![glob].try_into()?, facts)));
        rules.collect::<Result<_, _>>().map(Self)
    }
}

/// What a model caches and takes.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct ModelFacts {
    /// The shortest prefix that is cached, in tokens, or `"unknown"`.
    cache_minimum: Option<Minimum>,
    /// The reasoning efforts that it takes.
    efforts: Option<Vec<Effort>>,
    /// Whether it takes OpenAI's `verbosity`.
    verbosity: Option<bool>,
    /// Whether it takes OpenAI's explicit cache breakpoints.
    breakpoints: Option<bool>,
    /// `false` if Chat Completions refuses an effort together with tools.
    chat_effort_with_tools: Option<bool>,
    /// The APIs on which it takes those fields. Default: all.
    apis: Option<Vec<Api>>,
}

impl ModelFacts {
    pub(crate) fn of(host: &Host, model: &str) -> Self {
        let (id, unaliased) =
            (ModelId::with_aliases(model, &host.config.aliases), ModelId::new(model));
        let own = host.config.models.0.iter();
        let own = own.filter(|(glob, _)| glob.matches(&id) || glob.matches(&unaliased));
        let ours = BUILT_IN.models.0.iter().filter(|(glob, _)| glob.matches(&id));
        own.chain(ours).fold(Self::default(), |known, (_, more)| Self {
            cache_minimum: known.cache_minimum.or(more.cache_minimum),
            efforts: known.efforts.or_else(|| more.efforts.clone()),
            verbosity: known.verbosity.or(more.verbosity),
            breakpoints: known.breakpoints.or(more.breakpoints),
            chat_effort_with_tools: known.chat_effort_with_tools.or(more.chat_effort_with_tools),
            apis: known.apis.or_else(|| more.apis.clone()),
        })
    }

    fn speaks(&self, api: Api) -> bool {
        self.apis.as_ref().is_none_or(|apis| apis.contains(&api))
    }

    pub(crate) fn takes_verbosity(&self, api: Api) -> bool {
        self.verbosity == Some(true) && api != Api::Anthropic && self.speaks(api)
    }

    pub(crate) fn takes_breakpoints(&self, api: Api) -> bool {
        self.breakpoints == Some(true) && api != Api::Anthropic && self.speaks(api)
    }

    pub(crate) fn takes_chat_effort_with_tools(&self) -> bool {
        self.chat_effort_with_tools != Some(false)
    }

    /// The most that the model takes up to `asked`, or else its least.
    pub(crate) fn nearest_effort(&self, api: Api, asked: Effort) -> Option<Effort> {
        let efforts = self.efforts.as_ref().filter(|_| self.speaks(api))?.iter().copied();
        efforts.clone().filter(|effort| *effort <= asked).max().or(efforts.min())
    }
}

/// Says so if the provider will not cache the stable half, or if that cannot be known.
/// It may load the tokenizer.
pub(crate) fn cache_minimum_warning(
    host: &Host,
    request: &Request,
    prompt: &Prompt,
) -> Option<Diagnostic> {
    let model = printable(request.model.trim(), 100);
    let date = &BUILT_IN.as_of;
    let Some(Minimum::Tokens(minimum)) = ModelFacts::of(host, &request.model).cache_minimum else {
        let message = format!("the cache minimum of {model} is unknown (the table is of {date})");
        return Some(Diagnostic::info(Code::CACHE_MINIMUM_UNKNOWN, message));
    };
    let tools = request.tools.iter().filter_map(|tool| serde_json::to_string(tool).ok());
    let tokens =
        tools.map(|tool| count_tokens(&tool)).sum::<usize>() + count_tokens(prompt.stable());
    let is_exact = is_exact_for(&ModelId::with_aliases(&request.model, &host.config.aliases));
    let about = if is_exact && request.tools.is_empty() { "" } else { "about " };
    (tokens < minimum).then(|| {
        let message = format!(
            "the stable half, with the tools, is {about}{tokens} tokens; {model} caches no prefix below {minimum}"
        );
        Diagnostic::warning(Code::BELOW_CACHE_MINIMUM, message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::request::{Mode, Tool};

    #[test]
    fn the_minimum_is_known_overridden_or_unknown() {
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("host.toml");
        let tables = "[models.acme]\ncache-minimum = 300\n[models.o3]\ncache-minimum = \"unknown\"";
        std::fs::write(&config, tables).unwrap();
        let builder = Host::builder().config(config).plugin_dir(folder.path());
        let host = builder.cache_dir(folder.path().join("cache")).build().unwrap();
        let said = |request: Request| {
            let request = request.mode(Mode::None);
            let found = cache_minimum_warning(&host, &request, &host.render(&request).unwrap());
            found.map(|found| found.to_string()).unwrap_or_default()
        };
        for (model, expected) in [
            ("claude-opus-5", "below 512"),
            ("anthropic/claude-sonnet-4.5", "below 1024"),
            ("claude-3-5-haiku-latest", "below 2048"),
            ("claude-opus-4-5@20251101", "below 4096"),
            ("gpt-5.4", "below 1024"),
            ("gemini-3.6-flash", "below 4096"),
            ("acme", "warning[below-cache-minimum]"),
            ("claude-opus-5-5", "info[cache-minimum-unknown]"),
            ("o3", "info[cache-minimum-unknown]"),
        ] {
            let said = said(Request::new(model));
            assert!(said.contains(expected), "{model}: {said}");
        }
        let tools = (0..100).map(|index| Tool::new(format!("tool_{index}")));
        assert_eq!(said(Request::new("acme").tools(tools)), "", "the tools count too");
    }
}
