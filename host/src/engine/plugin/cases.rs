//! A manifest's `[[cases]]`: its author's examples of what the plugin contributes.

use super::probe::{Probe, Runner};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::printable;
use crate::engine::plugin::{Case, Contribution, Manifest, Plugin};
use crate::engine::sandbox::{Failure, Sandbox};

/// Compiles the plugin, runs its cases, and returns the first failure.
pub(crate) fn check_cases(plugin: &Plugin, sandbox: &Sandbox) -> Result<(), Failure> {
    plugin.program(sandbox)?;
    let mut runner = Runner::new(plugin, sandbox);
    plugin.manifest.cases.iter().enumerate().try_for_each(|(index, case)| {
        run_case(&mut runner, case).map_err(|error| error.at(format_args!("`cases[{index}]`")))
    })
}

/// The case's stable call.
pub(crate) fn probe_of(manifest: &Manifest, case: &Case) -> Probe {
    let probe = Probe::new(manifest, &case.model, case.provider.as_deref());
    let probe = probe.with_tools(case.client.as_deref(), &case.tools);
    let agent = case.agent.as_deref().map(str::trim).filter(|name| !name.is_empty());
    let agent = agent.map_or_else(|| probe.agent.clone(), String::from);
    Probe { mode: case.mode, agent, settings: case.settings.clone(), ..probe }
}

pub(crate) fn run_case(runner: &mut Runner<'_>, case: &Case) -> Result<(), Failure> {
    let manifest = &runner.plugin.manifest;
    let probe = probe_of(manifest, case);
    let failed =
        |problem: String| Err(Failure::Plugin(Error::new(Code::CASE_FAILED, problem).at(&probe)));
    // With only `absent`, a case may mean to show that the plugin stays out.
    let expects_a_call = !case.contains.is_empty() || case.absent.is_empty();
    if let Some(reason) = probe.mismatch(manifest).filter(|_| expects_a_call) {
        return failed(format!("the plugin does not apply: {reason}"));
    }
    let mut text = String::new();
    for call in probe.clone().and_turns(std::slice::from_ref(&case.turn)) {
        text += &searchable(&runner.contribution(&call).map_err(|error| error.at(&call))?);
    }
    if let Some(wanted) = case.contains.iter().find(|wanted| !text.contains(*wanted)) {
        let (wanted, text) = (printable(wanted, 200), printable(text.trim_end(), 300));
        return failed(format!("\"{wanted}\" is not in its text, which is \"{text}\""));
    }
    match case.absent.iter().find(|unwanted| text.contains(*unwanted)) {
        Some(unwanted) => failed(format!("\"{}\" is in its text", printable(unwanted, 200))),
        None => Ok(()),
    }
}

/// Each text, then each hint as `key = value`.
fn searchable(contribution: &Contribution) -> String {
    contribution.fields().map(|(_, text)| text + "\n").collect()
}
