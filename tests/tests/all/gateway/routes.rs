//! The paths that get the overlays, beside the three plain ones.

use prompt_host_tests::Script;
use serde_json::Value;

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
