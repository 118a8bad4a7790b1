//! Token counts, as local servers give them.

use prompt_host_tests::Script;
use serde_json::json;

use crate::gateway::Rig;
use crate::gateway::apis::Api;

#[test]
fn a_full_miss_with_null_details_counts_against_the_hit_rate() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    let rate_after = |details| {
        let usage = json!({"prompt_tokens": 1000, "prompt_tokens_details": details});
        rig.upstream.then(Script::json(200, &json!({"choices": [], "usage": usage})));
        rig.post(api, &api.request("x", "hi", false)).has_status(200);
        rig.server.get("/api/cache").json()["hit-rate"].as_f64()
    };
    assert_eq!(rate_after(json!(null)), None);
    assert_eq!(rate_after(json!({"cached_tokens": 900})), Some(0.45));
    assert_eq!(rate_after(json!(null)), Some(0.3));
}

#[test]
fn timings_alone_are_counted() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    let reply = json!({"choices": [{"finish_reason": "stop"}], "timings": {"cache_n": 900, "prompt_n": 100}});
    for (stream, script) in [
        (false, Script::json(200, &reply)),
        (true, Script::stream(&[format!("data: {reply}\n\n")])),
    ] {
        rig.upstream.then(script);
        rig.post(api, &api.request("x", "hi", stream)).has_status(200);
    }
    let status = rig.server.get("/api/cache").json();
    assert_eq!([&status["input-tokens"], &status["cached-tokens"]], [2000, 1800]);
}
