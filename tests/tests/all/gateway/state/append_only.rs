//! Whatever the store, and however many processes, the upstream gets the same bytes.

use prompt_host_tests::Server;
use serde_json::Value;

use super::{CONVERSATION, Site, holds, overlay, store_status};
use crate::gateway::apis::{Api, SYSTEM, every_form};
use prompt_host_tests::replicas::{Nginx, Valkey};

const TURNS: usize = 7;
/// From the system text, an update, a plugin, the user and the model.
pub const TEXTS: [&str; 7] =
    ["has a step", "09:0", "Never push", "system_update", "ONE", "Hello.", "Done."];

/// What append-only did with a request, and what the upstream got.
#[derive(Debug, PartialEq)]
pub struct Sent {
    pub outcome: String,
    pub body: String,
}

/// A long system text with a clock, and a rule that is added and later taken back.
fn system(turn: usize) -> String {
    let minute = [0, 0, 1, 2, 3, 3, 4][turn];
    let rule = if (3..5).contains(&turn) { "\n## Rules\n- Never push to main.\n" } else { "" };
    let notes: String =
        (0..40).map(|n| format!("- The build has a step called step{n}.\n")).collect();
    format!("Current time: 09:0{minute}\n\n{SYSTEM}\n\n## Notes\n{notes}{rule}")
}

fn request(api: Api, stream: bool, turn: usize) -> Value {
    let mut body = api.request("acme-1", "Hello.", stream);
    api.set_system(&mut body, &system(turn));
    (0..turn).for_each(|earlier| api.add_turn(&mut body, "Done.", &format!("Step {earlier}.")));
    body
}

impl Site {
    pub fn send(&self, url: &str, api: Api, stream: bool, turn: usize) -> Sent {
        let post = Server::client().post(format!("{url}{}", api.path()));
        let post = post.header(CONVERSATION, format!("a-session-of-{api:?}-{stream}"));
        let mut reply = post.send(request(api, stream, turn).to_string()).unwrap();
        let text = reply.body_mut().read_to_string().unwrap();
        assert_eq!(reply.status(), 200, "{text}");
        assert!(text.contains("Done."), "{text}");
        let outcome = reply.headers()["x-prompt-host-cache"].to_str().unwrap().into();
        Sent { outcome, body: self.upstream.take_one().body }
    }

    /// One turn of a conversation on each API, streamed and not.
    fn play_turn(&self, url: &str, turn: usize) -> Vec<Sent> {
        let mut forms = Vec::from_iter(every_form());
        // Shifts the order, so that a balancer moves each conversation to the other replica.
        forms.rotate_left(turn % 2);
        forms.into_iter().map(|(api, stream)| self.send(url, api, stream, turn)).collect()
    }

    fn play(&self, url: &str) -> Vec<Vec<Sent>> {
        (0..TURNS).map(|turn| self.play_turn(url, turn)).collect()
    }
}

fn sent_by_one_process() -> Vec<Vec<Sent>> {
    let site = Site::new("--append-only");
    let played = site.play(&site.serve().url);
    for (turn, outcome) in played.iter().zip(["new", "extended", "rebased", "updated", "updated"]) {
        assert!(turn.iter().all(|sent| sent.outcome == outcome), "{outcome}: {turn:?}");
    }
    played
}

#[test]
fn a_process_that_is_killed_between_turns_sends_the_same_bytes() {
    let (site, expected) = (Site::new("--append-only --state state.db"), sent_by_one_process());
    for (turn, expected) in expected.iter().enumerate() {
        assert_eq!(&site.play_turn(&site.serve().url, turn), expected);
    }
    let stored = site.stored_bytes();
    assert!(holds(&stored, "layout"));
    assert_eq!(TEXTS.into_iter().find(|text| holds(&stored, text)), None);
}

#[test]
#[ignore = "needs valkey-server and nginx"]
fn two_replicas_on_valkey_send_the_same_bytes() {
    let valkey = Valkey::start();
    let site = Site::new(&format!("--append-only --state {}", valkey.url()));
    let replicas = [site.serve(), site.serve()];
    let nginx = Nginx::start(&replicas.each_ref().map(Server::address));
    assert_eq!(site.play(&nginx.url), sent_by_one_process());
    for replica in &replicas {
        assert_eq!(replica.get("/api/cache").json()["requests"], 6 * TURNS / 2);
    }
    let stored = valkey.dump();
    assert!(holds(&stored, "layout"));
    assert_eq!(TEXTS.into_iter().find(|text| holds(&stored, text)), None);
}

#[test]
#[ignore = "needs valkey-server and nginx"]
fn with_valkey_killed_in_mid_run_each_request_goes_on_with_its_own_text() {
    let mut valkey = Valkey::start();
    let site = Site::new(&format!("--append-only --state {}", valkey.url()));
    let replicas = [site.serve(), site.serve()];
    let nginx = Nginx::start(&replicas.each_ref().map(Server::address));
    for turn in 0..TURNS {
        if turn == 3 {
            valkey.kill();
        }
        for (api, stream) in every_form() {
            let sent = site.send(&nginx.url, api, stream, turn);
            let body = serde_json::from_str(&sent.body).unwrap();
            if turn >= 3 {
                assert_eq!(sent.outcome, "rebased");
                let sent = api.system(&body);
                assert!(system(turn).lines().all(|line| sent.contains(line)), "{sent}");
            }
        }
    }
    for replica in &replicas {
        assert_eq!(store_status(replica)["unavailable"], true);
        assert_eq!(replica.get("/api/cache").json()["append-only"]["rebases"]["store-failed"], 12);
    }
}

#[test]
fn after_a_restart_with_another_version_of_a_plugin_only_its_text_is_sent() {
    for version in ["2.0.0", "0.9.0"] {
        let site = Site::new("--append-only --state state.db");
        site.send(&site.serve().url, Api::Chat, false, 0);
        site.dir.write("plugins/acme.md", overlay("acme", version, "OTHER"));
        let sent = site.send(&site.serve().url, Api::Chat, false, 1);
        assert_eq!(sent.outcome, "rebased");
        assert_eq!(["ONE", "OTHER"].map(|it| sent.body.contains(it)), [false, true]);
    }
}
