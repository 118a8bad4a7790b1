//! `POST /api/preview`.

use prompt_host_tests::{Scratch, column};
use serde_json::{Value, json};

fn with_id<'a>(list: &'a Value, id: &str) -> &'a Value {
    list.as_array().unwrap().iter().find(|item| item["id"] == id).expect(id)
}

/// The text that a diff gives when its lines of one kind are left out.
fn side(section: &Value, left_out: &str) -> String {
    let lines = section["diff"].as_array().unwrap().iter();
    let kept = lines.filter(|line| line["change"] != left_out);
    kept.map(|line| line["text"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

#[test]
fn a_preview_holds_the_render_its_costs_and_the_core_text() {
    let scratch = Scratch::new();
    let server = scratch.serve("");
    let request = |model| json!({ "model": model, "tools": [{ "name": "read" }] });
    let preview = server.post("/api/preview", &request("gpt-5.4")).has_status(200).json();

    assert_eq!(preview["generation"], server.get("/api/plugins").json()["generation"]);
    assert_eq!(preview["render"], server.post("/api/render", &request("gpt-5.4")).json());
    scratch.write("request.json", request("gpt-5.4").to_string());
    let costs = scratch.run("context detail --request request.json --format json");
    assert_eq!(preview["costs"], costs.succeeds().json());

    let plain = server.post("/api/render", &request("no-overlay")).json();
    assert_eq!(preview["overridable"].as_array().unwrap().len(), 3);
    assert_eq!(with_id(&preview["overridable"], "interaction_style")["core"], "");
    for id in ["tool_call_style", "execution_bias"] {
        let section = with_id(&preview["overridable"], id);
        assert_eq!(section["core"], with_id(&plain["sections"], id)["text"]);
        assert_eq!(side(section, "added"), section["core"]);
        assert_eq!(side(section, "removed"), with_id(&preview["render"]["sections"], id)["text"]);
        assert_eq!(section["diff"][0]["change"], "kept", "the heading is the same");
    }

    let own = server.post("/api/preview", &json!({ "model": "gpt-5.4", "core": "Be brief." }));
    assert_eq!(own.has_status(200).json()["overridable"], json!([]));
}

#[test]
fn a_preview_has_the_plugin_files_of_its_variant() {
    let scratch = Scratch::new();
    let plugin = |version| format!("+++\nname = \"acme\"\nversion = \"{version}\"\n+++\nAcme.");
    scratch.write("plugins/one.md", plugin("1.0.0")).write("plugins/two.md", plugin("2.0.0"));
    scratch.write("host.toml", "[variants.old]\nversions.acme = \"1.0.0\"");
    let server = scratch.serve("--plugins plugins");
    for (variant, version) in [("default", "2.0.0"), ("old", "1.0.0")] {
        let request = json!({ "model": "a", "variant": variant });
        let preview = server.post("/api/preview", &request).has_status(200).json();
        let (files, outcomes) = (&preview["plugins"], &preview["render"]["plugins"]);
        assert_eq!(column(files, "sha256"), column(outcomes, "sha256"), "paired by place");
        let is_in_use = |it: &&Value| it["name"] == "acme" && it["status"] == "loaded";
        assert_eq!(files.as_array().unwrap().iter().find(is_in_use).unwrap()["version"], version);
        assert_eq!(preview["variants"], json!(["default", "old"]));
    }
}

#[test]
fn a_bad_request_gets_the_error_shape() {
    let scratch = Scratch::new();
    let server = scratch.serve("");
    server.post("/api/preview", &json!({ "model": " " })).is_error(400, "invalid-request");
    server.post("/api/preview", &json!({ "modle": "x" })).is_error(400, "invalid-request");
    server.send("POST", "/api/preview", &[], &"[".repeat(500)).is_error(400, "request-too-deep");
}

#[test]
fn the_openapi_document_describes_it() {
    let scratch = Scratch::new();
    let document = scratch.serve("").get("/openapi.json").json();
    let content = &document["paths"]["/api/preview"]["post"]["responses"]["200"]["content"];
    let reference = content["application/json"]["schema"]["$ref"].as_str().unwrap();
    let schema = document.pointer(reference.trim_start_matches('#')).unwrap();
    assert!(schema["required"].as_array().unwrap().contains(&json!("overridable")));
}
