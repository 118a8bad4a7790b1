use prompt_host_tests::Scratch;
use serde_json::json;

use crate::provider::{FORMATS, body, render};

const SCHEMA: &str = r#"{"type":"object","properties":{"z":{"maximum":1.50},"a":{}}}"#;

fn with_tools(scratch: &Scratch, format: &str, file: &str) -> String {
    scratch.write("tools.json", file);
    scratch.run(&format!("render --model m --tools tools.json --format {format}")).succeeds().stdout
}

#[test]
fn every_shape_of_a_tool_gives_the_same_body() {
    let scratch = Scratch::new();
    let head = r#""name":"read","description":"Read","strict":true"#;
    let plain = format!(r#"[{{{head},"parameters":{SCHEMA}}}]"#);
    for format in FORMATS {
        let expected = with_tools(&scratch, format, &plain);
        assert!(expected.contains(SCHEMA) && expected.contains(r#""strict": true"#), "{expected}");
        for file in [
            format!(r#"[{{{head},"input_schema":{SCHEMA}}}]"#),
            format!(r#"[{{"type":"function",{head},"parameters":{SCHEMA}}}]"#),
            format!(r#"[{{"type":"function","function":{{{head},"parameters":{SCHEMA}}}}}]"#),
            format!(r#"{{"result":{{"tools":[{{{head},"title":"R","inputSchema":{SCHEMA}}}]}}}}"#),
            format!("\u{feff}{{\"tools\": {plain}}}"),
            plain.replace(',', ",\r\n    "),
        ] {
            assert_eq!(with_tools(&scratch, format, &file), expected, "{file}");
        }
    }
}

#[test]
fn tools_are_sent_in_byte_order() {
    let scratch = Scratch::new();
    let tools = ["pear", "Apple", "éclair", "apple"].map(|name| json!({"name": name}));
    for format in FORMATS {
        let sent = body(&scratch, format, &json!({"model": "m", "tools": tools}));
        let sent = sent["tools"].as_array().unwrap().iter();
        let names: Vec<_> =
            sent.map(|tool| &tool.get("function").unwrap_or(tool)["name"]).collect();
        assert_eq!(names, ["Apple", "apple", "pear", "éclair"]);
    }
}

#[test]
fn a_providers_own_tools_join_the_others() {
    let request = json!({"model": "m", "tools": [{"name": "read"}], "params": {"tools": [{"type": "web_search"}]}});
    let sent = body(&Scratch::new(), "openai-responses", &request);
    assert_eq!(sent["tools"][0]["name"], "read");
    assert_eq!(sent["tools"][1], json!({"type": "web_search"}));
}

#[test]
fn a_tool_that_cannot_be_sent_is_refused() {
    let scratch = Scratch::new();
    for (tools, problem) in [
        (json!([{"name": "a"}, {"function": {"name": "a"}}]), "`a` is given twice"),
        (json!([{"description": "x"}]), "needs a `name`"),
        (json!([{"name": "a", "paramters": {}}]), "did you mean `parameters`"),
        (json!([{"name": "a", "parameters": []}]), "must be an object"),
        (json!([{"type": "web_search"}]), "go in `params.tools`"),
    ] {
        let request = json!({"model": "m", "tools": tools});
        render(&scratch, "--format anthropic", &request).exits(1).says(&[problem]);
    }
    let twice =
        json!({"model": "m", "tools": [{"name": "a"}], "params": {"tools": [{"name": "a"}]}});
    render(&scratch, "--format anthropic", &twice).exits(1).says(&["`a` is given twice"]);
}
