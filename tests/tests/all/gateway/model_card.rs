//! The example of a template in `docs/overlays.md`, taken from that page.

use prompt_host_tests::{Scratch, Script, repo};
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::Api;

fn from_the_guide(language: &str) -> String {
    let guide = std::fs::read_to_string(repo("docs/overlays.md")).unwrap();
    let (_, section) = guide.split_once("## Templates").unwrap();
    let (_, rest) = section.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0.into()
}

fn rig() -> Rig {
    let dir = Scratch::new();
    dir.write("plugins/acme.md", from_the_guide("markdown"));
    dir.run("validate plugins/acme.md --strict").succeeds();
    Rig::start_in(dir, "--plugins plugins", &[])
}

#[test]
fn the_upstream_gets_the_text_and_the_fields_with_no_configuration() {
    let rig = rig();
    let mut body = Api::Chat.request("acme-coder-32b", "Hello.", false);
    body["tools"][0]["function"]["name"] = "apply_patch".into();
    rig.exchange(Api::Chat, &[("x-prompt-host-date", "2026-04-06")], &body, &json!({}));
    let sent = rig.upstream.take_one().json();
    let promised: Value = serde_json::from_str(&from_the_guide("json")).unwrap();
    for (key, value) in promised.as_object().unwrap() {
        assert_eq!(&sent[key], value, "{key}");
    }
    let system = sent["messages"][0].to_string();
    for line in ["plain tone.\\nRead a file before", "with apply_patch.", "Today is 2026-04-06."] {
        assert!(system.contains(line), "{line} in {system}");
    }

    for (model, own) in [("acme-chat", "two readings"), ("acme-mini:4b", "five sentences")] {
        let mut body = Api::Chat.request(model, "Hello.", false);
        body["top_p"] = json!(0.5);
        let sent = rig.forwarded(Api::Chat, &body);
        assert_eq!([&sent["temperature"], &sent["top_p"]], [0.7, 0.5]);
        let system = sent["messages"][0].to_string();
        assert!(system.contains(own), "{system}");
        assert!(["Read a file", "Edit files", "Today"].iter().all(|line| !system.contains(line)));
    }
}

#[test]
fn a_token_count_gets_no_sampling_settings() {
    let rig = rig();
    for (api, path) in [(Api::Anthropic, "count_tokens"), (Api::Responses, "input_tokens")] {
        let body = api.request("acme-chat", "Hello.", false);
        assert_eq!(rig.forwarded(api, &body)["temperature"], 0.7);
        rig.upstream.then(Script::json(200, &json!({})));
        rig.server.post(&format!("{}/{path}", api.path()), &body).has_status(200);
        let sent = rig.upstream.take_one().json();
        assert!(["temperature", "top_p", "top_k"].iter().all(|key| sent.get(key).is_none()));
        assert!(sent.to_string().contains("two readings"));
    }
}
