//! Where the overlay lands in the system text of each kind of client.

use prompt_host_tests::{Scratch, Script};
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::Api;

const PLUGIN: &str = "+++\n+++\nPREFIX\n# interaction_style\nSTYLE\n# dynamic_suffix\nSUFFIX";
const BLOCK: &str =
    "<provider_overlay>\nPREFIX\n\n## Interaction Style\n\nSTYLE\n</provider_overlay>";

const SECTIONS_CLIENT: &str = "sections/1";

fn rig(flags: &str) -> Rig {
    let dir = Scratch::new();
    dir.write("plugins/acme.md", PLUGIN);
    dir.write("host.toml", "[clients.mine]\nuser-agent = ['sections/*']\nmerge = 'sections'");
    Rig::start_in(dir, &format!("--plugins plugins --strict {flags}"), &[])
}

/// What the upstream gets.
fn sent(rig: &Rig, api: Api, user_agent: &str, body: &Value) -> Value {
    rig.upstream.then(Script::json(200, &json!({})));
    let headers = [("user-agent", user_agent), ("content-type", "application/json")];
    rig.server.send("POST", api.path(), &headers, &body.to_string()).has_status(200);
    rig.upstream.take_one().json()
}

fn chat(system: &str) -> Value {
    let messages =
        json!([{"role": "system", "content": system}, {"role": "user", "content": "Go."}]);
    json!({"model": "m", "messages": messages, "tools": [{"type": "function", "function": {"name": "read"}}]})
}

#[test]
fn a_repositorys_rule_and_the_skills_after_it_both_arrive() {
    let rig = rig("");
    let skills = "<available_skills>\n  <skill>bake</skill>\n</available_skills>";
    let system =
        format!("You code.\nFrom AGENTS.md:\n## Interaction Style\nAnswer in French.\n{skills}");
    let expected = chat(&format!("{BLOCK}\n\n{system}\n\nSUFFIX"));
    for user_agent in ["opencode/1.19.5", "curl/8"] {
        assert_eq!(sent(&rig, Api::Chat, user_agent, &chat(&system)), expected);
    }

    let replaced = sent(&rig, Api::Chat, SECTIONS_CLIENT, &chat(&system));
    assert!(
        replaced["messages"][0]["content"].as_str().unwrap().contains(&format!("STYLE\n{skills}"))
    );
}

#[test]
fn a_client_that_quotes_openclaws_marker_loses_no_text() {
    let rig = rig("");
    let marked = "<!-- openclaw:attempt:STABLE -->\n## Interaction Style\nAnswer in French.";
    let quoting = format!("From AGENTS.md:\n{marked}");
    let expected = chat(&format!("{BLOCK}\n\n{quoting}\n\nSUFFIX"));
    assert_eq!(sent(&rig, Api::Chat, "curl/8", &chat(&quoting)), expected);
    assert!(!sent(&rig, Api::Chat, "curl/8", &chat(marked)).to_string().contains("French"));
}

#[test]
fn the_overlay_lands_before_a_repositorys_file_and_a_tail_moves_none_of_it() {
    let rig = rig("--placement tail");
    let system = "You code.\n<rules>\n<!--\n## Draft\n-->\n<!-- OPENCLAW_CACHE_BOUNDARY -->\nKeep.\n</rules>";
    for user_agent in ["pi/1.10.0 (linux)", "opencode/1.19.5", "QwenCode/0.24.4", "curl/8"] {
        let messages = &sent(&rig, Api::Chat, user_agent, &chat(system))["messages"];
        assert_eq!(messages[0]["content"], format!("{BLOCK}\n\n{system}"));
        assert_eq!(messages[1]["content"], "<turn_context>\nSUFFIX\n</turn_context>\n\nGo.");
    }
}

#[test]
fn claude_codes_attribution_and_identity_stay_first_and_untouched() {
    let rig = rig("");
    let part = |text: &str| json!({"type": "text", "text": text});
    let cached =
        |text: &str| json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
    let system = |blocks: Value| {
        let messages = json!([{"role": "user", "content": "Go."}]);
        let body = json!({"model": "m", "system": blocks, "messages": messages, "tools": [{"name": "read"}]});
        sent(&rig, Api::Anthropic, "claude-cli/2.1.358", &body)["system"].take()
    };
    let first = part("x-anthropic-billing-header: v=1;");
    let second = cached("You are Claude Code, in a test.");
    let own = "\nYou code.\n# Memory\n## Kinds\nTwo.";
    let (merged, suffix) = (cached(&format!("{BLOCK}\n\n{own}")), part("SUFFIX"));
    assert_eq!(system(json!([first, second, cached(own)])), json!([first, second, merged, suffix]));
    assert_eq!(system(json!([second, cached(own)])), json!([second, merged, suffix]));
    assert_eq!(system(json!([first, second])), json!([first, second, part(BLOCK), suffix]));
}

#[test]
fn a_body_from_render_has_each_part_once_after_the_gateway() {
    let formats = [
        (Api::Chat, "openai-chat"),
        (Api::Responses, "openai-responses"),
        (Api::Anthropic, "anthropic"),
    ];
    for rig in [rig(""), rig("--placement tail")] {
        for (api, format) in formats {
            for placement in ["system", "tail"] {
                let flags = format!("--format {format} --placement {placement} --message Go.");
                let body = rig
                    .dir
                    .run(&format!("render --plugins plugins --model m {flags}"))
                    .succeeds()
                    .json();
                for user_agent in ["curl/8", SECTIONS_CLIENT] {
                    let sent = sent(&rig, api, user_agent, &body).to_string();
                    for part in ["PREFIX", "STYLE", "SUFFIX"] {
                        assert_eq!(sent.matches(part).count(), 1, "{part} with {flags}: {sent}");
                    }
                }
            }
        }
    }
}

#[test]
fn a_profile_that_is_added_while_serving_takes_effect() {
    let dir = Scratch::new();
    dir.write("plugins/acme.md", PLUGIN).write("host.toml", "");
    let rig = Rig::start_in(dir, "--plugins plugins", &[]);
    let is_added =
        || sent(&rig, Api::Chat, "Mine/2", &chat("Hi.")).to_string().contains("<provider_overlay>");
    assert!(is_added());
    rig.dir.move_in("host.toml", "[clients.mine]\nuser-agent = ['mine/*']\nmerge = 'sections'");
    rig.server.wait_until("the profile is in use", |_| !is_added());
}
