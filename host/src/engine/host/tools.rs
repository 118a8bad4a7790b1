//! Has the plugins of a prompt edit a request's tools, and merges their edits.

use std::sync::Arc;
use std::time::Duration;

use super::Host;
use super::calls::failure;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::digest::sha256_of;
use crate::base::text::{PARAGRAPH, byte_size, counted, printable};
use crate::engine::config::Limits;
use crate::engine::memo::Weigh;
use crate::engine::plugin::{Plugin, ToolEdit};
use crate::engine::prompt::{AppliedPlugin, Prompt};
use crate::engine::request::Request;
use crate::engine::sandbox::{Failure, Seed, Verdict, thread_time, verdict, wit};
use crate::wire::api::Declaration;
use crate::wire::body::{Body, ToolChange};

/// What one plugin may spend on all the tools of a request, in multiples of one call's limits.
const FUEL_IN_CALLS: u64 = 50;
const TEXT_IN_CALLS: usize = 64;
const TIME_IN_CALLS: u32 = 4;
/// A call that exhausts a limit may have taken seconds, so a request bears only so many.
const MAX_EXHAUSTED: usize = 3;

/// The host's own work for a call burns no fuel, so it is priced here.
const FUEL_PER_CALL: u64 = 500_000;
const FUEL_PER_NAME_IN_CONTEXT: u64 = 500;

const MAX_FAILURES_LISTED: usize = 3;
/// Tools that take about a millisecond to digest.
const LONG_TOOLS_BYTES: usize = 1 << 20;

/// The digests of a plugin with its context, and of a tool. Clients share the cache, so a collision
/// must be out of their reach.
pub(super) type Key = ([u8; 32], [u8; 32]);

/// What a plugin gave for one tool.
pub(super) struct Outcome {
    edit: Verdict<ToolEdit>,
    cost: Cost,
}

impl Weigh for Outcome {
    fn weight(&self) -> usize {
        128 + self.edit.as_ref().map_or(1024, ToolEdit::text_bytes)
    }
}

/// A cached call counts at what it first cost, and a sum has no order. So whether a request stays
/// within the limits depends neither on the cache nor on the order of its tools.
#[derive(Clone, Copy, Default)]
struct Cost {
    fuel: u64,
    text_bytes: usize,
    time: Duration,
    exhausted: usize,
}

impl Cost {
    /// Fails once the sum is over a limit.
    fn add(&mut self, more: Self, limits: &Limits) -> Result<()> {
        self.fuel = self.fuel.saturating_add(more.fuel);
        self.text_bytes += more.text_bytes;
        self.time += more.time;
        self.exhausted += more.exhausted;
        let fuel = limits.fuel.saturating_mul(FUEL_IN_CALLS);
        let text_bytes = limits.text_bytes.saturating_mul(TEXT_IN_CALLS);
        let time = Duration::from_millis(limits.call_millis).saturating_mul(TIME_IN_CALLS);
        let problem = if self.exhausted > MAX_EXHAUSTED {
            format!("more than {MAX_EXHAUSTED} of its calls ran into a limit")
        } else if self.fuel > fuel {
            format!("its calls together take more than {fuel} fuel")
        } else if self.text_bytes > text_bytes {
            format!("its edits together are larger than {}", byte_size(text_bytes))
        } else if self.time > time {
            format!("its calls together take more than {} ms of processor time", time.as_millis())
        } else {
            return Ok(());
        };
        Err(Error::new(Code::TOOL_EDITS_LIMIT, problem))
    }
}

/// One plugin's outcome for each of a body's declarations, where it has one.
type Outcomes = Vec<Option<Arc<Outcome>>>;

/// Each plugin that gave an edit for one tool, in merge order.
type Claims<'a> = [(&'a str, &'a ToolEdit)];

impl Host {
    /// What the plugins of `prompt` change in the tools of `body`.
    ///
    /// Fails if a required plugin does, or the machine cannot run the sandbox.
    pub(crate) fn edit_tools<'d>(
        &self,
        prompt: &Prompt,
        body: &Body<'d>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Vec<ToolChange<'d>>> {
        let editors = prompt.stable.applied.iter().filter(|it| it.active.edits_tools());
        if editors.clone().next().is_none() {
            return Ok(Vec::new());
        }
        let (tools, mut plugins, mut changes) =
            (Vec::from_iter(body.declarations()), Vec::new(), Vec::new());
        for applied in editors {
            let outcomes = self.outcomes(applied, body, &tools, diagnostics)?;
            plugins.push((applied.active.plugin.name(), outcomes));
        }
        for (index, tool) in tools.into_iter().enumerate() {
            let claims = plugins.iter().filter_map(|(name, outcomes)| {
                Some((*name, outcomes.get(index)?.as_ref()?.edit.as_ref().ok()?))
            });
            let claims = Vec::from_iter(claims.filter(|(_, edit)| !edit.is_empty()));
            if !claims.is_empty() {
                changes.extend(merge(tool, &claims, self.schema_for(tool, &claims, diagnostics)));
            }
        }
        Ok(changes)
    }

    /// Whether both the render and the tool edits for `request` are quick, and run no plugin's code.
    pub(crate) fn runs_no_code(&self, request: &Request, body: Option<&Body<'_>>) -> bool {
        self.renders_without_code(request) && self.edits_tools_without_code(request, body)
    }

    /// Whether [`Self::edit_tools`] is quick and runs no plugin's code for `request`. Without its
    /// `body`, the tools are not known.
    fn edits_tools_without_code(&self, request: &Request, body: Option<&Body<'_>>) -> bool {
        if let Ok(Some(host)) = self.in_variant_of(request) {
            return host.edits_tools_without_code(request, body);
        }
        if !self.active_plugins().any(|it| it.edits_tools() && it.plugin.outline().is_some()) {
            return true;
        }
        let Ok(target) = self.target(&request.stable) else {
            return false;
        };
        self.code_calls(&target).filter(|(active, _)| active.edits_tools()).all(
            |(active, context)| {
                let Some(body) = body else {
                    return request.wire.tools.is_empty() && request.wire.params.is_none();
                };
                let scope = scope_of(&active.plugin, &context);
                let is_cached =
                    |tool: &[u8; 32]| self.shared.tool_edits.get(&(scope, *tool)).is_some();
                let bytes = || body.declarations().map(Declaration::bytes).sum::<usize>();
                (body.fields.json.raw().len() <= LONG_TOOLS_BYTES || bytes() <= LONG_TOOLS_BYTES)
                    && body.declaration_digests().iter().all(is_cached)
            },
        )
    }

    /// Reports the plugin's failures. If it is over the request's limits, it has no outcomes.
    fn outcomes(
        &self,
        applied: &AppliedPlugin,
        body: &Body<'_>,
        tools: &[Declaration<'_>],
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Outcomes> {
        let (plugin, context) = (&*applied.active.plugin, &applied.context);
        let (name, scope) = (plugin.name(), scope_of(plugin, context));
        let (mut outcomes, mut spent) = (Outcomes::new(), Cost::default());
        let (mut failures, mut failed) = (Vec::new(), 0);
        for (index, tool) in tools.iter().copied().enumerate() {
            // A Markdown plugin reads only the name.
            let digest = match plugin.outline() {
                Some(_) => Some(body.declaration_digests()[index]),
                None => plugin.note_index(&tool.name()).map(sha256_of),
            };
            let outcome = digest.map(|it| self.outcome((scope, it), plugin, context, tool));
            let Some(outcome) = outcome.transpose()? else {
                outcomes.push(None);
                continue;
            };
            if let Err(error) = &outcome.edit {
                failed += 1;
                if failed <= MAX_FAILURES_LISTED {
                    let effect =
                        format!("leaves the tool `{}` as it came", printable(&tool.name(), 80));
                    failures.push(failure(name, &effect, error.clone()));
                }
            }
            if let Err(error) = spent.add(outcome.cost, self.limits()) {
                failures.push(failure(name, "edits no tool of this request", error));
                (outcomes, failed) = (Outcomes::new(), 0);
                break;
            }
            outcomes.push(Some(outcome));
        }
        if let Some(last) = failures.last_mut().filter(|_| failed > MAX_FAILURES_LISTED) {
            last.message += &format!("; it fails on {} in all", counted(failed, "tool"));
        }
        if !failures.is_empty() && self.is_required(name) {
            let message = format!("the required plugin {name} failed");
            return Err(Error::new(Code::REQUIRED_PLUGIN_FAILED, message).with_causes(failures));
        }
        diagnostics.append(&mut failures);
        Ok(outcomes)
    }

    /// The error is a system error, which is not cached.
    fn outcome(
        &self,
        key: Key,
        plugin: &Plugin,
        context: &wit::Context,
        tool: Declaration<'_>,
    ) -> Result<Arc<Outcome>> {
        if let Some(known) = self.shared.tool_edits.get(&key) {
            self.report_memo_hit(plugin);
            return Ok(known);
        }
        let tool = wit::Tool::from(tool);
        // Compiling is no part of a call's time.
        verdict(plugin.program(&self.shared.sandbox)).map(drop)?;
        let (started, mut check_fuel) = (thread_time(), 0);
        let call = self.observed(plugin, || {
            plugin.call_tool(&self.shared.sandbox, context, &tool, Seed::Fixed, &mut check_fuel)
        });
        let mut cost = Cost::default();
        if plugin.outline().is_some() {
            let overhead = FUEL_PER_CALL + FUEL_PER_NAME_IN_CONTEXT * context.tools.len() as u64;
            cost.fuel = call.usage.fuel.saturating_add(overhead + check_fuel);
            cost.time = thread_time().saturating_sub(started);
        }
        cost.exhausted = call.result.as_ref().is_err_and(Failure::is_exhaustion).into();
        cost.text_bytes = call.result.as_ref().map_or(0, ToolEdit::text_bytes);
        Ok(self.shared.tool_edits.insert(key, Outcome { edit: verdict(call.result)?, cost }))
    }

    /// The edit whose schema the tool gets: a required plugin's, or else the first.
    fn schema_for<'a>(
        &self,
        tool: Declaration<'_>,
        claims: &Claims<'a>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Option<&'a ToolEdit> {
        let rivals =
            claims.iter().filter(|(_, edit)| edit.schema.is_some() && !tool.takes_any_schema());
        let (winner, edit) = rivals.clone().min_by_key(|(name, _)| !self.is_required(name))?;
        // Once for each plugin, since a dialect concerns every tool.
        let mut report = |plugin: &str, found: Diagnostic| {
            let is_known =
                |it: &Diagnostic| it.code == found.code && it.plugin.as_deref() == Some(plugin);
            if !diagnostics.iter().any(is_known) {
                diagnostics.push(found.about(plugin));
            }
        };
        let shown = || printable(&tool.name(), 80);
        if tool.is_strict() {
            let message =
                format!("{winner}: a strict tool, such as `{}`, keeps its own schema", shown());
            report(winner, Diagnostic::info(Code::TEXT_WITHHELD, message));
            return None;
        }
        for (loser, _) in rivals.filter(|(_, other)| other.schema != edit.schema) {
            let message = format!(
                "{winner} and {loser} both rewrite the schema of `{}`; {winner} wins",
                shown()
            );
            report(loser, Diagnostic::warning(Code::SCHEMA_CONFLICT, message));
        }
        Some(edit)
    }
}

/// `None` if the tool has all of it already, as it does behind another gateway.
fn merge<'d>(
    tool: Declaration<'d>,
    claims: &Claims<'_>,
    rewrite: Option<&ToolEdit>,
) -> Option<ToolChange<'d>> {
    let notes = claims.iter().filter_map(|(_, edit)| edit.note.as_deref());
    let dropped = rewrite.map(|edit| edit.dropped.as_str()).filter(|text| !text.is_empty());
    let mut texts = notes.chain(dropped).peekable();
    let mut addition = String::new();
    if texts.peek().is_some() {
        let own = tool.description();
        for text in texts {
            if !has_paragraphs(&own, text) && !has_paragraphs(&addition, text) {
                let is_first = own.is_empty() && addition.is_empty();
                addition.extend([if is_first { "" } else { PARAGRAPH }, text]);
            }
        }
    }
    let schema = rewrite.and_then(|edit| edit.schema.clone());
    (!addition.is_empty() || schema.is_some()).then_some(ToolChange { tool, addition, schema })
}

/// Whether `text` holds `wanted` as whole paragraphs, and not within a sentence that may deny it.
fn has_paragraphs(text: &str, wanted: &str) -> bool {
    let lines = memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1);
    let starts = [0].into_iter().chain(lines.filter(|at| text[..*at].ends_with(PARAGRAPH)));
    let mut rests = starts.filter_map(|at| text[at..].strip_prefix(wanted));
    rests.any(|after| after.is_empty() || after.starts_with(PARAGRAPH))
}

fn scope_of(plugin: &Plugin, context: &wit::Context) -> [u8; 32] {
    sha256_of((plugin.name(), plugin.sha256(), context))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn processor_time_is_bounded_for_calls_that_burn_no_fuel() {
        let (limits, mut spent) = (Limits::default(), Cost::default());
        let slow = Cost { time: Duration::from_millis(limits.call_millis - 1), ..Cost::default() };
        let borne = (0..100).take_while(|_| spent.add(slow, &limits).is_ok()).count();
        assert_eq!(borne, TIME_IN_CALLS as usize);
    }
}
