use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Debug;

use prompt_host_sdk::{
    Context, Contribution, Mode, Plugin, Section, Turn, TurnContribution, export_plugin, log,
};

use super::{Plain, Text};

type Outcome<T> = Result<T, Box<dyn Error>>;
const _: fn(prompt_host_sdk::Result<u8>) -> Outcome<u8> = |result| result;

struct Stable;

impl Plugin for Stable {
    fn contribute(_: &Context) -> Outcome<Contribution> {
        Ok(Contribution::new())
    }
}

struct TurnAware;

impl Plugin for TurnAware {
    fn contribute(_: &Context) -> Outcome<Contribution> {
        Ok(Contribution::new())
    }

    fn contribute_turn(_: &Context, _: &Turn) -> Outcome<TurnContribution> {
        Ok(TurnContribution::new())
    }
}

export_plugin!(Stable);
export_plugin!(TurnAware, turn);
const _: fn(&str) = log;

implement!(Context, Turn, Mode, Section, Contribution, TurnContribution: Plain + Clone + Debug + Eq);
implement!(Turn, Mode, Contribution, TurnContribution: Default);
implement!(Mode, Section: Copy);

const _: [Mode; 2] = [Mode::Full, Mode::Minimal];
const _: [Section; 3] = [Section::InteractionStyle, Section::ToolCallStyle, Section::ExecutionBias];

fields!(Context {
    provider: String,
    model: String,
    mode: Mode,
    agent: String,
    tools: Vec<String>,
    settings: BTreeMap<String, String>,
    extra: BTreeMap<String, String>,
});
const _: fn(Text) -> Context = Context::new;
const _: fn(Context, Text, Text) -> Context = Context::with_setting;
const _: for<'a> fn(&'a Context, &str) -> Option<&'a str> = Context::setting;
const _: fn(&Context, &str) -> bool = Context::has_tool;

fields!(Turn {
    channel: Option<String>,
    capabilities: Vec<String>,
    phase: Option<String>,
    date: Option<String>,
    message: Option<String>,
    extra: BTreeMap<String, String>,
});

fields!(Contribution {
    stable_prefix: Option<String>,
    dynamic_suffix: Option<String>,
    sections: Vec<(Section, String)>,
    hints: Vec<(String, String)>,
});
const _: fn() -> Contribution = Contribution::new;
const _: [fn(Contribution, Text) -> Contribution; 2] =
    [Contribution::stable_prefix, Contribution::dynamic_suffix];
const _: fn(Contribution, Section, Text) -> Contribution = Contribution::section;
const _: fn(Contribution, Text, Text) -> Contribution = Contribution::hint;

fields!(TurnContribution { dynamic_suffix: Option<String>, hints: Vec<(String, String)> });
const _: fn() -> TurnContribution = TurnContribution::new;
const _: fn(TurnContribution, Text) -> TurnContribution = TurnContribution::dynamic_suffix;
const _: fn(TurnContribution, Text, Text) -> TurnContribution = TurnContribution::hint;
