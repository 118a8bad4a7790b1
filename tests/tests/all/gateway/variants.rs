//! Which variant a conversation gets, and that it keeps it.

use prompt_host_tests::{Scratch, Script, Server, Upstream};
use serde_json::json;

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};
use crate::gateway::retry::{ACTION, NARRATION};

const VARIANT: &str = "x-prompt-host-variant";

fn set_up(share: u32) -> Scratch {
    let dir = Scratch::new();
    let config = format!(
        "plugin-dirs = [\"plugins\"]\n[variants.off]\ndisable = [\"acme\"]\nshare = {share}"
    );
    dir.write("plugins/acme.md", "+++\n+++\nACME").write("host.toml", config);
    dir
}

#[test]
fn a_header_chooses_and_the_conversation_keeps_its_choice() {
    let (rig, api) = (Rig::start_in(set_up(0), "", &[]), Api::Chat);
    let mut body = api.request("acme-1", "hi", false);
    for (asked, expected) in [("off", "off"), ("", "off"), ("default", "default"), ("", "default")]
    {
        let reply =
            rig.exchange(api, &[(VARIANT, asked)], &body, &api.reply(&[Part::Text("Done.")]));
        let sent = rig.upstream.take_one();
        assert_eq!(reply.header(VARIANT), expected);
        assert_eq!(
            (sent.body.contains("ACME"), sent.header(VARIANT)),
            (expected == "default", None)
        );
        api.add_turn(&mut body, "Done.", "More.");
    }
    let refused = rig.server.send("POST", api.path(), &[(VARIANT, "of")], &body.to_string());
    assert_eq!(refused.has_status(400).json()["error"]["code"], "unknown-variant");
    assert!(rig.upstream.take().is_empty());
}

#[test]
fn a_client_that_gives_up_waiting_counts_as_a_failure_of_its_variant() {
    let (rig, api) = (Rig::start_in(set_up(100), "", &[]), Api::Chat);
    rig.upstream.then(Script::silence().linger(std::sync::mpsc::channel().0));
    let waiting = rig.open(api, &api.request("acme-1", "hi", false).to_string());
    rig.server.wait_until("the request", |_| rig.upstream.take().pop().is_some());
    drop(waiting);
    rig.server.wait_until("the failure", |_| rig.status()["variants"][0]["errors"] == 1);
    assert_eq!(rig.status()["variants"][0]["name"], "off");
}

#[test]
fn each_variant_has_its_own_counts_and_rates() {
    let (rig, api) = (Rig::start_in(set_up(0), "--retry-narration", &[]), Api::Chat);
    let ask = |variant, session, stream| {
        let headers = [(VARIANT, variant), ("x-prompt-host-conversation", session)];
        let body = api.request("acme-1", "go ahead", stream).to_string();
        rig.server.send("POST", api.path(), &headers, &body)
    };
    for (session, stream) in [("a", false), ("a", true), ("b", false), ("c", true)] {
        rig.upstream.then(api.script(ACTION, stream));
        ask("default", session, stream).has_status(200);
        rig.upstream.then(api.script(NARRATION, stream)).then(api.script(ACTION, stream));
        ask("off", session, stream).has_status(200);
    }
    rig.upstream.then(Script::head(500, &[]));
    ask("off", "d", false).has_status(500);

    let variants = rig.status()["variants"].take();
    let counts = [
        "name",
        "conversations",
        "turns",
        "errors",
        "input-tokens",
        "cached-tokens",
        "output-tokens",
    ];
    let counts = |index: usize| json!(counts.map(|key| &variants[index][key]));
    assert_eq!(counts(0), json!(["default", 3, 4, 0, 12_000, 8000, 36]));
    assert_eq!(counts(1), json!(["off", 4, 4, 1, 12_000, 8000, 36]));
    let rates = ["tool-call-rate", "narration-rate", "error-rate"];
    let rates = |index: usize| json!(rates.map(|key| &variants[index][key]["value"]));
    assert_eq!([rates(0), rates(1)], [json!([1.0, 0.0, 0.0]), json!([0.0, 1.0, 0.2])]);
    // Three conversations prove nothing, even so far apart.
    let bound = |variant, bound| {
        let labels = format!(r#"variant="{variant}",rate="tool-calls",bound="{bound}""#);
        rig.server.metric(&format!("prompt_host_gateway_variant_rate{{{labels}}}"))
    };
    assert!(bound("default", "low") < bound("off", "high"));
    assert_eq!(
        rig.server.metric(r#"prompt_host_gateway_variant_total{variant="off",kind="errors"}"#),
        1.0
    );
    let status = rig.dir.run(&format!("status --url {}", rig.server.url));
    status.succeeds().prints(&["ONLY NARRATE", "100% (13-100)"]);
}

/// The variant of each of a conversation's turns, which go to each of `replicas` in turn.
fn arms(replicas: &[&Server], session: &str, opening: &str) -> Vec<String> {
    let mut body = Api::Chat.request("acme-1", opening, false);
    let each = replicas.iter().map(|replica| {
        let headers = [("x-prompt-host-conversation", session)];
        let reply = replica.send("POST", Api::Chat.path(), &headers, &body.to_string());
        Api::Chat.add_turn(&mut body, "Done.", "More.");
        reply.has_status(200).header(VARIANT).to_owned()
    });
    each.collect()
}

#[test]
fn a_tenth_of_conversations_get_a_share_of_ten_and_none_changes_arm_across_replicas() {
    let upstream = Upstream::answering(|_| Api::Chat.script(&[Part::Text("Done.")], false));
    let (dir, flags) = (set_up(10), format!("--upstream {}", upstream.url));
    // A session's id decides, so these share nothing.
    let (first, second) = (dir.serve(&flags), dir.serve(&flags));
    let count = |conversations: usize, arms_of: &dyn Fn(usize) -> Vec<String>| {
        let all = (0..conversations).map(arms_of);
        all.inspect(|arms| assert_eq!(arms[0], arms[1])).filter(|arms| arms[0] == "off").count()
    };
    let off = count(2000, &|it| arms(&[&first, &second], &format!("session-{it}"), "hi"));
    assert!((160..=240).contains(&off), "{off}");

    // With no session the draw is at random, and the store keeps it. None in 200 has odds of 1e-9.
    let flags = format!("{flags} --state state.db");
    let (first, second) = (dir.serve(&flags), dir.serve(&flags));
    let off = count(200, &|it| arms(&[&first, &second], "", &format!("Task {it}.")));
    assert!((1..=55).contains(&off), "{off}");
}
