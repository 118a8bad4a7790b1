//! The requests and turns that stand for an operator's whole set-up.

use std::collections::BTreeSet;

use crate::engine::host::{Host, configured_request};
use crate::engine::request::{DEFAULT_AGENT, Mode, Phase, Request, Turn};
use crate::tools::vendor::{ANY_MODEL, examples_of};

/// `given` for each mode and each agent, unless it names one. If its model is empty, also for a
/// model of each plugin for each alias and for each imported model.
pub(crate) fn check_subjects(host: &Host, given: &Request) -> Vec<Request> {
    let mut targets = BTreeSet::new();
    if given.model.is_empty() {
        for loaded in host.plugins.in_use() {
            let provider = loaded.plugin.manifest.providers.iter().flatten().next();
            let provider =
                provider.filter(|_| given.provider.is_empty()).unwrap_or(&given.provider);
            let globs = loaded.models().map_or(vec!["*"], |models| models.globs().collect());
            targets.extend(
                globs.into_iter().flat_map(examples_of).map(|model| (model, provider.clone())),
            );
        }
        let configured = host
            .config
            .imported
            .models
            .keys()
            .filter_map(|agent| configured_request(host, Some(agent)));
        targets.extend(configured.map(|request| (request.model, request.provider)));
        let others = host.config.aliases.keys().map(String::as_str).chain([ANY_MODEL]);
        targets.extend(others.map(|model| (model.into(), given.provider.clone())));
    } else {
        targets.insert((given.model.clone(), given.provider.clone()));
    }
    let agents: BTreeSet<&str> = match &given.agent {
        Some(agent) => [agent.as_str()].into(),
        None => host.config.agents.keys().map(String::as_str).chain([DEFAULT_AGENT]).collect(),
    };
    let only_mode = given.mode.or(given.brief.as_ref().map(|_| Mode::Minimal));
    let modes = only_mode.map_or(vec![Mode::Full, Mode::Minimal], |mode| vec![mode]);

    let mut requests = Vec::new();
    for (model, provider) in &targets {
        for (agent, mode) in
            agents.iter().flat_map(|agent| modes.iter().map(move |mode| (*agent, *mode)))
        {
            requests.push(given.clone().model(model).provider(provider).agent(agent).mode(mode));
        }
    }
    requests
}

pub(super) fn name(request: &Request) -> String {
    let via = if request.provider.is_empty() {
        String::new()
    } else {
        format!(" via {}", request.provider)
    };
    format!("{}{via}, {}, agent {}", request.model, request.effective_mode(), request.agent_name())
}

/// Between them, these change every field of a turn.
pub(super) fn turns() -> [Turn; 4] {
    let turn = |channel: &str, phase, date: &str, message: &str| Turn {
        channel: Some(channel.into()),
        phase,
        date: Some(date.into()),
        message: Some(message.into()),
        ..Turn::default()
    };
    [
        Turn {
            capabilities: vec!["buttons".into()],
            ..turn("telegram", Some(Phase::Plan), "2026-04-06", "hi")
        },
        Turn {
            context: Some("A group of three.".into()),
            ..turn("cron", Some(Phase::Execute), "2026-12-31", "go ahead")
        },
        turn("cli", Some(Phase::Verify), "2028-02-29", "\u{8bf7}\u{68c0}\u{67e5}\u{7ed3}\u{679c}"),
        turn(
            "slack",
            None,
            "2027-01-01",
            "Design a migration plan, and prove that no data is lost.",
        ),
    ]
}
