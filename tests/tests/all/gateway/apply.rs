//! `host apply` and `Host::apply`, which give what the gateway sends.

use prompt_host::{ApplyOptions, Code};
use prompt_host_tests::{Run, Scratch};
use serde_json::{Value, json};

use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api};

const PLUGIN: &str = "+++\ntemplate = true\nmodels = ['acme*']\nproviders = ['acme']\n+++\nOur prefix.\n\
    # dynamic_suffix\nToday is {{date}}.\nOur suffix.";

fn with_plugin() -> Scratch {
    let dir = Scratch::new();
    dir.write("plugins/acme.md", PLUGIN);
    dir
}

fn apply(dir: &Scratch, api: Api, flags: &str, body: &str) -> Run {
    dir.run_with_input(&format!("apply --api {} {flags}", api.name()), body)
}

#[test]
fn it_prints_the_bytes_that_the_gateway_sends() {
    for placement in ["system", "tail"] {
        let flags = format!("--plugins plugins --provider acme --placement {placement}");
        let rig = Rig::start_in(with_plugin(), &flags, &[]);
        for api in APIS {
            let body = format!("\u{feff}{:#}\r\n", api.request("acme-1", "caf\u{e9}", false));
            rig.upstream.then(api.script(&[], false));
            let date = [("x-prompt-host-date", "2026-04-06")];
            rig.server.send("POST", api.path(), &date, &body).has_status(200);
            let sent = rig.upstream.take_one().body;
            assert!(
                sent.contains("Our prefix.") && sent.contains("Today is 2026-04-06."),
                "{sent}"
            );

            let flags = format!("{flags} -H X-Prompt-Host-Date:2026-04-06");
            assert_eq!(apply(&rig.dir, api, &flags, &body).succeeds().stdout, sent);
            rig.dir.write("body.json", &body);
            assert_eq!(apply(&rig.dir, api, &format!("body.json {flags}"), "").stdout, sent);
        }
    }
}

#[test]
fn the_gateways_table_gives_the_provider_and_a_flag_the_missing_model() {
    let dir = with_plugin();
    dir.write("host.toml", "plugin-dirs = ['plugins']\n[gateway]\nprovider = 'acme'");
    let body = r#"{"messages": [{"role": "user", "content": "Hi."}]}"#;
    apply(&dir, Api::Chat, "--model acme-1 --verbose", body)
        .succeeds()
        .prints(&["Our prefix."])
        .says(&["client: other", "acme@"]);
    assert_eq!(apply(&dir, Api::Chat, "--model acme-1 --provider b", body).stdout, body);
    apply(&dir, Api::Chat, "--model acme-1 --client codx", body).exits(1).says(&["`codex`"]);
}

#[test]
fn with_no_plugin_it_prints_its_input_byte_for_byte() {
    let body = "\u{feff} {\"tools\":[{\"name\":\"b\"},{\"name\":\"a\"}],\r\n\"model\":\"\\u0078\",\"messages\":[]}";
    let run = apply(&Scratch::new(), Api::Anthropic, "", body).succeeds();
    assert_eq!(run.says(&["no-plugin-applied"]).stdout, body);
}

#[test]
fn a_bad_body_exits_with_its_cause_and_prints_nothing() {
    let dir = with_plugin();
    dir.write("host.toml", "limits.request-bytes = 2000");
    let of = |api: Api| api.request("acme-1", "Hi.", false).to_string();
    let bare = r#"{"model": "m", "messages": [{"role": "user", "content": "Hi."}]}"#;
    let mut cases = vec![
        (Api::Chat, "model=m".to_owned(), "line 1"),
        (Api::Chat, String::new(), "line 1"),
        (Api::Chat, "[]".into(), "not a JSON object"),
        (Api::Chat, r#"{"messages": []}"#.into(), "names no `model`"),
        (Api::Chat, r#"{"contents": [{"parts": []}]}"#.into(), "it has `contents`"),
        (Api::Responses, r#"{"model": "m", "prompt": "x"}"#.into(), "it has no `input`"),
        (Api::Responses, r#"{"name": "foo"}"#.into(), "it has no `input`"),
        (Api::Responses, r#"{"model": "m", "input": "x", "voice": "v"}"#.into(), "it has `voice`"),
        (Api::Responses, bare.into(), "it has `messages`"),
        (Api::Chat, "[".repeat(101) + &"]".repeat(101), "nested"),
        (Api::Chat, format!("{bare:2001}"), "larger than the limit"),
    ];
    for (given, named) in APIS.into_iter().flat_map(|api| APIS.map(|other| (api, other))) {
        cases.extend((given != named).then(|| (named, of(given), "looks like")));
    }
    for (api, body, cause) in cases {
        dir.write("body.json", &body);
        let run = apply(&dir, api, "body.json", "").exits(1).says(&["body.json", cause]);
        assert_eq!(run.stdout, "", "{body}");
    }
    apply(&dir, Api::Chat, "", &format!("{bare:2000}")).succeeds();
    for body in ["{".to_owned(), format!("{bare:2001}")] {
        apply(&dir, Api::Chat, "", &body).exits(1).says(&["standard input: "]);
    }
}

#[test]
fn a_body_of_the_named_api_is_taken_whatever_else_it_has() {
    let dir = with_plugin();
    let untyped = json!([{"role": "user", "content": [{"text": "Hi."}]}]);
    for (api, key, value) in [
        (Api::Chat, "model", json!("acme-embedded")),
        (Api::Chat, "voice", json!("v")),
        (Api::Chat, "system", json!("x")),
        (Api::Chat, "messages", untyped),
        (Api::Responses, "system", json!("x")),
    ] {
        let mut body = api.request("acme-1", "Hi.", false);
        body[key] = value;
        let run = apply(&dir, api, "--plugins plugins --provider acme", &body.to_string());
        run.succeeds().prints(&["Our prefix."]);
    }
}

#[test]
fn the_library_names_its_plugins_its_client_and_its_errors() {
    let dir = with_plugin();
    let host = dir.builder().config_text("limits.request-bytes = 2000").build().unwrap();
    let options = ApplyOptions::new(prompt_host::Api::OpenAiChat).provider("acme");
    let body = Api::Chat.request("acme-1", "Hi.", false).to_string();
    let applied = host.apply(&body, &options.clone().header("User-Agent", "pi/1.10")).unwrap();
    assert_eq!((&*applied.client, &applied.plugins[..]), ("pi", &["acme@0.0.0".into()][..]));
    assert!(applied.body.contains("Our prefix.") && applied.headers.is_empty());

    let code = |body: &str, options: ApplyOptions| host.apply(body, &options).unwrap_err().code();
    assert_eq!(code("{", options.clone()), Code::INVALID_BODY);
    assert_eq!(code(&format!("{body:2001}"), options.clone()), Code::REQUEST_TOO_LARGE);
    let options = options.header("authorization", "Bearer dummy").header("x-prompt-host-mode", "?");
    assert!(!format!("{options:?}").contains("dummy"));
    assert_eq!(code(&body, options), Code::INVALID_REQUEST);
}

#[test]
fn a_time_zone_gives_plugins_todays_date_but_a_render_reads_no_clock() {
    // They are 25 hours apart, so they never have the same date.
    let zones = ["Pacific/Kiritimati", "pacific/pago_pago"];
    let dir = with_plugin();
    let config = "plugin-dirs = ['plugins']\nagents.lost.facts.time-zone = 'Berlin time'";
    let [home, away] = zones;
    dir.write(
        "host.toml",
        format!("{config}\nfacts.time-zone = '{home}'\nagents.away.facts.time-zone = '{away}'"),
    );
    let rig = Rig::start_in(dir, "--provider acme --strict", &[]);
    let today = |offset: &str| Run::of(rig.dir.command("date").env("TZ", offset).arg("+%F")).stdout;
    let body = Api::Chat.request("acme-1", "Hi.", false);
    let sent = |headers: &[(&str, &str)]| {
        let reply = rig.exchange(Api::Chat, headers, &body, &json!({}));
        (Api::Chat.system(&rig.upstream.take_one().json()).to_owned(), reply)
    };
    for (agent, offset) in [("main", "UTC-14"), ("away", "UTC+11")] {
        let (before, (text, _), after) =
            (today(offset), sent(&[("x-prompt-host-agent", agent)]), today(offset));
        assert!([before, after].iter().any(|it| text.contains(it.trim())), "{text}");
    }
    assert!(sent(&[("x-prompt-host-date", "2001-02-03")]).0.contains("Today is 2001-02-03."));
    let (text, reply) = sent(&[("x-prompt-host-agent", "lost")]);
    assert!(!text.contains("Today") && text.contains("Our suffix."), "{text}");
    assert_eq!(reply.header("x-prompt-host-problem"), "unknown-time-zone");

    apply(&rig.dir, Api::Chat, "--provider acme", &body.to_string()).prints(&["Today is 2"]);
    apply(&rig.dir, Api::Chat, "--provider acme -H X-Prompt-Host-Agent:lost", &body.to_string())
        .says(&["warning[unknown-time-zone]"]);
    let render = rig.dir.run("render --model acme-1 --provider acme").succeeds();
    assert!(!render.prints(&["Our suffix."]).stdout.contains("Today is"));
}

#[test]
fn sampling_hints_go_with_their_plugins_thinking_hint() {
    let plugin = |name: &str, priority: i32, hints: &str| {
        let facts = "[model]\nthinking = 'thinking.type'\ntemperature = true\ntop-p = true";
        format!("+++\nname = '{name}'\npriority = {priority}\n[hints]\n{hints}\n{facts}\n+++\n")
    };
    let dir = Scratch::new();
    dir.write("plugins/a.md", plugin("a", 0, "thinking = 'on'\ntemperature = 1.0"))
        .write("plugins/b.md", plugin("b", 0, "top-p = 0.9"))
        .write("more/c.md", plugin("c", 9, "thinking = 'off'"));
    let sampling = |flags: &str, own: Value| {
        let mut body = json!({"model": "m", "messages": []});
        body.as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
        let sent = apply(&dir, Api::Chat, &format!("--plugins plugins {flags}"), &body.to_string());
        ["temperature", "top_p"].map(|key| sent.json()[key].as_f64())
    };
    for on in
        [json!({}), json!({"thinking": {"type": "enabled"}}), json!({"reasoning_effort": "low"})]
    {
        assert_eq!(sampling("", on), [Some(1.0), Some(0.9)]);
    }
    for off in [
        json!({"thinking": {"type": "disabled"}}),
        json!({"enable_thinking": false}),
        json!({"thinking": null}),
        json!({"think": false}),
        json!({"chat_template_args": {"enable_thinking": false}}),
        json!({"chat_template_kwargs": {"thinking": false}}),
        json!({"reasoning_effort": "none"}),
        json!({"reasoning": {"enabled": false}}),
    ] {
        assert_eq!(sampling("", off.clone()), [None, Some(0.9)], "{off}");
    }
    assert_eq!(sampling("--plugins more", json!({})), [None, Some(0.9)]);
}
