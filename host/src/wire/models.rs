//! What each model caches and takes: our dated table, under the operator's `[models]`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use super::api::{Api, Caching};
use super::hint::{Effort, Hint};
use crate::base::diagnostic::Code;
use crate::base::glob::Patterns;
use crate::base::model_id::ModelId;
use crate::base::parse::from_toml;
use crate::base::words::words;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Table {
    as_of: String,
    models: ModelOverrides,
}

static BUILT_IN: LazyLock<Table> = LazyLock::new(|| {
    from_toml(include_str!("models.toml"), &[], Code::INVALID_CONFIG).expect("the table is valid")
});

words! {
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
    /// `aliases` and `overrides` are the operator's, whose tables may also name an alias.
    pub fn of(model: &str, aliases: &BTreeMap<String, String>, overrides: &ModelOverrides) -> Self {
        let (id, unaliased) = (ModelId::with_aliases(model, aliases), ModelId::new(model));
        let own = overrides.0.iter();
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

    /// In tokens, if it is known.
    pub fn cache_minimum(&self) -> Option<usize> {
        match self.cache_minimum? {
            Minimum::Tokens(tokens) => Some(tokens),
            Minimum::Unknown(_) => None,
        }
    }

    pub(super) fn takes_breakpoints(&self, api: Api) -> bool {
        self.breakpoints == Some(true)
            && api.layout().caching != Caching::Explicit
            && self.speaks(api)
    }

    pub(super) fn takes_beside_tools(&self, api: Api, hint: Hint) -> bool {
        !matches!(
            (api, hint, self.chat_effort_with_tools),
            (Api::Chat, Hint::Effort(_), Some(false))
        )
    }

    /// `asked`, or the nearest that the model takes. `None` if it is not known to take any.
    pub(super) fn nearest_hint(&self, api: Api, asked: Hint) -> Option<Hint> {
        match asked {
            _ if !self.speaks(api) => None,
            Hint::Verbosity(_) => (self.verbosity == Some(true)).then_some(asked),
            Hint::Effort(asked) => {
                let efforts = self.efforts.iter().flatten().copied();
                let up_to_it = efforts.clone().filter(|effort| *effort <= asked).max();
                up_to_it.or(efforts.min()).map(Hint::Effort)
            }
        }
    }
}

/// The month that our table is of.
pub(crate) fn table_date() -> &'static str {
    &BUILT_IN.as_of
}
