//! What every agent goes through: a turn, an edit of its rules and a plugin upgrade, a second turn,
//! and then a new session that opens with the same words.

use prompt_host_tests::Received;

use crate::agent::Agent;
use crate::setup::{Capture, RULES, Setup, plugin};

pub struct Story {
    pub agent: &'static Agent,
    /// The first session's two turns, then the second's one. Each has two requests.
    pub turns: [[Capture; 2]; 3],
    pub side_calls: Vec<Capture>,
    /// All that the provider got.
    pub arrived: Vec<Received>,
    pub setup: Setup,
}

impl Story {
    pub fn play(agent: &'static Agent, changes: &[(&str, &str)]) -> Self {
        let setup = Setup::new(agent, changes, "");
        let mut arrived = setup.turn(&setup.start, RULES, "marzipan");

        let rules = format!("{RULES}\nSign your commits.");
        setup.dir.move_in("plugins/house-2.md", plugin("2.0.0"));
        setup.server.wait_until("the upgrade", |it| it.get("/api/plugins").body.contains("2.0.0"));
        arrived.extend(setup.turn(&setup.resume, &rules, "liquorice"));
        let new_session = format!("{} {}", setup.start, agent.new_session_flags);
        arrived.extend(setup.turn(&new_session, &rules, "nougat"));

        let (side_calls, main): (Vec<_>, Vec<_>) =
            setup.captures().into_iter().partition(Capture::is_side_call);
        let Ok([a, b, c, d, e, f]) = <[Capture; 6]>::try_from(main) else {
            panic!("three turns make six requests:\n{}", setup.dir.read("captures/index.json"));
        };
        Self { agent, turns: [[a, b], [c, d], [e, f]], side_calls, arrived, setup }
    }

    /// The requests of each session, in order.
    pub fn sessions(&self) -> [&[Capture]; 2] {
        [self.turns[..2].as_flattened(), &self.turns[2]]
    }
}
