//! Asks each plugin for its contribution to the stable half, and to a turn.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::client::Audience;
use super::{Event, Host};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::engine::memo::Weigh;
use crate::engine::merge::{Contributor, put_in_order, withhold};
use crate::engine::plugin::{ActivePlugin, Contribution, Exclusion, Part, Plugin};
use crate::engine::prompt::{AppliedPlugin, PluginReport, StableHalf, Status};
use crate::engine::request::{Mode, Personality, Turn};
use crate::engine::sandbox::{Seed, Verdict, verdict, wit};

const MAX_REASONS_LISTED: usize = 8;

impl Weigh for Verdict<Contribution> {
    fn weight(&self) -> usize {
        256 + self.as_ref().map_or(1024, Contribution::text_bytes)
    }
}

impl Host {
    /// Compiles every plugin in use, so that no render has to. Without this, a plugin is compiled
    /// by the first render that it applies to.
    ///
    /// # Errors
    ///
    /// If the machine cannot run the sandbox, or a plugin's code is refused. In the second case the
    /// error is that of the first such plugin, and its [`causes`](Error::causes) name them all. The
    /// others are compiled, and the host can still render.
    pub fn compile(&self) -> Result<()> {
        let (mut first, mut causes) = (None, Vec::new());
        let (others, mut seen) = (Vec::from_iter(self.in_each_variant()), HashSet::new());
        let active = [self].into_iter().chain(&others).flat_map(Self::active_plugins);
        for ActivePlugin { plugin, .. } in active.filter(|it| seen.insert(it.plugin.id())) {
            if let Err(error) = verdict(plugin.program(&self.shared.sandbox))? {
                causes.push(plugin_failure(plugin.name(), error.clone()));
                first.get_or_insert(error.at(plugin.name()));
            }
        }
        first.map_or(Ok(()), |error| Err(error.with_causes(causes)))
    }

    /// The plugins that apply, in merge order. `stable` gets a report on each file. `context` has
    /// everything but each plugin's settings.
    pub(super) fn call_plugins(
        &self,
        stable: &mut StableHalf,
        context: &wit::Context,
        personality: Personality,
        audience: Audience<'_>,
    ) -> Result<Vec<AppliedPlugin>> {
        let mut applied = Vec::new();
        for entry in &self.plugins.set.entries {
            let outcome = match &entry.state {
                _ if stable.mode == Mode::None => {
                    Err(Exclusion::Skipped("plugins are not called in mode `none`".into()))
                }
                Err(exclusion) => Err(exclusion.clone()),
                Ok(active) => match active
                    .mismatch(&context.provider, &stable.model)
                    .or_else(|| self.kept_from(audience, active.plugin.name()))
                {
                    Some(reason) => Err(Exclusion::Skipped(reason)),
                    None => {
                        let context = active.plugin.with_facts(context, &stable.values);
                        self.apply(active, &context, personality, &mut stable.diagnostics)?
                    }
                },
            };
            let (status, reason) = match outcome {
                Ok(plugin) => {
                    applied.push(plugin);
                    (Status::Applied, None)
                }
                Err(Exclusion::Skipped(reason)) => (Status::Skipped, Some(reason)),
                Err(Exclusion::Failed(error)) => {
                    let reason = error.to_string();
                    stable.diagnostics.push(plugin_failure(&entry.file.name, error));
                    (Status::Failed, Some(reason))
                }
            };
            stable.plugins.push(PluginReport::new(Arc::clone(entry), status, reason));
        }
        put_in_order(&mut applied, |applied| &applied.contributor);
        let all_skipped = stable.plugins.iter().all(|report| report.status() == Status::Skipped);
        if stable.mode != Mode::None && all_skipped {
            stable.diagnostics.push(nothing_applied(&context.model, &stable.plugins));
        }
        Ok(applied)
    }

    /// The outer error is the machine's.
    fn apply(
        &self,
        active: &Arc<ActivePlugin>,
        context: &wit::Context,
        personality: Personality,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Result<AppliedPlugin, Exclusion>> {
        let name = active.plugin.name();
        let context = match &active.settings {
            Ok(settings) => wit::Context { settings: settings.clone(), ..context.clone() },
            Err(error) => return Ok(Err(Exclusion::Failed(error.clone()))),
        };
        let mut contribution = match &*self.call_stable(&active.plugin, &context)? {
            Ok(contribution) => contribution.clone(),
            Err(error) => return Ok(Err(Exclusion::Failed(error.clone()))),
        };

        let style = (personality == Personality::Off)
            .then_some((Part::InteractionStyle, "personality is off"));
        let sections = Part::SECTIONS.into_iter().map(|(part, _)| (part, "the section is dropped"));
        let dropped = sections
            .filter(|(part, _)| self.config().sections.drop.iter().any(|id| id == part.as_str()));
        let unwanted = style.into_iter().chain(dropped).chain(denied(active));
        let reason = withhold(name, &mut contribution, unwanted, diagnostics);
        if contribution.is_empty()
            && !active.plugin.is_turn_aware()
            && active.model_facts().is_none()
        {
            let reason = reason.unwrap_or_else(|| "it contributes nothing to this request".into());
            return Ok(Err(Exclusion::Skipped(reason)));
        }
        let contributor =
            Contributor { plugin: name.into(), priority: active.priority(), contribution };
        Ok(Ok(AppliedPlugin { contributor, active: Arc::clone(active), context }))
    }

    fn call_stable(
        &self,
        plugin: &Plugin,
        context: &wit::Context,
    ) -> Result<Arc<Verdict<Contribution>>> {
        let key = (plugin.id(), context.clone());
        if let Some(known) = self.shared.contributions.get(&key) {
            self.shared.observer.iter().for_each(|observer| observer(Event::memo_hit(plugin)));
            return Ok(known);
        }
        Ok(self.shared.contributions.insert(key, self.call(plugin, context, None)?))
    }

    /// This turn's contribution. A failure costs only that, so the stable half does not move.
    pub(super) fn call_turn(
        &self,
        applied: &AppliedPlugin,
        turn: &Turn,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Option<Contribution>> {
        let AppliedPlugin { active, context, .. } = applied;
        if !active.plugin.is_turn_aware() {
            return Ok(None);
        }
        let name = active.plugin.name();
        let turn = wit::Turn::of(turn, active.config.read_message);
        match self.call(&active.plugin, context, Some(&turn))? {
            Ok(mut contribution) => {
                withhold(name, &mut contribution, denied(active), diagnostics);
                Ok(Some(contribution))
            }
            Err(error) => {
                diagnostics.push(failure(name, "adds nothing to this turn", error));
                Ok(None)
            }
        }
    }

    fn call(
        &self,
        plugin: &Plugin,
        context: &wit::Context,
        turn: Option<&wit::Turn>,
    ) -> Result<Verdict<Contribution>> {
        let observed = self.shared.observer.as_ref().map(|observer| (observer, Instant::now()));
        let call = plugin.call(&self.shared.sandbox, context, turn, Seed::Fixed);
        if let Some((observer, started)) = observed {
            observer(Event::PluginCall {
                plugin: plugin.name(),
                sha256: plugin.sha256(),
                fuel: call.usage.fuel,
                duration: started.elapsed(),
                failure: call.result.as_ref().err().map(|it| Error::from(it.clone()).code()),
            });
        }
        verdict(call.result)
    }
}

fn denied(active: &ActivePlugin) -> impl Iterator<Item = (Part, &'static str)> {
    active.config.deny.iter().map(|part| (*part, "the operator denies it"))
}

pub(crate) fn plugin_failure(plugin: &str, error: Error) -> Diagnostic {
    failure(plugin, "contributes nothing", error)
}

fn failure(plugin: &str, effect: &str, error: Error) -> Diagnostic {
    Diagnostic::from(error.at(format_args!("{plugin} {effect}"))).about(plugin)
}

fn nothing_applied(model: &str, reports: &[PluginReport]) -> Diagnostic {
    let mut message = format!("no plugin applies to `{model}`");
    for report in reports.iter().take(MAX_REASONS_LISTED) {
        message += &format!("\n  {}: {}", report.name(), report.reason().unwrap_or_default());
    }
    if reports.len() > MAX_REASONS_LISTED {
        message +=
            &format!("\n  and {} more: `--verbose` lists them", reports.len() - MAX_REASONS_LISTED);
    }
    Diagnostic::info(Code::NO_PLUGIN_APPLIED, message)
}
