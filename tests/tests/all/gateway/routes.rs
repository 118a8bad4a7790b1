//! Where each path goes, and which get the overlays beside the plain ones.

use prompt_host_tests::{Scratch, Script, Upstream};
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::{Api, Part};
use crate::gateway::retry::NARRATION;

impl Rig {
    /// What the upstream gets, which must be at the path that the client wrote.
    fn forwarded_at(&self, path: &str, body: &Value) -> Value {
        self.upstream.then(Script::head(204, &[]));
        self.server.post(path, body).has_status(204);
        let received = self.upstream.take_one();
        assert_eq!(received.target, format!("POST /base{path}"));
        received.json()
    }
}

#[test]
fn each_path_with_a_prompt_gets_the_same_system_text_and_tools() {
    let rig = Rig::start("");
    for (api, path) in [
        (Api::Anthropic, "/v1/messages/count_tokens?beta=true"),
        (Api::Anthropic, "/v1/v1/messages"),
        (Api::Responses, "/v1/responses/input_tokens"),
        (Api::Responses, "/v1/responses/compact"),
        (Api::Responses, "/v1/openai/v1/responses"),
        (Api::Chat, "/v1/openai/deployments/main/chat/completions?api-version=1"),
    ] {
        let request = api.request("gpt-5.4", "hi", false);
        let (sent, plain) = (rig.forwarded_at(path, &request), rig.forwarded(api, &request));
        assert!(api.system(&sent).contains("Output Contract"), "{path}");
        assert_eq!((api.system(&sent), &sent["tools"]), (api.system(&plain), &plain["tools"]));
    }
}

#[test]
fn a_deployment_stands_for_the_model_only_if_the_body_has_none() {
    let (rig, path) = (Rig::start(""), "/v1/deployments/gpt-5.4/chat/completions");
    let mut request = Api::Chat.request("other", "hi", false);
    assert_eq!(rig.forwarded_at(path, &request), request);
    request.as_object_mut().unwrap().remove("model");
    let sent = rig.forwarded_at(path, &request);
    assert!(Api::Chat.system(&sent).contains("Output Contract") && sent.get("model").is_none());
}

#[test]
fn a_path_that_only_ends_like_one_passes_through() {
    let (rig, request) = (Rig::start(""), Api::Anthropic.request("gpt-5.4", "hi", false));
    for path in ["/v1/threads/t_1/messages", "/v1/messages/batches"] {
        assert_eq!(rig.forwarded_at(path, &request), request);
    }
}

#[test]
fn only_a_turn_is_retried_or_filtered() {
    let (rig, api) = (Rig::start("--retry-narration --buffer-commentary"), Api::Responses);
    for parts in [NARRATION, &[Part::Commentary("A look first."), Part::Call]] {
        rig.upstream.then(api.script(parts, false));
        let reply = rig.server.post("/v1/responses/compact", &api.request("x", "go ahead", false));
        assert_eq!((reply.body, rig.upstream.take().len()), (api.wire(parts, false), 1));
    }
}

const WHOLE_PATHS: [&str; 7] = [
    "/v1/projects/p/locations",
    "/v1alpha/models",
    "/v1beta/models",
    "/v1beta1/projects/p",
    "/upload/v1beta/files",
    "/download/v1beta/files/f:download",
    "/api/tags",
];

#[test]
fn googles_and_ollamas_paths_go_whole_to_the_url_less_its_version() {
    let (dir, upstream) = (Scratch::new(), Upstream::start());
    let base = format!("{}/base", upstream.url);
    dir.write(
        "host.toml",
        format!("upstreams.bare.url = '{base}'\nupstreams.beta.url = '{base}/v1beta1'"),
    );
    let server = dir.serve(&format!("--upstream {base}/v1/"));
    for path in WHOLE_PATHS {
        for (prefix, v1) in [("", "/v1/"), ("/to/bare", "/v1/"), ("/to/beta", "/v1beta1/")] {
            server.get(&format!("{prefix}{path}?a=1")).has_status(418);
            let expected = format!("GET /base{}?a=1", path.replace("/v1/", v1));
            assert_eq!(upstream.take_one().target, expected);
        }
    }
    server.send("HEAD", "/to/beta/", &[], "").has_status(418);
    assert_eq!(upstream.take_one().target, "HEAD /base/");
    for path in ["/v1beta/%2e%2e/admin", "/v1/projects/%2e%2e/admin", "/api/blobs/%2e%2e/admin"] {
        assert!(server.get(path).has_status(400).body.contains("invalid-path"), "{path}");
    }
    server.get("/to/bare/admin").has_status(404);
    assert_eq!(upstream.take().len(), 0);
}

#[test]
fn an_upload_stays_with_the_upstream_that_began_it() {
    let (dir, google, other) = (Scratch::new(), Upstream::start(), Upstream::start());
    dir.write("host.toml", format!("upstreams.gemini.url = '{}/v1'", google.url));
    let server = dir.serve(&format!("--upstream {}/v1", other.url));
    let path = "/upload/v1beta/files?upload_id=1";
    let own = format!("{}{path}", google.url);
    let begin = |client| {
        google.then(Script::head(200, &[("x-goog-upload-url", &own)]));
        let headers = [("x-goog-api-client", client)];
        let reply = server.send("POST", "/to/gemini/upload/v1beta/files", &headers, "{}");
        google.take_one();
        reply.header("x-goog-upload-url").to_owned()
    };
    let url = begin("google-genai-sdk/2.32.0 gl-node/v24");
    server.send("POST", url.strip_prefix(&server.url).unwrap(), &[], "A file.").has_status(418);
    assert_eq!((google.take_one().target, other.take().len()), (format!("POST {path}"), 0));
    // Any other client goes straight to the address that it is given.
    assert_eq!(begin("other"), own);
}

#[test]
fn the_guards_stand_before_every_forwarded_path() {
    let rig = Rig::start_in(Scratch::new(), "", &[("PROMPT_HOST_TOKEN", "ours")]);
    let token = ("x-prompt-host-token", "ours");
    for path in WHOLE_PATHS {
        for (headers, status) in [
            (&[("authorization", "Bearer ours")][..], 401),
            (&[token, ("origin", "http://site.example")], 403),
            (&[token, ("host", "site.example")], 403),
            (&[token, ("connection", "Upgrade"), ("upgrade", "websocket")], 426),
            (&[token, ("authorization", "Bearer theirs")], 418),
        ] {
            rig.server.send("GET", path, headers, "").has_status(status);
        }
        let received = rig.upstream.take_one();
        let keys = [token.0, "authorization"].map(|name| received.header(name));
        assert_eq!(keys, [None, Some("Bearer theirs")]);
    }
}

#[test]
fn no_route_of_the_services_own_is_one_of_ollamas() {
    let rig = Rig::start("");
    let document = rig.server.get("/openapi.json").json();
    let paths = document["paths"].as_object().unwrap().keys();
    let ours = Vec::from_iter(paths.filter(|path| path.starts_with("/api/")));
    assert!(ours.len() > 5, "{ours:?}");
    for path in ours {
        // Under `/to/NAME` only the provider's routes exist.
        let path = format!("/to/default{}", path.replace(['{', '}'], ""));
        assert!(rig.server.get(&path).has_status(404).body.contains("unknown-route"));
    }
    rig.server.get("/to/default/api/tags").has_status(418);
}

#[test]
fn a_key_in_the_query_scopes_conversations_and_is_shown_nowhere() {
    let (rig, api) = (Rig::start("--capture 9 --log-level trace"), Api::Chat);
    let (mut shown, body) = (String::new(), api.request("x", "hi", false).to_string());
    let session = [("x-session-id", "1")];
    for key in ["secret1", "secret1", "secret2"] {
        rig.upstream.then(api.script(&[Part::Text("Done.")], false));
        let path = format!("/v1beta/openai/chat/completions?key={key}");
        rig.server.send("POST", &path, &session, &body).has_status(200);
        assert!(rig.upstream.take_one().target.ends_with(key));
    }
    assert_eq!(rig.status()["conversations"], 2);
    for path in ["/v1beta/models/m:predict", "/api/chat", "/to/nobody/v1beta/x", "/v1beta/%2e%2e/x"]
    {
        rig.upstream.then(Script::silence());
        shown += &rig.server.send("POST", &format!("{path}?key=secret1"), &[], &body).body;
    }
    for query in ["&key=secret1", "%3Fkey%3Dsecret1"] {
        rig.server.send("POST", &format!("/v1beta/models/m:generateContent{query}"), &[], &body);
    }
    for path in ["/api/cache", "/api/traffic", "/api/captures", "/api/captures/1", "/metrics"] {
        shown += &rig.server.get(path).has_status(200).body;
    }
    shown += &rig.server.log_with("invalid-path");
    assert!(shown.contains("upstream-unreachable") && !shown.contains("secret"), "{shown}");
}

#[test]
fn what_is_not_served_gets_an_error_that_says_why() {
    let rig = Rig::start("");
    let signed = [("authorization", "AWS4-HMAC-SHA256 Credential=dummy, Signature=00")];
    for (path, headers, status, words) in [
        ("/model/m/converse", &signed[..], 400, "signed with SigV4"),
        ("/v1/messages", &signed, 400, "signed with SigV4"),
        ("/model/m/invoke", &[], 404, "Bedrock's API is not served"),
        ("/to/default/v1internal:streamGenerateContent", &[], 404, "Code Assist"),
        ("/v1internal:loadCodeAssist", &[], 404, "Code Assist"),
    ] {
        let reply = rig.server.send("POST", path, headers, "{}").has_status(status);
        assert!(reply.body.contains(words), "{}", reply.body);
    }
    assert_eq!(rig.upstream.take().len(), 0);
}

#[test]
fn an_array_is_closed_only_if_the_upstreams_was_whole() {
    let (rig, path) = (Rig::start(""), "/v1beta/models/m:streamGenerateContent");
    let body = json!({"contents": [{"parts": [{"text": "Go."}]}]});
    let first = json!({"candidates": [{"content": {"parts": [{"text": "]}"}]}}]}).to_string();
    let end = json!({"candidates": [{"finishReason": "STOP"}]});
    let both = format!("[{first},\r\n{end}");
    let relayed = |text: &str| {
        rig.upstream.then(Script::head(200, &[("content-type", "application/json")]).write(text));
        rig.server.post(path, &body).has_status(200).body
    };
    assert_eq!(relayed(&format!("{both}\n]")), format!("{both}\n]"));
    for (text, kept) in [
        ("", 0),
        ("[]", 0),
        (&both[..9], 0),
        (&format!("[{first}]"), 1),
        (&both[..both.len() - 1], 1),
        (&both, 2),
    ] {
        let closed: Vec<Value> = serde_json::from_str(&(relayed(text) + "]")).unwrap();
        assert!(closed.len() == kept + 1 && closed[kept]["error"]["code"] == 502, "{closed:?}");
    }
}
