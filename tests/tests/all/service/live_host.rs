//! The same reloads and leases, as an embedder has them.

use std::sync::mpsc::{RecvTimeoutError, channel};

use prompt_host::{Code, Host, HostBuilder, Lease, LiveHost, ReloadOutcome, Request};
use prompt_host_tests::signed;

use crate::service::*;

/// Only a hang takes this long.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Without the bundled plugins, which would have to be compiled.
fn live_host(scratch: &Scratch) -> LiveHost {
    let builder = scratch.builder().config(scratch.path("host.toml"));
    let bundled = ["mimo-overlay", "openai-gpt5-overlay", "personality"].into_iter();
    LiveHost::new(bundled.fold(builder, HostBuilder::disable)).unwrap()
}

fn text(host: &Host) -> String {
    host.render(&Request::new(MODEL)).unwrap().text()
}

fn held(live: &LiveHost, lease: &Lease) -> Vec<String> {
    live.host_for(lease).1.plugins().collect()
}

#[test]
fn a_reload_takes_up_what_it_can_and_says_what_it_cannot() {
    let scratch = set_up("");
    scratch.write("plugins/acme.md", markdown("acme", "1.0.0"));
    let live = live_host(&scratch);
    let reload = || {
        let next = live.reload_if_changed().expect("a file has changed");
        assert!(live.reload_if_changed().is_none());
        assert!(text(live.current().host()).contains("acme says 1.1.0."));
        let codes: Vec<Code> = next.problems().iter().map(|problem| problem.code).collect();
        (next.number(), next.outcome(), codes)
    };
    scratch.write("plugins/acme.md", markdown("acme", "1.1.0"));
    assert_eq!(reload(), (2, ReloadOutcome::Applied, vec![]));
    scratch.write("plugins/acme.md", "+++\nname =");
    let kept = Code::LAST_GOOD_KEPT;
    assert_eq!(reload(), (3, ReloadOutcome::Partial, vec![Code::INVALID_MANIFEST, kept]));
    configure(&scratch, "personalty = \"off\"");
    assert_eq!(reload(), (3, ReloadOutcome::Failed, vec![Code::INVALID_CONFIG, kept]));
}

#[test]
fn only_a_file_that_bears_on_the_host_makes_it_reload() {
    let scratch = set_up("workspace = \"ws\"\nallow-links = [\"common\"]");
    let skill = "---\nname: tidy\ndescription: Tidy logs.\n---\n";
    scratch.write("ws/AGENTS.md", "Help.").write("ws/skills/tidy/SKILL.md", skill);
    scratch.write("common/.keep", "").link("ws/skills/later", "../../common/later");
    let live = live_host(&scratch);
    for file in ["ws/notes.md", "ws/skills/tidy/run.sh", "plugins/.incoming", "plugins/a.txt"] {
        scratch.write(file, "Text.");
        assert!(live.reload_if_changed().is_none(), "{file}");
    }
    for file in ["ws/soul.md", "ws/skills/tidy/more/SKILL.md", "common/later/SKILL.md", "host.lock"]
    {
        scratch.write(file, skill);
        assert!(live.reload_if_changed().is_some(), "{file}");
    }
}

#[test]
fn a_second_link_to_a_skill_is_followed_when_it_leads_elsewhere() {
    let scratch = set_up("workspace = \"ws\"");
    for name in ["tidy", "scan"] {
        let skill = format!("---\nname: {name}\ndescription: Will {name}.\n---\n");
        scratch.write(&format!("ws/store/{name}/SKILL.md"), skill);
    }
    scratch.link("ws/skills/a", "../store/tidy").link("ws/skills/b", "../store/tidy");
    let live = live_host(&scratch);
    remove(&scratch, "ws/skills/b");
    scratch.link("ws/skills/b", "../store/scan");
    assert!(text(live.reload_if_changed().unwrap().host()).contains("Will scan."));
}

#[test]
fn a_watcher_reports_each_reload_and_ends_when_it_is_dropped() {
    let scratch = set_up("");
    let (live, (tell, told)) = (live_host(&scratch), channel());
    let watcher = live.watch(move |next| tell.send(text(next.host())).unwrap()).unwrap();
    scratch.move_in("plugins/acme.md", markdown("acme", "1.0.0"));
    assert!(told.recv_timeout(TIMEOUT).unwrap().contains("acme says 1.0.0."));
    drop(watcher);
    assert_eq!(told.recv_timeout(TIMEOUT), Err(RecvTimeoutError::Disconnected));
    assert_eq!(live.current().number(), 2);
}

#[test]
fn a_lease_keeps_its_versions_under_the_current_workspace_and_configuration() {
    let scratch = set_up("workspace = \"ws\"");
    scratch.write("ws/AGENTS.md", "Use tabs.").write("plugins/acme.md", markdown("acme", "1.0.0"));
    let live = live_host(&scratch);
    let lease = live.lease();
    scratch
        .write("ws/AGENTS.md", "Use spaces.")
        .write("plugins/acme.md", markdown("acme", "2.0.0"));
    scratch.write("plugins/new.md", markdown("new", "1.0.0"));
    live.reload();

    assert!(text(live.current().host()).contains("acme says 2.0.0.\n\nnew says"));
    let (host, same) = live.host_for(&lease);
    let leased = text(&host);
    assert!(leased.contains("acme says 1.0.0.") && leased.contains("Use spaces."), "{leased}");
    assert!(!leased.contains("new says"));
    assert_eq!(same, lease);

    configure(&scratch, "[plugins.new]\nrequired = true");
    live.reload();
    assert_eq!(held(&live, &lease), ["acme@1.0.0", "new@1.0.0"]);
    configure(&scratch, "[plugins.acme]\ndeny = [\"stable_prefix\"]");
    live.reload();
    assert!(!text(&live.host_for(&lease).0).contains("acme says"));
}

#[test]
fn a_revoked_key_ends_only_the_versions_that_it_signed() {
    let scratch = set_up("");
    let trust = |keys: &[&str]| {
        let keys: Vec<String> = keys.iter().copied().map(signed::public_key).collect();
        configure(&scratch, &format!("trust.keys = {keys:?}"));
    };
    let install = |file: &str, key: &str| {
        scratch.write("plugins/acme.md", signed::plugin(file));
        scratch.write("plugins/acme.md.minisig", signed::signature(file, key));
    };
    trust(&["ours", "vendor", "other"]);
    install("acme-1.0.0.md", "ours");
    let live = live_host(&scratch);
    let lease = live.lease();
    install("acme-1.1.0.md", "vendor");
    live.reload();
    trust(&["ours", "vendor"]);
    live.reload();
    assert_eq!(held(&live, &lease), ["acme@1.0.0"]);
    trust(&["vendor"]);
    live.reload();
    assert_eq!(held(&live, &lease), ["acme@1.1.0"]);
}

#[test]
fn an_earlier_version_that_the_current_set_up_cannot_take_gives_way() {
    for config in ["[plugins.acme.settings]\ntone = \"formal\"", "[limits]\nplugin-bytes = 500"] {
        let scratch = set_up("");
        scratch.write("plugins/acme.md", markdown("acme", "1.0.0") + &"Long. ".repeat(100));
        let live = live_host(&scratch);
        let lease = live.lease();
        scratch.write("plugins/acme.md", "+++\nversion = \"2.0.0\"\n[settings.tone]\n+++\nShort.");
        live.reload();
        assert_eq!(held(&live, &lease), ["acme@1.0.0"]);
        configure(&scratch, config);
        live.reload();
        assert_eq!(held(&live, &lease), ["acme@2.0.0"], "{config}");
    }
}
