use prompt_host_tests::{Guest, Scratch, signed};
use serde_json::json;

use crate::gateway::Rig;
use crate::gateway::apis::Api;
use crate::gateway::state::overlay;

fn start(flags: &str) -> Rig {
    let dir = Scratch::new();
    dir.write("plugins/acme-1.md", overlay("acme", "1.0.0", "ONE"))
        .write("host.toml", "plugin-dirs = [\"plugins\"]");
    Rig::start_in(dir, flags, &[])
}

impl Rig {
    /// The plugins' words in the system text of the next turn of the conversation that opened with `opening`.
    fn words(&self, opening: &str) -> String {
        let mut body = Api::Chat.request("acme-1", opening, false);
        let mut opened = self.openings.borrow_mut();
        for _ in opened.iter().filter(|earlier| *earlier == opening) {
            Api::Chat.add_turn(&mut body, "Done.", "More.");
        }
        opened.push(opening.into());
        let sent = self.forwarded(Api::Chat, &body);
        let is_shouted = |word: &&str| word.chars().all(|c| c.is_ascii_uppercase());
        Api::Chat.system(&sent).split_whitespace().filter(is_shouted).collect::<Vec<_>>().join(" ")
    }

    fn reloading(&self, change: impl FnOnce(&Scratch)) {
        let before = self.server.metric("prompt_host_generation");
        change(&self.dir);
        self.server.wait_until("a reload", |server| {
            server.get("/api/plugins").json()["generation"].as_f64() > Some(before)
        });
    }

    pub fn put(&self, file: &str, text: &str) {
        self.reloading(|dir| _ = dir.move_in(file, text));
    }

    fn remove(&self, file: &str) {
        self.reloading(|dir| std::fs::remove_file(dir.path(file)).unwrap());
    }
}

#[test]
fn an_upgrade_or_a_new_plugin_reaches_only_new_conversations() {
    let rig = start("");
    assert_eq!(rig.words("first"), "ONE");
    rig.put("plugins/acme-2.md", &overlay("acme", "2.0.0", "TWO"));
    assert_eq!([rig.words("first"), rig.words("second")], ["ONE", "TWO"]);
    rig.put("plugins/acme-2.md", &overlay("acme", "2.0.0", "EDITED"));
    rig.put("plugins/other.md", &overlay("other", "1.0.0", "OTHER"));
    assert_eq!(
        [rig.words("first"), rig.words("second"), rig.words("third")],
        ["ONE", "TWO", "EDITED OTHER"]
    );
}

#[test]
fn a_rollback_reaches_even_a_conversation_that_sleeps_until_the_next_upgrade() {
    let rig = start("");
    rig.put("plugins/acme-2.md", &overlay("acme", "2.0.0", "BAD"));
    assert_eq!([rig.words("awake"), rig.words("asleep")], ["BAD", "BAD"]);
    rig.reloading(|dir| _ = dir.run("lock acme@1.0.0").succeeds());
    assert_eq!(rig.words("awake"), "ONE");
    rig.put("plugins/acme-3.md", &overlay("acme", "3.0.0", "THREE"));
    rig.reloading(|dir| _ = dir.run("lock acme@3.0.0").succeeds());
    assert_eq!([rig.words("asleep"), rig.words("new")], ["ONE", "THREE"]);
}

#[test]
fn putting_the_old_bytes_back_is_a_rollback_too() {
    let rig = start("");
    rig.put("plugins/acme-1.md", &overlay("acme", "1.0.0", "BAD"));
    assert_eq!(rig.words("first"), "BAD");
    rig.put("plugins/acme-1.md", &overlay("acme", "1.0.0", "ONE"));
    assert_eq!(rig.words("first"), "ONE");
}

#[test]
fn a_removal_or_a_disabling_reaches_every_conversation_and_spares_other_plugins() {
    let rig = start("");
    rig.put("plugins/b.md", &overlay("b", "1.0.0", "B"));
    rig.put("plugins/c.md", &overlay("c", "1.0.0", "C"));
    assert_eq!(rig.words("first"), "ONE B C");
    rig.put("plugins/acme-2.md", &overlay("acme", "2.0.0", "TWO"));
    rig.remove("plugins/b.md");
    assert_eq!(rig.words("first"), "ONE C");
    rig.put("host.toml", "plugin-dirs = [\"plugins\"]\nplugins.c.enabled = false");
    assert_eq!(rig.words("first"), "ONE");
}

#[test]
fn a_file_that_is_gone_for_one_reload_is_back_in_running_conversations() {
    let rig = start("");
    rig.put("plugins/b.md", &overlay("b", "1.0.0", "B"));
    assert_eq!([rig.words("awake"), rig.words("asleep")], ["ONE B"; 2]);
    rig.put("plugins/acme-2.md", &overlay("acme", "2.0.0", "TWO"));
    rig.remove("plugins/b.md");
    assert_eq!(rig.words("awake"), "ONE");
    rig.put("plugins/b.md", &overlay("b", "1.0.0", "B"));
    assert_eq!([rig.words("awake"), rig.words("asleep")], ["ONE B"; 2]);
}

#[test]
fn lower_limits_hold_for_a_version_that_a_conversation_keeps() {
    let rig = start("");
    let costly = Guest::new().prefix("COSTLY").on_call(
        "(loop $again (local.set $i (i32.add (local.get $i) (i32.const 1)))
           (br_if $again (i32.lt_u (local.get $i) (i32.const 1000000))))",
    );
    let release = |version: &str, guest: &Guest| {
        rig.dir.pack(".packed.wasm", &format!("name = \"b\"\nversion = \"{version}\""), guest);
        let bytes = std::fs::read(rig.dir.path(".packed.wasm")).unwrap();
        rig.reloading(|dir| _ = dir.move_in("plugins/b.wasm", bytes));
    };
    release("1.0.0", &costly);
    assert_eq!(rig.words("first"), "ONE COSTLY");
    release("2.0.0", &Guest::new().prefix("CHEAP"));
    assert_eq!(rig.words("first"), "ONE COSTLY");

    rig.put("host.toml", "plugin-dirs = [\"plugins\"]\nlimits.fuel = 1000000");
    assert_eq!([rig.words("first"), rig.words("second")], ["ONE", "ONE CHEAP"]);
    let failures = r#"prompt_host_plugin_failures_total{plugin="b",code="fuel-limit"}"#;
    assert_eq!(rig.server.metric(failures), 1.0);
    rig.put("host.toml", "plugin-dirs = [\"plugins\"]");
    assert_eq!(rig.words("first"), "ONE COSTLY");
}

#[test]
fn a_conversation_past_either_bound_gets_the_current_plugins() {
    for flags in ["--conversation-lifetime 0", "--max-conversations 0"] {
        let rig = start(flags);
        assert_eq!(rig.words("first"), "ONE");
        rig.put("plugins/acme-2.md", &overlay("acme", "2.0.0", "TWO"));
        assert_eq!(rig.words("first"), "TWO");
    }
}

#[test]
fn a_conversation_that_the_provider_stores_is_known_by_its_response_id() {
    let (rig, api) = (start(""), Api::Responses);
    rig.forwarded(api, &api.request("acme-1", "first", false));
    rig.put("plugins/acme-2.md", &overlay("acme", "2.0.0", "TWO"));
    let mut next = api.request("acme-1", "and then", false);
    next["previous_response_id"] = json!("resp_1");
    assert!(api.system(&rig.forwarded(api, &next)).contains("ONE"));
}

#[test]
fn a_revoked_key_reaches_every_conversation_and_the_last_key_cannot_be_lost() {
    let dir = Scratch::new();
    dir.write("plugins/acme-1.md", signed::plugin("acme-1.0.0.md"))
        .write("plugins/acme-1.md.minisig", signed::signature("acme-1.0.0.md", "ours"))
        .write("host.toml", "plugin-dirs = [\"plugins\"]");
    let rig = Rig::start_in(dir, "", &[]);
    let trusting = |keys: &[&str]| {
        let keys: Vec<String> = keys.iter().copied().map(signed::public_key).collect();
        format!("plugin-dirs = [\"plugins\"]\ntrust.keys = {keys:?}")
    };
    let serves = |word: &str, opening: &str| {
        let turns = std::cell::Cell::new(0);
        rig.server.wait_until(word, |_| {
            rig.words(&format!("{opening} {}", turns.replace(turns.get() + 1))) == word
        });
    };
    rig.dir.move_in("plugins/acme-2.md.minisig", signed::signature("acme-1.1.0.md", "vendor"));
    rig.dir
        .move_in("host.toml", trusting(&["ours", "vendor"]))
        .move_in("plugins/unsigned.md", "+++\n+++\nUNSIGNED");
    rig.server.wait_until("the keys", |server| {
        server.get("/api/plugins").body.contains("signature-missing")
    });
    assert_eq!(rig.words("first"), "ONE");
    rig.dir.move_in("plugins/acme-2.md", signed::plugin("acme-1.1.0.md"));
    std::fs::remove_file(rig.dir.path("plugins/acme-1.md")).unwrap();
    serves("TWO", "later");
    assert_eq!(rig.words("first"), "ONE");
    rig.dir.move_in("host.toml", trusting(&["vendor"]));
    rig.server.wait_until("the revocation", |_| rig.words("first") == "TWO");

    rig.dir.move_in("host.toml", "plugin-dirs = [\"plugins\"]");
    rig.server.wait_until("the refusal", |server| {
        server.get("/api/plugins").body.contains("no longer has `keys`")
    });
    assert_eq!(rig.words("last"), "TWO");
}
