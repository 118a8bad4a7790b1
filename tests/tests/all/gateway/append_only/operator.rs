//! What the operator's changes to plugins do to a head.

use prompt_host_tests::Scratch;
use serde_json::json;

use super::talk::{CONFIG, PLAIN_MODEL};
use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api};

const FLAGS: &str = "--append-only --plugins plugins";

fn plugin(version: &str, text: &str) -> String {
    format!("+++\nname = \"acme\"\nversion = \"{version}\"\ntemplate = true\n+++\n{text}")
}

fn start(flags: &str, text: &str) -> Rig {
    let dir = Scratch::new();
    dir.write("plugins/acme.md", plugin("2.0.0", text)).write("host.toml", CONFIG);
    Rig::start_in(dir, &format!("{FLAGS} {flags}"), &[])
}

#[test]
fn a_plugins_suffix_that_keeps_changing_leaves_the_head() {
    let rig = start("", "ACME\n\n# dynamic_suffix\nToday is {{date}}.");
    for api in APIS {
        let mut talk = rig.talk(api, PLAIN_MODEL, "Hi.");
        let [.., third, fourth] = [1, 2, 3, 4].map(|day| {
            let sent = talk.header("x-prompt-host-date", &format!("2027-01-0{day}")).send();
            assert_eq!(sent.request.body.matches("Today is").count(), 1);
            talk.say("More.");
            sent
        });
        assert!(fourth.cache == "updated" && fourth.shares(&third, 4), "{fourth:?}");
        assert!(fourth.updates()[0].contains("Today is 2027-01-04."));
    }
}

#[test]
fn an_upgrade_keeps_the_head_and_a_plugin_that_is_taken_back_is_gone_at_once() {
    for (file, text, is_kept) in [
        ("plugins/acme.md", plugin("3.0.0", "NEXT"), true),
        ("host.toml", format!("{CONFIG}plugins.acme.priority = 5"), true),
        ("plugins/acme.md", plugin("1.0.0", "EARLIER"), false),
        ("host.toml", format!("{CONFIG}plugins.acme.enabled = false"), false),
    ] {
        let rig = start("", "LEASED");
        let mut talk = rig.editor(Api::Responses, PLAIN_MODEL, "Hi.");
        let first = talk.send();
        rig.put(file, &text);
        let second = talk.say("More.").send();
        assert_eq!([second.extends(&first), second.request.body.contains("LEASED")], [is_kept; 2]);
        assert_eq!(rig.rebases(), if is_kept { json!({}) } else { json!({"line-removed": 1}) });
    }
}

#[test]
fn after_an_upgrade_and_a_restart_the_clients_own_rule_stands() {
    let mut rig = start("--state state.db", "OURS");
    let own = "You help.\n\n## Execution Bias\nAsk before you delete.";
    let mut talk = rig.editor(Api::Responses, PLAIN_MODEL, own);
    talk.header("authorization", "Bearer one").send();

    rig.server.terminate();
    rig.server.wait_for_exit();
    rig.dir
        .write("plugins/acme.md", plugin("3.0.0", "OURS\n\n# execution_bias\nConfirm each step."));
    let upstream = &rig.upstream.url;
    rig.server = rig.dir.serve(&format!("--upstream {upstream}/base/v1 {FLAGS} --state state.db"));
    let mut talk = rig.editor(Api::Responses, PLAIN_MODEL, own);
    let sent = talk.header("authorization", "Bearer one").say("More.").send();
    assert!(
        sent.head.contains(own) && sent.request.body.contains("Confirm each step."),
        "{sent:?}"
    );
    assert!(rig.rebases().get("no-record").is_none());
}
