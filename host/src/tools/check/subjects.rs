//! The requests and turns that stand for an operator's whole set-up.

use std::collections::BTreeSet;

use crate::engine::host::Host;
use crate::engine::request::{Mode, Phase, Request, Turn};
use crate::tools::vendor::{ANY_MODEL, examples_of};

/// `given` for each mode and each agent, unless it names one. If its model is empty, also for a
/// model of each plugin of its variant, each alias and each imported model.
pub(crate) fn check_subjects(host: &Host, given: &Request) -> Vec<Request> {
    // A variant that is not there fails each render.
    if let Ok(Some(host)) = host.in_variant_of(given) {
        return check_subjects(&host, given);
    }
    let mut targets = BTreeSet::new();
    if given.stable.model.is_empty() {
        for active in host.active_plugins() {
            let provider = active.plugin.manifest.providers.iter().flatten().next();
            let provider = provider
                .filter(|_| given.stable.provider.is_empty())
                .unwrap_or(&given.stable.provider);
            let globs = active.models().map_or(vec!["*"], |models| models.globs().collect());
            targets.extend(
                globs.into_iter().flat_map(examples_of).map(|model| (model, provider.clone())),
            );
        }
        let configured = host.imported_requests();
        targets.extend(configured.map(|request| (request.stable.model, request.stable.provider)));
        let others = host.alias_names().chain([ANY_MODEL]);
        targets.extend(others.map(|model| (model.into(), given.stable.provider.clone())));
    } else {
        targets.insert((given.stable.model.clone(), given.stable.provider.clone()));
    }
    let agents: BTreeSet<&str> = match &given.stable.agent {
        Some(agent) => [agent.as_str()].into(),
        None => host.agent_names().chain(host.default_agent()).collect(),
    };
    let only_mode = given.stable.mode.or(given.stable.brief.as_ref().map(|_| Mode::Minimal));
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
    let via = if request.stable.provider.is_empty() {
        String::new()
    } else {
        format!(" via {}", request.stable.provider)
    };
    format!(
        "{}{via}, {}, agent {}",
        request.stable.model,
        request.stable.effective_mode(),
        request.stable.agent_name()
    )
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
