//! Asks each plugin for its share of a session and of a turn.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::model_id::ModelId;
use crate::engine::host::Host;
use crate::engine::memo::Weigh;
use crate::engine::merge::{Share, put_in_order, withhold};
use crate::engine::plugin::{Contribution, Entry, Loaded, Part, Plugin, Standing};
use crate::engine::prompt::{PluginReport, Status};
use crate::engine::request::{Mode, Personality, Turn};
use crate::engine::sandbox::{Seed, wit};

const MOST_REASONS_LISTED: usize = 8;

/// Told what each plugin costs. Nothing that it is told can reach the prompt.
pub(crate) trait Observer: Send + Sync {
    fn called(&self, plugin: &Plugin, fuel: u64, took: Duration, failure: Option<Code>);
    /// A stable call was saved.
    fn memo_hit(&self, plugin: &Plugin);
}

/// The outcome of a stable call. It depends on the context alone, so a failure is memoised too.
pub(crate) struct Resolved(Result<Contribution>);

impl Weigh for Resolved {
    fn weight(&self) -> usize {
        256 + self.0.as_ref().map_or(1024, Contribution::text_bytes)
    }
}

/// A plugin that takes part in a session.
pub(crate) struct Applied {
    pub share: Share,
    pub loaded: Arc<Loaded>,
    pub context: wit::Context,
}

/// Every plugin's part in a session.
#[derive(Default)]
pub(super) struct Roll {
    /// In merge order.
    pub applied: Vec<Applied>,
    pub reports: Vec<PluginReport>,
    pub diagnostics: Vec<Diagnostic>,
}

enum Outcome {
    Applied(Box<Applied>),
    Skipped(String),
    Failed(Error),
}

impl Roll {
    /// `context` has everything but each plugin's settings.
    pub fn call(
        host: &Host,
        context: &wit::Context,
        mode: Mode,
        personality: Personality,
    ) -> Result<Self> {
        let mut roll = Self::default();
        let model = ModelId::new(&context.model);
        for entry in &host.plugins.entries {
            let outcome = match &entry.standing {
                _ if mode == Mode::None => {
                    Outcome::Skipped("plugins are not called in mode `none`".into())
                }
                Standing::Unused(reason) => Outcome::Skipped(reason.clone()),
                Standing::Broken(error) => Outcome::Failed(error.clone()),
                Standing::InUse(loaded) => match loaded.mismatch(&context.provider, &model) {
                    Some(reason) => Outcome::Skipped(reason),
                    None => roll.resolve(host, loaded, context, personality)?,
                },
            };
            roll.record(entry, outcome);
        }
        put_in_order(&mut roll.applied, |applied| &applied.share);
        if mode != Mode::None && roll.reports.iter().all(|report| report.status == Status::Skipped)
        {
            roll.diagnostics.push(nothing_applied(&context.model, &roll.reports));
        }
        Ok(roll)
    }

    fn resolve(
        &mut self,
        host: &Host,
        loaded: &Arc<Loaded>,
        context: &wit::Context,
        personality: Personality,
    ) -> Result<Outcome> {
        let name = loaded.plugin.name();
        let context = match &loaded.settings {
            Ok(settings) => wit::Context { settings: settings.clone(), ..context.clone() },
            Err(error) => return Ok(Outcome::Failed(error.clone())),
        };
        let key = (name, &context);
        let resolved = match host.contributions.get(&key) {
            Some(resolved) => {
                host.observer.iter().for_each(|observer| observer.memo_hit(&loaded.plugin));
                resolved
            }
            None => host.contributions.insert(&key, Resolved(call(host, loaded, &context, None)?)),
        };
        let mut contribution = match &resolved.0 {
            Ok(contribution) => contribution.clone(),
            Err(error) => return Ok(Outcome::Failed(error.clone())),
        };

        let style = (personality == Personality::Off)
            .then_some((Part::InteractionStyle, "personality is off"));
        let sections = Part::SECTIONS.into_iter().map(|(part, _)| (part, "the section is dropped"));
        let dropped = sections
            .filter(|(part, _)| host.config.sections.drop.iter().any(|id| id == part.as_str()));
        let withheld = withhold(
            name,
            &mut contribution,
            style.into_iter().chain(dropped).chain(denied(loaded)),
        );
        let idle = contribution.is_empty() && !loaded.plugin.is_turn_aware();
        let reason = withheld.first().map(|first| first.message[name.len() + 2..].to_owned());
        self.diagnostics.extend(withheld);
        if idle {
            return Ok(Outcome::Skipped(
                reason.unwrap_or_else(|| "it contributes nothing to this request".into()),
            ));
        }
        let share = Share { plugin: name.into(), priority: loaded.priority(), contribution };
        Ok(Outcome::Applied(Box::new(Applied { share, loaded: Arc::clone(loaded), context })))
    }

    fn record(&mut self, entry: &Arc<Entry>, outcome: Outcome) {
        let (status, reason) = match outcome {
            Outcome::Applied(applied) => {
                self.applied.push(*applied);
                (Status::Applied, None)
            }
            Outcome::Skipped(reason) => (Status::Skipped, Some(reason)),
            Outcome::Failed(error) => {
                let reason = error.to_string();
                self.diagnostics.push(plugin_failure(&entry.name, error));
                (Status::Failed, Some(reason))
            }
        };
        self.reports.push(PluginReport { entry: Arc::clone(entry), status, reason });
    }
}

impl Applied {
    pub fn is_turn_aware(&self) -> bool {
        self.loaded.plugin.is_turn_aware()
    }

    /// This turn's contribution. A failure costs only that, so the stable half does not move.
    pub(super) fn call_turn(
        &self,
        host: &Host,
        turn: &Turn,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Option<Contribution>> {
        if !self.is_turn_aware() {
            return Ok(None);
        }
        let name = &self.share.plugin;
        let turn = wit::Turn::of(turn, self.loaded.config.read_message);
        match call(host, &self.loaded, &self.context, Some(&turn))? {
            Ok(mut contribution) => {
                diagnostics.extend(withhold(name, &mut contribution, denied(&self.loaded)));
                Ok(Some(contribution))
            }
            Err(error) => {
                diagnostics.push(failure(name, "adds nothing to this turn", error));
                Ok(None)
            }
        }
    }
}

/// The outer error is the host's own fault. It fails the render, because going on without the
/// plugin would let load change the prompt.
fn call(
    host: &Host,
    loaded: &Loaded,
    context: &wit::Context,
    turn: Option<&wit::Turn>,
) -> Result<Result<Contribution>> {
    let observed = host.observer.as_ref().map(|observer| (observer, Instant::now()));
    let call = loaded.plugin.call(&host.sandbox, context, turn, Seed::Fixed);
    if let Some((observer, started)) = observed {
        let failure = call.result.as_ref().err().map(Error::code);
        observer.called(&loaded.plugin, call.usage.fuel, started.elapsed(), failure);
    }
    match call.result {
        Err(error) if error.code() == Code::HOST_FAULT => Err(error),
        result => Ok(result),
    }
}

fn denied(loaded: &Loaded) -> impl Iterator<Item = (Part, &'static str)> {
    loaded.config.deny.iter().map(|part| (*part, "the operator denies it"))
}

pub(crate) fn plugin_failure(plugin: &str, error: Error) -> Diagnostic {
    failure(plugin, "contributes nothing", error)
}

fn failure(plugin: &str, effect: &str, error: Error) -> Diagnostic {
    Diagnostic::from(error.at(format_args!("{plugin} {effect}"))).about(plugin)
}

fn nothing_applied(model: &str, reports: &[PluginReport]) -> Diagnostic {
    let mut message = format!("no plugin applies to `{model}`");
    for report in reports.iter().take(MOST_REASONS_LISTED) {
        message += &format!("\n  {}: {}", report.name(), report.reason().unwrap_or_default());
    }
    if reports.len() > MOST_REASONS_LISTED {
        message += &format!(
            "\n  and {} more: `--verbose` lists them",
            reports.len() - MOST_REASONS_LISTED
        );
    }
    Diagnostic::info(Code::NO_PLUGIN_APPLIED, message)
}
