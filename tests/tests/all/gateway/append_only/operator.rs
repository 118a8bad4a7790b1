//! What the operator's changes to plugins do to a head.

use prompt_host_tests::Scratch;
use serde_json::json;

use super::talk::PLAIN_MODEL;
use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api};

const CONFIG: &str = "plugin-dirs = [\"plugins\"]\n";

fn plugin(version: &str, text: &str) -> String {
    format!("+++\nname = \"acme\"\nversion = \"{version}\"\ntemplate = true\n+++\n{text}")
}

fn start(flags: &str, text: &str) -> Rig {
    let dir = Scratch::new();
    dir.write("plugins/acme.md", plugin("2.0.0", text)).write("host.toml", CONFIG);
    Rig::start_in(dir, &format!("--append-only {flags}"), &[])
}

#[test]
fn a_plugins_changed_suffix_is_an_update_whatever_the_placement() {
    for flags in ["", "--placement tail"] {
        let rig = start(flags, "ACME\n\n# dynamic_suffix\nToday is {{date}}.");
        for api in APIS {
            let mut talk = rig.talk(api, PLAIN_MODEL, "Hi.");
            talk.headers.push(("x-prompt-host-date", "2027-01-01".into()));
            let first = talk.send();
            talk.say("More.").headers[1].1 = "2027-01-02".into();
            let second = talk.send();
            assert!(first.system.contains("Today is 2027-01-01.") && second.extends(&first));
            assert!(second.last().to_string().contains(r"<system_update>\nToday is 2027-01-02.\n"));
        }
    }
}

#[test]
fn an_upgrade_keeps_the_head_and_taking_a_plugin_back_or_configuring_it_ends_it() {
    for (file, text, reason) in [
        ("plugins/acme.md", plugin("3.0.0", "NEXT"), None),
        ("host.toml", format!("{CONFIG}[plugins.personality]\npriority = 5"), None),
        ("plugins/acme.md", plugin("1.0.0", "EARLIER"), Some("lease-ended")),
        ("host.toml", format!("{CONFIG}[plugins.acme]\nenabled = false"), Some("lease-ended")),
        (
            "host.toml",
            format!("{CONFIG}[plugins.acme]\npriority = 5"),
            Some("configuration-changed"),
        ),
        (
            "host.toml",
            format!("{CONFIG}[plugins.personality]\nrequired = true"),
            Some("configuration-changed"),
        ),
    ] {
        let rig = start("", "LEASED");
        let mut talk = rig.talk(Api::Responses, PLAIN_MODEL, "It is 1.");
        let first = talk.send();
        rig.put(file, &text);
        let second = talk.system("It is 2.").say("More.").send();
        assert_eq!(second.extends(&first), reason.is_none(), "{text}");
        assert_eq!(rig.rebases(), reason.map_or(json!({}), |reason| json!({reason: 1})));
    }
}
