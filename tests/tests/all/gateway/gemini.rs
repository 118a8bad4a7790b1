//! Gemini's API, on the Developer API's paths and on Vertex AI's.

use std::fs::File;

use prompt_host_tests::{Reply, Run, Scratch, Script, column, repo};
use serde_json::{Value, json};

use crate::gateway::Rig;

const MODEL: &str = "gemini-3.1-pro-preview";
const DEVELOPER: &str = "/v1beta/models/gemini-3.1-pro-preview";
const VERTEX: &str = "/v1/projects/p/locations/l/publishers/google/models/gemini-3.1-pro-preview";
const BLOCK: &str = "<provider_overlay>\nHouse rules.\n</provider_overlay>";
/// The three forms of a turn.
const FORMS: [&str; 3] =
    [":generateContent", ":streamGenerateContent?alt=sse", ":streamGenerateContent"];

/// With a plugin for Gemini models, which has `more` after its prefix.
fn folder(manifest: &str, more: &str) -> Scratch {
    let dir = Scratch::new();
    let plugin = format!("+++\nmodels = [\"gemini-*\"]\n{manifest}\n+++\nHouse rules.\n{more}");
    dir.write("plugins/house.md", plugin);
    dir
}

fn rig(flags: &str) -> Rig {
    Rig::start_in(folder("", ""), &format!("--plugins plugins {flags}"), &[])
}

fn applied(dir: &Scratch, model: &str, flags: &str, body: &Value) -> Value {
    let line = format!("apply --api gemini --model {model} --plugins plugins {flags}");
    dir.run_with_input(&line, &body.to_string()).succeeds().json()
}

fn said(role: &str, text: &str) -> Value {
    json!({"role": role, "parts": [{"text": text}]})
}

fn call() -> Value {
    json!({"functionCall": {"name": "export", "args": {}}, "thoughtSignature": "c2lnbmVk"})
}

fn request(system: &str) -> Value {
    json!({
        "contents": [said("user", "go ahead")],
        "systemInstruction": {"parts": [{"text": system}]},
        "tools": [{"functionDeclarations": [{"name": "export"}]}],
    })
}

fn extend(body: &mut Value, messages: [Value; 2]) {
    body["contents"].as_array_mut().unwrap().extend(messages);
}

fn add_tool_round(body: &mut Value) {
    let result = json!({"function_response": {"name": "export", "response": {"rows": 3}}});
    extend(
        body,
        [("model", call()), ("user", result)]
            .map(|(role, it)| json!({"role": role, "parts": [it]})),
    );
}

/// A thought, and then `part`.
fn chunks(part: Value) -> [Value; 2] {
    let usage = json!({"promptTokenCount": 3000, "cachedContentTokenCount": 2048,
        "candidatesTokenCount": 7, "thoughtsTokenCount": 30});
    let thought = json!({"role": "model", "parts": [{"text": "Hm, ] and }.", "thought": true}]});
    let last = json!({"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"});
    [
        json!({"candidates": [{"content": thought}], "usageMetadata": {"promptTokenCount": 3000}}),
        json!({"candidates": [last], "usageMetadata": usage}),
    ]
}

fn wire(form: &str, chunks: &[Value]) -> String {
    if form.ends_with("sse") {
        chunks.iter().map(|chunk| format!("data: {chunk}\r\n\r\n")).collect()
    } else if form.starts_with(":stream") {
        format!("[{}\n]", Vec::from_iter(chunks.iter().map(|it| format!("{it:#}"))).join("\n,\r\n"))
    } else {
        chunks[chunks.len() - 1].to_string()
    }
}

fn raw_script(form: &str, text: &str) -> Script {
    let kind = if form.ends_with("sse") { "text/event-stream" } else { "application/json" };
    Script::head(200, &[("content-type", kind)]).write(text)
}

fn script(form: &str, part: Value) -> Script {
    raw_script(form, &wire(form, &chunks(part)))
}

/// Gives what the upstream got too.
fn turn(rig: &Rig, path: &str, body: &Value) -> (Reply, Value) {
    rig.upstream.then(script(FORMS[0], json!({"text": "Done."})));
    (rig.server.post(path, body).has_status(200), rig.upstream.take_one().json())
}

fn generate(rig: &Rig, body: &Value) -> (Reply, Value) {
    turn(rig, &format!("{DEVELOPER}:generateContent"), body)
}

#[test]
fn each_path_and_form_gets_the_overlay_and_its_reply_comes_back_as_it_was() {
    let (rig, expected) = (rig(""), request(&format!("{BLOCK}\n\nBe brief.")));
    for (base, form) in [DEVELOPER, VERTEX].into_iter().flat_map(|it| FORMS.map(|form| (it, form)))
    {
        rig.upstream.then(script(form, call()));
        let reply = rig.server.post(&format!("{base}{form}"), &request("Be brief."));
        assert_eq!(reply.has_status(200).body, wire(form, &chunks(call())));
        let sent = rig.upstream.take_one();
        assert_eq!(
            (sent.json(), sent.target),
            (expected.clone(), format!("POST /base{base}{form}"))
        );
    }
    assert_eq!(applied(&rig.dir, MODEL, "", &request("Be brief.")), expected);
    let status = rig.status();
    let totals = ["requests", "input-tokens", "cached-tokens"].map(|key| &status[key]);
    assert_eq!(totals, [6, 6 * 3000, 6 * 2048]);
}

#[test]
fn the_path_names_the_model_whatever_the_body_says() {
    let (rig, mut body) = (rig(""), request("Hi."));
    body["model"] = "models/gemma-4".into();
    assert!(generate(&rig, &body).1.to_string().contains("House rules."));
    assert_eq!(turn(&rig, "/v1beta/models/gemma-4:generateContent", &body).1, body);
    let run = rig.dir.run_with_input("apply --api gemini", &body.to_string());
    run.exits(1).says(&["names no `model`", "--model"]);
}

#[test]
fn the_spelling_that_is_there_is_edited_and_the_other_is_never_added() {
    let hints = "[hints]\ntemperature = 0.5\ntop-p = 0.9\ntop-k = 40\nreasoning-effort = \"max\"";
    let (dir, contents) = (folder(hints, ""), json!([said("user", "Go.")]));
    let snake = |system: &str, settings: Value, names: [&str; 2]| {
        json!({"contents": contents, "system_instruction": {"parts": [{"text": system}]},
            "generation_config": settings,
            "tools": [{"function_declarations": names.map(|name| json!({"name": name}))}]})
    };
    let settings = json!({"top_p": 0.1, "thinking_config": {"include_thoughts": true}});
    let filled = json!({"top_p": 0.1, "temperature": 0.5, "topK": 40,
        "thinking_config": {"include_thoughts": true, "thinkingLevel": "HIGH"}});
    assert_eq!(
        applied(&dir, MODEL, "", &snake("Hi.", settings, ["b", "a"])),
        snake(&format!("{BLOCK}\n\nHi."), filled, ["a", "b"])
    );
    for empty in [json!(null), json!({}), json!({"role": "user", "parts": []})] {
        let sent =
            applied(&dir, MODEL, "", &json!({"contents": contents, "system_instruction": empty}));
        assert_eq!(sent["system_instruction"], json!({"parts": [{"text": BLOCK}]}));
        assert!(sent.get("systemInstruction").is_none());
    }
}

#[test]
fn a_thinking_hint_takes_the_models_own_field_and_never_stands_beside_the_other() {
    let dir = folder("[hints]\nthinking = \"off\"", "");
    let thinking = |dir: &Scratch, model: &str, own: Value| {
        let mut body = request("Hi.");
        body["generationConfig"] = json!({"thinkingConfig": own});
        let mut sent = applied(dir, model, "", &body);
        assert_eq!(sent.as_object().unwrap().len(), 4, "{sent}");
        sent["generationConfig"]["thinkingConfig"].take()
    };
    assert_eq!(thinking(&dir, "gemini-2.5-flash", json!({})), json!({"thinkingBudget": 0}));
    assert_eq!(thinking(&dir, "gemini-2.5-pro", json!({})), json!({}));
    dir.write("host.toml", "[models.gemini-9]\nthinking = \"enable_thinking\"");
    assert_eq!(thinking(&dir, "gemini-9", json!({})), json!({}));

    let (dir, budget) =
        (folder("[hints]\nreasoning-effort = \"low\"", ""), json!({"thinking_budget": 99}));
    assert_eq!(thinking(&dir, MODEL, budget.clone()), budget);
}

#[test]
fn a_note_reaches_a_nested_tool_and_googles_own_tools_stay() {
    let dir = folder("", "# tool:export\nAsk first.");
    for key in ["functionDeclarations", "function_declarations"] {
        let body = |text: &str| {
            let declared = json!([{"name": "export", "description": text}, {"name": "list"}]);
            json!({"contents": [], "tools": [{key: declared, "codeExecution": {}}, {"googleSearch": {}}]})
        };
        let sent = applied(&dir, MODEL, "", &body("Exports."));
        assert_eq!(sent["tools"], body("Exports.\n\nAsk first.")["tools"]);
    }
}

#[test]
fn the_page_shows_a_note_on_its_own_tool() {
    let rig = Rig::start_in(
        folder("", "# tool:export\nAsk first."),
        "--plugins plugins --capture 1",
        &[],
    );
    let mut body = request("Hi.");
    body["tools"][0]["functionDeclarations"] = json!([{"name": "ask"}, {"name": "export"}]);
    generate(&rig, &body);
    let changes = rig.server.get("/api/captures/1/changes").has_status(200).json();
    assert_eq!(column(&changes["parts"], "place"), ["systemInstruction", "tool 1"]);
}

#[test]
fn a_vendor_tests_a_whole_request_and_is_warned_only_of_a_hint_for_other_models() {
    let manifest = r#"version = "1.0.0"
        description = "House rules"
        hints.top-k = 40
        [[cases]]
        api = "gemini"
        model = "gemini-2.5-pro"
        body = '{"contents": []}'
        fields = { "generationConfig.topK" = 40 }"#;
    let dir = folder(manifest, "");
    dir.run("validate --strict plugins/house.md").succeeds();
    dir.write("plugins/house.md", dir.read("plugins/house.md").replace("gemini-", "acme-"));
    dir.run("validate --strict plugins/house.md").exits(1).prints(&["hint-not-sent"]);
}

#[test]
fn an_object_may_stand_for_a_list_of_one() {
    let dir = folder("", "# dynamic_suffix\nLast.");
    let body = json!({"system_instruction": {"parts": {"text": "Hi."}}, "contents": {"parts": {"text": "Go."}}});
    let own = json!({"text": format!("{BLOCK}\n\nHi.")});
    assert_eq!(
        applied(&dir, MODEL, "", &body),
        json!({"system_instruction": {"parts": [own, {"text": "Last."}]}, "contents": body["contents"]})
    );
    let image = json!({"inlineData": {"data": "AAAA"}});
    let sent = applied(&dir, MODEL, "--placement tail", &json!({"contents": {"parts": image}}));
    assert_eq!(
        sent["contents"]["parts"],
        json!([{"text": "<turn_context>\nLast.\n</turn_context>"}, image])
    );
}

#[test]
fn a_tail_in_a_tool_loop_starts_no_turn_and_leaves_each_signature_in_its_part() {
    let dir = folder("", "# dynamic_suffix\nLast.");
    // The API has no system messages, whatever is said of the model.
    dir.write("host.toml", "[models.\"gemini-*\"]\nlate-system = true\nbreakpoints = true");
    let mut body = request("Hi.");
    extend(&mut body, [said("model", "Yes?"), said("user", "Export.")]);
    add_tool_round(&mut body);
    let sent = applied(&dir, MODEL, "--placement tail", &body);
    body["contents"][2] = said("user", "<turn_context>\nLast.\n</turn_context>\n\nExport.");
    assert_eq!(sent["contents"], body["contents"]);
}

#[test]
fn append_only_keeps_the_head_and_puts_an_update_before_the_tool_loop() {
    let (rig, mut body) = (rig("--append-only"), request(""));
    let (mut sent, mut outcomes) = (Vec::new(), Vec::new());
    for count in 1..=3 {
        let rules = format!("{}\n# Rules\n{}", "Fact. ".repeat(900), "Rule.\n".repeat(count));
        body["systemInstruction"]["parts"][0]["text"] = rules.into();
        let (reply, got) = generate(&rig, &body);
        outcomes.push(reply.header("x-prompt-host-cache").to_owned());
        sent.push(got);
        extend(&mut body, [said("model", "Done."), said("user", &"More. ".repeat(300))]);
        if count == 2 {
            add_tool_round(&mut body);
        }
    }
    assert_eq!(outcomes, ["new", "rebased", "updated"]);
    assert_eq!(sent[2]["systemInstruction"], sent[1]["systemInstruction"]);
    let contents = sent[2]["contents"].as_array().unwrap();
    assert!(contents[4]["parts"][0]["text"].as_str().unwrap().starts_with("<system_update_"));
    assert_eq!(contents[5..], body["contents"].as_array().unwrap()[5..7]);
}

#[test]
fn a_token_count_gets_the_overlay_where_its_form_takes_system_text() {
    let dir = folder("", "");
    dir.write("host.toml", "plugins.house.required = true");
    let rig = Rig::start_in(dir, "--plugins plugins", &[]);
    let count = |base: &str, body: &Value| turn(&rig, &format!("{base}:countTokens"), body).1;
    let bare = json!({"contents": [said("user", "Go.")]});
    let mut whole = bare.clone();
    whole["systemInstruction"] = json!({"parts": [{"text": BLOCK}]});
    assert_eq!(count(DEVELOPER, &bare), bare);
    assert_eq!(count(VERTEX, &bare), whole);
    for key in ["generateContentRequest", "generate_content_request"] {
        assert_eq!(count(DEVELOPER, &json!({key: bare})), json!({key: whole}));
    }
}

#[test]
fn no_other_form_of_a_turn_gets_past_a_required_plugin() {
    let dir = folder("", "");
    dir.write("host.toml", "plugins.house.required = true");
    let rig = Rig::start_in(dir, "--plugins plugins", &[]);
    let (path, body) = (format!("{DEVELOPER}:generateContent"), request("Hi."));
    let with = |key: &str, value: &Value| {
        let mut more = body.clone();
        more[key] = value.clone();
        more
    };
    let sent = generate(&rig, &with("generateContentRequest", &body)).1;
    assert_eq!(sent["systemInstruction"]["parts"][0]["text"], format!("{BLOCK}\n\nHi."));

    let doubled = with("system_instruction", &body["systemInstruction"]);
    for (method, path, headers, body, code) in [
        ("POST", &path, &[][..], &doubled, "invalid-body"),
        ("POST", &path.replace(':', "%3A"), &[], &body, "unedited-call"),
        ("PUT", &path, &[("x-http-method-override", "POST")], &body, "unedited-call"),
    ] {
        let refusal = rig.server.send(method, path, headers, &body.to_string()).has_status(400);
        assert_eq!(refusal.json()["error"]["details"][0]["reason"], code);
    }
    assert!(rig.upstream.take().is_empty());
}

#[test]
fn the_bundled_overlay_rewrites_a_schema_and_removes_a_field_in_either_spelling() {
    let with = |kind: Value, settings: Value| {
        let schema = json!({"type": "object", "properties": {"to": kind}});
        json!({"contents": [said("user", "Go.")], "generation_config": settings,
            "tools": [{"function_declarations": [{"name": "ship", "parameters": schema}]}]})
    };
    let own = with(json!({"type": ["string", "null"]}), json!({"temperature": 0, "top_k": 5}));
    let line = format!("apply --api gemini --model {MODEL} --strict --enable gemini-overlay");
    assert_eq!(
        Scratch::new().run_with_input(&line, &own.to_string()).succeeds().json(),
        with(json!({"type": "string", "nullable": true}), json!({"top_k": 5}))
    );
}

#[test]
fn cached_content_goes_as_it_came_and_says_why_or_is_refused_if_a_plugin_is_required() {
    let dir = folder("[hints]\ntemperature = 0.5", "");
    let rig = Rig::start_in(dir, "--plugins plugins --append-only", &[]);
    let mut body =
        json!({"contents": [said("user", "go ahead")], "cached_content": "cachedContents/1"});
    let (reply, sent) = generate(&rig, &body);
    let headers = ["problem", "plugins"].map(|it| reply.header(&format!("x-prompt-host-{it}")));
    assert_eq!((&sent, headers), (&body, ["overlay-not-sent", ""]));
    let line = format!("apply --api gemini --model {MODEL} --plugins plugins");
    let run = rig.dir.run_with_input(&line, &body.to_string()).succeeds().says(&["cachedContent"]);
    assert_eq!(run.stdout, body.to_string());

    let dir = folder("", "");
    dir.write("host.toml", "plugins.house.required = true");
    let rig = Rig::start_in(dir, "--plugins plugins", &[]);
    // That an earlier turn had the plugin does not put it in the cache.
    generate(&rig, &request("Hi."));
    extend(&mut body, [said("model", "Done."), said("user", "More.")]);
    let refusal = rig.server.post(&format!("{DEVELOPER}:generateContent"), &body).has_status(400);
    assert!(
        refusal.body.starts_with(r#"{"error":{"code":400,"message":"prompt-host: house"#),
        "{}",
        refusal.body
    );
    assert_eq!(refusal.json()["error"]["status"], "INVALID_ARGUMENT");
    assert_eq!(refusal.json()["error"]["details"][0]["reason"], "required-plugin-skipped");
    assert!(rig.upstream.take().is_empty());
    assert_eq!(turn(&rig, "/v1beta/models/gemma-4:generateContent", &body).1, body);
}

#[test]
fn a_cut_stream_never_looks_finished() {
    let (rig, [first, last]) = (rig(""), chunks(call()));
    let other = json!({"candidates": [{"index": 1, "content": said("model", "Or")}]});
    let blocked = json!({"promptFeedback": {"blockReason": "SAFETY"}});
    let both = json!({"candidates": [{"index": 1, "finishReason": "MAX_TOKENS"}]});
    for form in &FORMS[1..] {
        let relayed = |text: &str| {
            rig.upstream.then(raw_script(form, text));
            rig.server.post(&format!("{DEVELOPER}{form}"), &request("Hi.")).has_status(200).body
        };
        let whole = wire(form, &[first.clone(), last.clone()]);
        let unfinished = [vec![first.clone()], vec![other.clone(), last.clone()], vec![]];
        let cuts = unfinished.map(|chunks| wire(form, &chunks));
        for cut in cuts.iter().map(String::as_str).chain([&whole[..whole.len() - 20]]) {
            let body = relayed(cut);
            assert!(body.contains(r#"{"error":{"code":502,"#), "{body}");
            assert!(serde_json::from_str::<Value>(&body).is_err(), "{body}");
        }
        for chunks in [vec![blocked.clone()], vec![other.clone(), last.clone(), both.clone()]] {
            assert_eq!(relayed(&wire(form, &chunks)), wire(form, &chunks));
        }
    }
}

#[test]
fn a_key_sets_conversations_apart_and_is_shown_nowhere() {
    let (rig, mut body) = (rig("--capture 9 --log-level trace"), request("Hi."));
    body["tools"][0]["retrieval"] =
        json!({"authConfig": {"apiKeyConfig": {"apiKeyString": "secret-0"}}});
    let mut shown = Vec::new();
    for (query, header) in [("secret-1", ""), ("secret-1", ""), ("secret-2", ""), ("", "secret-3")]
    {
        rig.upstream.then(script(FORMS[0], json!({"text": "Done."})));
        let path = format!("{DEVELOPER}:generateContent?key={query}");
        rig.server
            .send("POST", &path, &[("x-goog-api-key", header)], &body.to_string())
            .has_status(200);
        assert!(rig.upstream.take_one().target.ends_with(&path));
        extend(&mut body, [said("model", "Done."), said("user", "More.")]);
    }
    assert_eq!(rig.status()["conversations"], 3);
    for (method, status) in
        [("generateContent", 502), ("batchGenerateContent", 502), ("a/../b", 400)]
    {
        rig.upstream.then(Script::silence());
        let reply = rig.server.post(&format!("{DEVELOPER}:{method}?key=secret-4"), &body);
        assert_eq!(reply.json()["error"]["code"], status);
        shown.push(reply.body);
    }
    let status = rig.dir.run(&format!("status --url {} --capture out", rig.server.url)).succeeds();
    shown.extend(
        ["index", "0001-received", "0001-sent"].map(|it| rig.dir.read(&format!("out/{it}.json"))),
    );
    shown.extend(["/api/cache", "/api/traffic", "/metrics"].map(|it| rig.server.get(it).body));
    for text in shown.into_iter().chain([status.stdout, rig.server.log()]) {
        assert!(!text.contains("secret-"), "{text}");
    }
}

#[test]
fn status_and_diff_name_what_broke_the_cache() {
    let (rig, mut body) = (rig(""), request("It is 09:00."));
    let mut next = |model: &str, edit: &dyn Fn(&mut Value)| {
        edit(&mut body);
        let [_, mut reply] = chunks(json!({"text": "Done."}));
        reply["usageMetadata"] = json!({"promptTokenCount": 3000});
        rig.upstream.then(Script::json(200, &reply));
        rig.server.post(&format!("/v1beta/models/{model}:generateContent"), &body).has_status(200);
        extend(&mut body, [said("model", "Done."), said("user", "More.")]);
        rig.upstream.take_one().body
    };
    let sent = [
        next(MODEL, &|_| ()),
        next(MODEL, &|it| it["systemInstruction"]["parts"][0]["text"] = "It is 09:05.".into()),
        next(MODEL, &|it| it["tools"][0]["functionDeclarations"][0]["description"] = "New.".into()),
        next(MODEL, &|it| it["contents"][2] = said("user", "Less.")),
        next("gemini-3.5-flash", &|_| ()),
    ];
    let causes = ["timestamp", "tools-changed", "history-edited", "model-changed"];
    rig.server.wait_until("four breaks", |_| rig.status()["breaks"][3].is_object());
    let status = rig.status();
    assert_eq!([3, 2, 1, 0].map(|at| &status["breaks"][at]["cause"]), causes);
    for (pair, cause) in sent.windows(2).zip(&causes[..3]) {
        rig.dir.write("a.json", &pair[0]).write("b.json", &pair[1]);
        let report = rig.dir.run("diff a.json b.json --format json").exits(1).json();
        assert_eq!(report["change"]["cause"], *cause);
    }
}

#[test]
fn narration_is_retried_in_geminis_own_shape() {
    let (rig, narration) = (rig("--retry-narration"), "Starting the export now.");
    for form in FORMS {
        let signed = json!({"text": narration, "thoughtSignature": "c2ln"});
        rig.upstream.then(script(form, signed.clone())).then(script(form, call()));
        let reply = rig.server.post(&format!("{DEVELOPER}{form}"), &request("Hi."));
        assert_eq!(reply.body, wire(form, &chunks(call())));
        let again = rig.upstream.take()[1].json()["contents"].take();
        assert_eq!(again[1], json!({"role": "model", "parts": [signed]}));
        assert_eq!(again[2]["role"], "user");
        assert!(again[2]["parts"][0]["text"].is_string());
    }
    let mut body = request("Hi.");
    body["tool_config"] = json!({"functionCallingConfig": {"mode": "NONE"}});
    rig.upstream.then(script(FORMS[0], json!({"text": narration})));
    rig.server.post(&format!("{DEVELOPER}:generateContent"), &body).has_status(200);
    rig.upstream.take_one();
}

#[test]
#[ignore = "needs Python with the google-genai package"]
fn googles_client_works_through_the_gateway_and_its_types_take_what_we_send() {
    let hints = "[hints]\ntemperature = 0.5\ntop-k = 40\nreasoning-effort = \"low\"";
    let dir = folder(hints, "# dynamic_suffix\nLast.");
    let rig = Rig::start_in(dir, "--plugins plugins --retry-narration", &[]);
    let (mut calls, mut expected) = (Vec::new(), Vec::new());
    for vertex in [false, true] {
        let mut case = |form: &str, scripts: Vec<Script>, outcome: Value| {
            scripts.into_iter().for_each(|script| _ = rig.upstream.then(script));
            calls.push(json!({"vertex": vertex, "method": form[1..]}));
            expected.push(outcome);
        };
        for form in &FORMS[..2] {
            let text = |text: &str| script(form, json!({"text": text}));
            case(form, vec![text("It is ready.")], json!({"text": "It is ready.", "tools": []}));
            let retried = vec![text("Starting the export now."), script(form, call())];
            case(form, retried, json!({"text": "", "tools": ["export"]}));
            let refusal =
                Script::json(429, &json!({"error": {"code": 429, "message": "Slow down"}}));
            case(form, vec![refusal], json!({"error": 429, "ours": false}));
            case(form, vec![Script::silence()], json!({"error": 502, "ours": true}));
        }
        let cut = raw_script(FORMS[1], &wire(FORMS[1], &chunks(call())[..1]));
        case(FORMS[1], vec![cut], json!({"error": 502, "ours": true}));
        case(
            ":countTokens",
            vec![Script::json(200, &json!({"totalTokens": 7}))],
            json!({"tokens": 7}),
        );
    }
    let python = |args: &[&str], input: Value| {
        let mut python = rig.dir.write("input.json", input.to_string()).command("python3");
        python.arg(repo("tests/python/call_gemini.py")).args(args);
        Run::of(python.stdin(File::open(rig.dir.path("input.json")).unwrap()))
    };
    assert_eq!(python(&["call", &rig.server.url], calls.into()).succeeds().json(), json!(expected));

    let received = rig.upstream.take();
    assert_eq!(received.iter().filter(|it| it.target.contains("/projects/p/")).count(), 12);
    for sent in &received {
        let is_bare = sent.target.ends_with(":countTokens") && !sent.target.contains("/projects/");
        for ours in ["House rules.", "Last.", "topK", "LOW"] {
            assert_eq!(sent.body.contains(ours), !is_bare, "{}", sent.body);
        }
        assert!(
            sent.header("x-goog-api-key")
                .or(sent.header("authorization"))
                .unwrap()
                .ends_with("test-key")
        );
    }
    let bodies = Value::from_iter(received.iter().map(|it| it.json()));
    assert_eq!(python(&["check"], bodies).succeeds().json(), 24);
    let typed = json!([{"systemInstruction": {"parts": [{"type": "text", "text": "Hi."}]}}]);
    python(&["check"], typed).exits(1).says(&["extra_forbidden"]);
}
