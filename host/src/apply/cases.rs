//! Runs a manifest's `[[cases]]`. A whole request goes through a host that has only that plugin, so
//! no operator's configuration can change a verdict.

use std::sync::Arc;

use super::ApplyOptions;
use crate::base::diagnostic::{Code, Error, Result, Severity};
use crate::base::suggest::nearest;
use crate::base::text::printable;
use crate::engine::host::{Host, HostBuilder};
use crate::engine::live::LiveHost;
use crate::engine::plugin::probe::{Probe, Runner};
use crate::engine::plugin::{Case, Contribution, Plugin};
use crate::engine::sandbox::{Failure, Sandbox};
use crate::wire::api::Api;
use crate::wire::document::{Document, Json, is_same_value};
use crate::wire::hint::Hint;

impl LiveHost {
    /// Reads the files, compiles every plugin in use, and runs its cases.
    ///
    /// # Errors
    ///
    /// As [`HostBuilder::build`]. Also if the configuration is not a regular file, the machine
    /// cannot run the sandbox, or the host is strict and has a load problem.
    pub fn new(builder: HostBuilder) -> Result<Self> {
        Self::checked_by(check_cases, builder)
    }
}

/// Compiles the plugin, runs its cases, and returns the first failure.
pub(crate) fn check_cases(plugin: &Arc<Plugin>, sandbox: &Arc<Sandbox>) -> Result<(), Failure> {
    plugin.program(sandbox)?;
    let mut runner = Runner::new(plugin, sandbox);
    plugin.manifest.cases.iter().enumerate().try_for_each(|(index, case)| {
        let place = || plugin.manifest.place(&format!("cases[{index}]"));
        run_case(plugin, sandbox, &mut runner, case).map_err(|error| error.at(place()))
    })
}

/// `runner` is the plugin's, and counts its calls.
pub(crate) fn run_case(
    plugin: &Arc<Plugin>,
    sandbox: &Arc<Sandbox>,
    runner: &mut Runner<'_>,
    case: &Case,
) -> Result<(), Failure> {
    let probe = Probe::of_case(&plugin.manifest, case);
    let stays_out =
        probe.mismatch(&plugin.manifest).map(|why| format!("the plugin does not apply: {why}"));
    let failure = match case.request() {
        Some((api, body)) => {
            let in_turn = probe.in_turn(&case.turn);
            let sent = apply_alone(plugin, sandbox, &in_turn, api, &[body], true)?.concat();
            let document = Document::parse_wrapped(&sent).map_err(Failure::Plugin)?;
            let hint = format!(
                "correct the plugin or the test case; `host apply --api {api} --plugins DIR` prints the body that is sent, and says why a field is not"
            );
            problem_in_body(case, document.root()).map(|problem| {
                let problem = [problem].into_iter().chain(stays_out).collect::<Vec<_>>();
                Error::new(Code::CASE_FAILED, problem.join("; ")).with_hint(hint)
            })
        }
        None => {
            let calls = probe.clone().and_turns(std::slice::from_ref(&case.turn));
            let answers = calls.iter().map(|it| runner.contribution(it).map_err(|why| why.at(it)));
            let answers = answers.collect::<Result<Vec<_>, _>>()?;
            // With only `absent`, a case may mean to show that the plugin stays out.
            let expects_a_call = !case.contains.is_empty() || case.absent.is_empty();
            let problem = stays_out.filter(|_| expects_a_call);
            let problem = problem.or_else(|| problem_in_answers(case, &answers));
            problem.map(|problem| Error::new(Code::CASE_FAILED, problem))
        }
    };
    failure.map_or(Ok(()), |error| Err(Failure::Plugin(error.at(&probe))))
}

/// What is sent for each body when the plugin is the only one. `probe` gives what a body cannot
/// say. Any failure of the plugin is the error.
pub(crate) fn apply_alone(
    plugin: &Arc<Plugin>,
    sandbox: &Arc<Sandbox>,
    probe: &Probe,
    api: Api,
    bodies: &[impl AsRef<[u8]>],
    reads_message: bool,
) -> Result<Vec<String>, Failure> {
    let mut options = ApplyOptions::new(api).model(&probe.model).provider(&probe.provider);
    options.client = probe.client().map(String::from);
    let turn = probe.turn.clone().unwrap_or_default();
    let facts = [
        ("mode", Some(probe.mode.to_string())),
        ("agent", Some(probe.agent.clone())),
        ("channel", turn.channel),
        ("phase", turn.phase.map(|phase| phase.to_string())),
        ("date", turn.date),
    ];
    for (name, value) in facts {
        options = options.header(format!("x-prompt-host-{name}"), value.unwrap_or_default());
    }
    let send = |host: &Host, body| {
        let applied = host.apply(body, &options)?;
        match applied.diagnostics.iter().find(|it| it.severity == Severity::Error) {
            Some(it) => Err(Error::new(it.code, &it.message).with_hint(&it.hint)),
            None => Ok(applied.body),
        }
    };
    let host = Host::with_only(plugin, sandbox, probe.settings.clone(), reads_message);
    let sent = host.and_then(|host| bodies.iter().map(|body| send(&host, body)).collect());
    sent.map_err(|error| match error.code() {
        Code::HOST_FAULT => Failure::Machine(error),
        _ => Failure::Plugin(error),
    })
}

fn problem_in_answers(case: &Case, answers: &[Contribution]) -> Option<String> {
    let holds = |wanted: &&String| {
        answers.iter().any(|answer| {
            answer.texts().any(|(_, text)| format!("{text}\n").contains(*wanted))
                || answer.hints().iter().any(|(key, value)| hint_reads_as(key, value, wanted))
        })
    };
    if let Some(wanted) = case.contains.iter().find(|wanted| !holds(wanted)) {
        let mut given = Vec::from_iter(answers.iter().flat_map(Contribution::fields));
        // The text is cut short, and must not hide the hint that the case is about.
        given.sort_by_key(|(_, text)| wanted.contains('=') && !text.contains('='));
        let text = Vec::from_iter(given.into_iter().map(|(_, text)| text)).join("\n");
        let (wanted, text) = (printable(wanted, 200), printable(&text, 300));
        return Some(format!("\"{wanted}\" is not in its text, which is \"{text}\""));
    }
    let unwanted = case.absent.iter().find(holds)?;
    Some(format!("\"{}\" is in its text", printable(unwanted, 200)))
}

/// `key = value` is compared by value, and anything else is looked for in that line.
fn hint_reads_as(key: &str, value: &str, wanted: &str) -> bool {
    match wanted.split_once('=').map(|(name, other)| (name.trim(), other.trim())) {
        Some((name, other)) if !other.is_empty() => {
            let is_same = |own| Hint::parse(key, other) == Ok(own);
            key.ends_with(name) && (other == value || Hint::parse(key, value).is_ok_and(is_same))
        }
        _ => format!("{key} = {value}").contains(wanted),
    }
}

fn problem_in_body(case: &Case, sent: Json<'_>) -> Option<String> {
    let wrong = case.expected_fields().into_iter().find_map(|(name, wanted)| {
        let found = field_named(sent, &name);
        if !found.is_present() {
            let advice = nearest_field(sent, &name).map(|it| format!("; did you mean `{it}`?"));
            return Some(format!("the sent body has no `{name}`{}", advice.unwrap_or_default()));
        }
        let is_wrong = !is_same_value(&found.to_value(), wanted);
        is_wrong.then(|| format!("`{name}` should be {wanted}, and is {}", found.raw()))
    });
    let present = || {
        let mut found = case.absent_fields.iter().map(|name| (name, field_named(sent, name)));
        let (name, found) = found.find(|(_, found)| found.is_present())?;
        Some(format!("`{name}` should be absent, and is {}", found.raw()))
    };
    let holds = |wanted: &&String| sent.raw().contains(*wanted) || holds_text(sent, wanted);
    let missing = || {
        let wanted = case.contains.iter().find(|wanted| !holds(wanted))?;
        Some(format!("\"{wanted}\" is not in the sent body, which is {}", sent.raw()))
    };
    let unwanted = || Some(format!("\"{}\" is in the sent body", case.absent.iter().find(holds)?));
    wrong.or_else(present).or_else(missing).or_else(unwanted).map(|it| printable(&it, 600))
}

/// `name` is keys and indexes, joined by dots.
pub(crate) fn field_named<'d>(body: Json<'d>, name: &str) -> Json<'d> {
    name.split('.').fold(body, |json, key| {
        key.parse().ok().and_then(|index| json.items().nth(index)).unwrap_or_else(|| json.get(key))
    })
}

/// The field beside the missing one whose name is most like its own.
fn nearest_field(body: Json<'_>, name: &str) -> Option<String> {
    let (holder, key) =
        name.rsplit_once('.').map_or((body, name), |(above, key)| (field_named(body, above), key));
    let keys = Vec::from_iter(holder.fields().filter_map(|(key, _)| key.text()));
    nearest(key, keys.iter().map(AsRef::as_ref)).map(String::from)
}

/// Whether any string in `json` holds `wanted`, once its escapes are read.
fn holds_text(json: Json<'_>, wanted: &str) -> bool {
    let mut inner = json.items().chain(json.fields().map(|(_, value)| value));
    json.text().is_some_and(|text| text.contains(wanted)) || inner.any(|it| holds_text(it, wanted))
}
