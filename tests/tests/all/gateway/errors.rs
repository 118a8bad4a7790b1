//! The gateway's own refusals, in each API's words.

use prompt_host_tests::{Scratch, Script};
use serde_json::Value;

use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api, Part};

#[test]
fn each_refusal_has_the_apis_shape_and_type() {
    let dir = Scratch::new();
    dir.write("host.toml", "limits.request-bytes = 10");
    let rig = Rig::start_in(dir, "", &[("PROMPT_HOST_TOKEN", "ours")]);
    let token = ("x-prompt-host-token", "ours");
    for (base, headers, body, status, anthropic_type) in [
        ("", &[][..], "", 401, "authentication_error"),
        ("", &[token, ("origin", "http://site.example")], "", 403, "permission_error"),
        ("/to/a", &[token, ("host", "site.example")], "", 403, "permission_error"),
        ("/to/a", &[token], "", 404, "not_found_error"),
        ("", &[token], "eleven long", 413, "request_too_large"),
    ] {
        for api in APIS {
            let path = format!("{base}{}", api.path());
            let reply = rig.server.send("POST", &path, headers, body).has_status(status).json();
            let is_anthropic = api == Api::Anthropic;
            let kind = if is_anthropic { anthropic_type } else { "invalid_request_error" };
            assert_eq!(
                (reply["type"] == "error", &reply["error"]["type"]),
                (is_anthropic, &kind.into())
            );
        }
    }
}

#[test]
fn an_error_event_of_responses_has_the_next_number() {
    let api = Api::Responses;
    let events = api.events(&[Part::Commentary("A look first."), Part::Text("One two.")]);
    for flags in ["", "--retry-narration --buffer-commentary"] {
        let rig = Rig::start(flags);
        for sent in [0, 4, events.len() - 1] {
            rig.upstream.then(Script::stream(&events[..sent]));
            let body = rig.post(api, &api.request("x", "go ahead", true)).body;
            let data = body.lines().filter_map(|line| line.strip_prefix("data: "));
            let got: Vec<Value> = data.map(|data| serde_json::from_str(data).unwrap()).collect();
            assert_eq!(got.last().unwrap()["type"], "error");
            assert!(got.iter().enumerate().all(|(n, it)| it["sequence_number"] == n), "{body}");
        }
    }
}

#[test]
fn a_websocket_handshake_gets_426_and_another_offer_is_ignored() {
    let rig = Rig::start("");
    let offer = |protocol| {
        rig.server.send(
            "GET",
            "/v1/responses",
            &[("connection", "Upgrade"), ("upgrade", protocol)],
            "",
        )
    };
    assert_eq!(offer("WebSocket").has_status(426).json()["error"]["code"], "websocket-unsupported");
    rig.upstream.then(Script::head(204, &[]));
    offer("h2c").has_status(204);
    assert_eq!(rig.upstream.take_one().header("upgrade"), None);
}
