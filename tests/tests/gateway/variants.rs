//! Which variant a conversation gets, and that it keeps it.

use prompt_host_tests::{Scratch, Server, Upstream};

use crate::Rig;
use crate::apis::{Api, Part};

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
