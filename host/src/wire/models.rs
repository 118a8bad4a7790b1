//! What each model caches and takes: the operator's `[models]`, our dated table, then plugins' `[model]`.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::LazyLock;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::api::{Api, Caching, FieldPath, ThinkingField};
use super::hint::{Effort, Hint};
use crate::base::diagnostic::Code;
use crate::base::glob::ByModel;
use crate::base::layered::layered;
use crate::base::model_id::ModelId;
use crate::base::parse::from_toml;
use crate::base::words::words;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Table {
    as_of: String,
    models: ByModel<ModelFacts>,
}

static BUILT_IN: LazyLock<Table> = LazyLock::new(|| {
    from_toml(include_str!("models.toml"), &[], Code::INVALID_CONFIG).expect("the table is valid")
});

words! {
    enum Unknown {
        Unknown = "unknown",
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number of tokens, or \"unknown\"")]
enum Minimum {
    Tokens(usize),
    Unknown(Unknown),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "f64")]
struct Temperature(f64);

impl TryFrom<f64> for Temperature {
    type Error = &'static str;

    fn try_from(number: f64) -> Result<Self, Self::Error> {
        (0.0..=2.0).contains(&number).then_some(Self(number)).ok_or("expected a number from 0 to 2")
    }
}

layered! {
    /// What a model caches and takes.
    #[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
    #[serde(deny_unknown_fields, rename_all = "kebab-case")]
    pub(crate) struct ModelFacts {
        /// The shortest prefix that is cached, in tokens, or `"unknown"`.
        cache_minimum: Option<Minimum>,
        /// The cached count is a multiple of so many tokens.
        cache_block: Option<NonZeroU32>,
        /// For how many seconds an idle cache is kept, unless the request asks for longer.
        cache_lifetime: Option<u32>,
        /// The reasoning efforts that it takes.
        efforts: Option<Vec<Effort>>,
        /// Whether it takes OpenAI's `verbosity`.
        verbosity: Option<bool>,
        /// The field that switches its thinking, or `"none"`.
        thinking: Option<ThinkingField>,
        /// Whether it takes the hint `temperature`.
        temperature: Option<bool>,
        /// Whether it takes the hint `top-p`.
        top_p: Option<bool>,
        /// Whether it takes the hint `top-k`.
        top_k: Option<bool>,
        /// Whether it takes the hint `min-p`.
        min_p: Option<bool>,
        /// Whether it takes the hint `presence-penalty`.
        presence_penalty: Option<bool>,
        /// Whether it takes the hint `parallel-tool-calls`.
        parallel_tool_calls: Option<bool>,
        /// The highest temperature that it takes.
        max_temperature: Option<Temperature>,
        /// `false` if it refuses an effort together with a temperature or another sampling setting.
        effort_with_sampling: Option<bool>,
        /// `false` if it refuses sampling settings while it thinks.
        sampling_with_thinking: Option<bool>,
        /// `false` if it refuses a temperature together with a top-p.
        temperature_with_top_p: Option<bool>,
        /// Whether it takes OpenAI's explicit cache breakpoints.
        breakpoints: Option<bool>,
        /// `false` if Chat Completions refuses an effort together with tools.
        chat_effort_with_tools: Option<bool>,
        /// Whether Chat Completions refuses tools even with the effort left out, so that it must be `none`.
        chat_tools_need_effort_none: Option<bool>,
        /// The highest effort that it takes on Chat Completions.
        chat_max_effort: Option<Effort>,
        /// The highest effort that it takes when the request switches thinking off.
        max_effort_without_thinking: Option<Effort>,
        /// Whether it takes a system message after the conversation has begun.
        late_system: Option<bool>,
        /// `false` if it takes a late system message, but often does not act on it.
        heeds_late_system: Option<bool>,
        /// `false` if it ignores an update wherever that stands.
        heeds_updates: Option<bool>,
        /// It has no effect, since we add no user's message after a tool's result.
        user_after_tool: Option<bool>,
        /// Whether it refuses its own thinking blocks behind a prefix that has changed.
        binds_thinking: Option<bool>,
        #[serde(skip)]
        is_claude: Option<bool>,
        /// The APIs on which it takes those fields. Default: all.
        apis: Option<Vec<Api>>,
    }
}

impl ModelFacts {
    /// `aliases` and `overrides` are the operator's, whose tables may also name an alias.
    pub fn of(model: &str, aliases: &BTreeMap<String, String>, overrides: &ByModel<Self>) -> Self {
        let (id, unaliased) = (ModelId::with_aliases(model, aliases), ModelId::new(model));
        let by_id = Self { is_claude: Some(id.is_claude()), ..Self::default() };
        let own = overrides.matching(&[&id, &unaliased]).fold(by_id, Self::or);
        BUILT_IN.models.matching(&[&id]).fold(own, Self::or)
    }

    /// The same with a plugin's table. Its `apis` limit that table alone.
    pub fn or_declared(self, declared: &Self, api: Option<Api>) -> Self {
        match api.is_none_or(|api| declared.speaks(api)) {
            true => Self { apis: self.apis.clone(), ..self.or(declared) },
            false => self,
        }
    }

    /// The keys that are given, as TOML.
    pub fn given(&self) -> toml::Table {
        toml::Table::try_from(self).unwrap_or_default()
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

    /// In tokens.
    pub fn cache_block(&self) -> u64 {
        self.cache_block.map_or(1, |tokens| tokens.get().into())
    }

    pub fn cache_lifetime(&self) -> Option<Duration> {
        self.cache_lifetime.map(|seconds| Duration::from_secs(seconds.into()))
    }

    pub fn takes_breakpoints(&self, api: Api) -> bool {
        self.breakpoints == Some(true)
            && api.layout().caching != Caching::Explicit
            && self.speaks(api)
    }

    /// `None` if that is not known.
    pub fn takes_late_system(&self, api: Api) -> Option<bool> {
        match api.layout().has_late_system {
            true => self.late_system.filter(|_| self.speaks(api)),
            false => Some(false),
        }
    }

    pub fn heeds_late_system(&self, api: Api) -> bool {
        self.takes_late_system(api) == Some(true) && self.heeds_late_system != Some(false)
    }

    pub fn heeds_updates(&self) -> bool {
        self.heeds_updates != Some(false)
    }

    pub fn is_claude(&self) -> bool {
        self.is_claude == Some(true)
    }

    pub fn binds_thinking(&self) -> bool {
        self.binds_thinking == Some(true)
    }

    pub(super) fn takes_effort_with_tools(&self, api: Api) -> bool {
        api != Api::OpenAiChat || self.chat_effort_with_tools != Some(false)
    }

    pub(super) fn tools_need_effort_none(&self, api: Api) -> bool {
        !self.takes_effort_with_tools(api) && self.chat_tools_need_effort_none == Some(true)
    }

    pub(super) fn takes_effort(&self, effort: Effort) -> bool {
        self.efforts.iter().flatten().any(|known| *known == effort)
    }

    pub(super) fn takes_effort_with_sampling(&self) -> bool {
        self.effort_with_sampling != Some(false)
    }

    pub(super) fn takes_sampling_with_thinking(&self) -> bool {
        self.sampling_with_thinking != Some(false)
    }

    pub(super) fn takes_temperature_with_top_p(&self) -> bool {
        self.temperature_with_top_p != Some(false)
    }

    pub(super) fn thinking_field(&self, api: Api, is_on: bool) -> Option<ThinkingField> {
        api.dialect().thinking_field(self.thinking?, is_on)
    }

    pub(super) fn takes_without_thinking(&self, effort: Effort) -> bool {
        self.max_effort_without_thinking.is_none_or(|highest| effort <= highest)
    }

    /// Where `api` takes a hint, if it has a field for it.
    pub(super) fn hint_field(&self, api: Api, key: &str, hint: Hint) -> Option<FieldPath> {
        match hint {
            Hint::Thinking(on) => self.thinking_field(api, on)?.path(),
            _ => api.hint_field(key),
        }
    }

    /// `asked`, or the nearest that the model takes and that `fits` the rest of the request.
    /// `None` if it is not known to take any. `by_default` stands for a fact that is not known.
    pub(super) fn nearest_hint(
        &self,
        api: Api,
        asked: Hint,
        by_default: bool,
        fits: impl Fn(Effort) -> bool,
    ) -> Option<Hint> {
        let if_taken = |fact: Option<bool>| fact.unwrap_or(by_default).then_some(asked);
        match asked {
            _ if !self.speaks(api) => None,
            Hint::Verbosity(_) => if_taken(self.verbosity),
            Hint::Thinking(_) => self.thinking.map(|_| asked),
            Hint::Temperature(asked) => {
                let highest = self.max_temperature.map_or(asked, |it| it.0);
                if_taken(self.temperature).map(|_| Hint::Temperature(asked.min(highest)))
            }
            Hint::TopP(_) => if_taken(self.top_p),
            Hint::TopK(_) => if_taken(self.top_k),
            Hint::MinP(_) => if_taken(self.min_p),
            Hint::PresencePenalty(_) => if_taken(self.presence_penalty),
            Hint::ParallelToolCalls(_) => if_taken(self.parallel_tool_calls),
            Hint::Effort(asked) => {
                let highest =
                    self.chat_max_effort.filter(|_| api == Api::OpenAiChat).unwrap_or(Effort::Max);
                let efforts = self.efforts.iter().flatten().copied();
                let efforts = efforts.filter(|it| *it <= highest && fits(*it));
                let up_to_it = efforts.clone().filter(|effort| *effort <= asked).max();
                up_to_it.or(efforts.min()).map(Hint::Effort)
            }
        }
    }
}

/// The globs of the models that our table knows.
pub(crate) fn known_globs() -> impl Iterator<Item = &'static str> {
    BUILT_IN.models.globs()
}

/// The month that our table is of.
pub(crate) fn table_date() -> &'static str {
    &BUILT_IN.as_of
}
