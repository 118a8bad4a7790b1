use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::time::Duration;

use prompt_host_tests::{Scratch, Script, Upstream};
use serde_json::json;

use crate::gateway::apis::{APIS, Api, Part, SYSTEM, every_form};
use crate::gateway::{Rig, by_sections};

const DONE: &[Part] = &[Part::Text("All done.")];

#[test]
fn each_api_gets_the_merge_of_core_and_its_reply_comes_back_byte_for_byte() {
    let rig = Rig::start_in(by_sections(), "", &[]);
    let expected = rig
        .dir
        .write("core.md", SYSTEM)
        .run("render --model gpt-5.4 --core core.md")
        .succeeds()
        .stdout;
    assert!(expected.contains("Output Contract") && !expected.contains("Our own."));
    for (api, stream) in every_form() {
        rig.upstream.then(api.script(DONE, stream));
        let reply = rig.post(api, &api.request("OpenAI/GPT-5.4", "hi", stream)).has_status(200);
        assert_eq!(reply.body, api.wire(DONE, stream));
        let received = rig.upstream.take_one();
        assert_eq!(received.target, format!("POST /base{}", api.path()));
        let body = received.json();
        assert_eq!((api.system(&body), &body["model"]), (&*expected, &"OpenAI/GPT-5.4".into()));
        assert!(body["tools"][0].to_string().contains("export"));
    }
}

#[test]
fn hints_fill_only_what_the_caller_left_out() {
    let rig = Rig::start("");
    let mut body = Api::Chat.request("gpt-5.4", "hi", false);
    assert_eq!(rig.forwarded(Api::Chat, &body)["verbosity"], "low");
    body["verbosity"] = "high".into();
    assert_eq!(rig.forwarded(Api::Chat, &body)["verbosity"], "high");
}

#[test]
fn with_no_plugin_or_a_body_that_we_cannot_read_it_goes_on_byte_for_byte() {
    let rig = Rig::start("--placement tail");
    let unmatched = format!("{:#}\r\n", Api::Chat.request("claude-opus-4-6", "hi", false));
    let odd_system =
        r#"{"model": "gpt-5.4", "messages": [{"role": "system", "content": ["Mine."]}]}"#;
    for body in [&*unmatched, odd_system, "not json", r#"{"messages": []}"#, ""] {
        rig.upstream.then(Script::head(400, &[]));
        rig.server.send("POST", Api::Chat.path(), &[], body).has_status(400);
        assert_eq!(rig.upstream.take_one().body, body);
    }
}

#[test]
fn all_that_we_did_not_change_survives() {
    let rig = Rig::start("");
    let history = r#"{"role": "assistant", "content": null, "reasoning_content": "\u601d\ud83d", "phase": "commentary",
        "tool_calls": [{"id": "1", "type": "function", "function": {"name": "read", "arguments": "{}"}}]}"#;
    let unknown = r#"{"seed": 123456789012345678901234567890, "tiny": 1.10e-400}"#;
    let body = format!(
        r#"{{"model": "MiMo-v2-pro[1m]", "x": {unknown}, "messages": [{{"role": "user", "content": "hi"}}, {history}]}}"#
    );
    rig.upstream.then(Api::Chat.script(DONE, false));
    rig.server.send("POST", Api::Chat.path(), &[], &body).has_status(200);
    let sent = rig.upstream.take_one().body;
    for part in [history, unknown, "\"MiMo-v2-pro[1m]\"", "Output Contract"] {
        assert!(sent.contains(part), "{part} is not in {sent}");
    }
}

#[test]
fn a_turns_text_lands_after_the_breakpoint_or_after_the_history() {
    let cached = json!({"type": "text", "text": SYSTEM, "cache_control": {"type": "ephemeral", "ttl": "1h"}});
    let mut body = Api::Anthropic.request("mimo-v2-pro", "hi", false);
    body["system"] = json!([cached]);
    let sent_with = |flags: &str| {
        let rig = Rig::start(flags);
        rig.upstream.then(Api::Anthropic.script(DONE, false));
        rig.server
            .send(
                "POST",
                "/v1/messages",
                &[("x-prompt-host-date", "2026-04-06")],
                &body.to_string(),
            )
            .has_status(200);
        rig.upstream.take_one().json()
    };
    let (system, tail) = (sent_with(""), sent_with("--placement tail"));
    assert_eq!(system["system"][0]["cache_control"], cached["cache_control"]);
    assert_eq!(system["system"][1], json!({"type": "text", "text": "Today's date is 2026-04-06."}));
    assert_eq!(tail["system"], json!([system["system"][0]]));
    assert!(tail["messages"].to_string().contains("2026-04-06"));
}

#[test]
fn credentials_pass_through_unlogged_and_our_own_headers_do_not() {
    let rig =
        Rig::start_in(Scratch::new(), "--log-level debug", &[("PROMPT_HOST_TOKEN", "our-secret")]);
    let body = Api::Chat.request("gpt-5.4", "private words", false).to_string();
    rig.server
        .send("POST", Api::Chat.path(), &[("authorization", "Bearer our-secret")], &body)
        .has_status(401);
    let headers = [
        ("authorization", "Bearer sk-provider"),
        ("anthropic-beta", "a,b"),
        ("x-prompt-host-token", "our-secret"),
        ("x-prompt-host-channel", "cli"),
        ("x-api-key", "our-secret"),
        ("connection", "x-hop"),
        ("x-hop", "1"),
    ];
    rig.upstream.then(Script::silence());
    rig.server
        .send("POST", "/v1/chat/completions?key=sk-provider", &headers, &body)
        .has_status(502);
    let received = rig.upstream.take_one();
    assert_eq!(
        (received.header("authorization"), received.header("anthropic-beta")),
        (Some("Bearer sk-provider"), Some("a,b"))
    );
    assert_eq!(received.header("host"), rig.upstream.url.strip_prefix("http://"));
    let sent = format!("{:?}", received.headers);
    assert!(
        !sent.contains("our-secret") && !sent.contains("x-prompt-host") && !sent.contains("x-hop"),
        "{sent}"
    );
    let log = rig.server.log_with("upstream-unreachable");
    assert!(
        ["sk-provider", "our-secret", "private words"].iter().all(|secret| !log.contains(secret))
    );
}

#[test]
fn other_paths_statuses_and_rate_limit_headers_pass_through() {
    let rig = Rig::start("");
    rig.upstream.then(Script::json(200, &json!({"data": []})));
    assert_eq!(rig.server.get("/v1/models/a%2Fb?limit=2").has_status(200).body, r#"{"data":[]}"#);
    assert_eq!(rig.upstream.take_one().target, "GET /base/v1/models/a%2Fb?limit=2");
    for api in APIS {
        rig.upstream.then(
            Script::head(429, &[("retry-after", "7"), ("x-ratelimit-remaining-tokens", "0")])
                .write("slow down"),
        );
        let reply = rig.post(api, &api.request("gpt-5.4", "hi", true)).has_status(429);
        assert_eq!(
            [
                &*reply.body,
                reply.header("retry-after"),
                reply.header("x-ratelimit-remaining-tokens")
            ],
            ["slow down", "7", "0"]
        );
    }
}

fn raw_request(rig: &Rig, line: &str, body: &str) -> BufReader<TcpStream> {
    let mut socket = TcpStream::connect(rig.server.address()).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(90))).unwrap();
    write!(socket, "{line} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    BufReader::new(socket)
}

#[test]
fn no_path_header_or_redirect_reaches_another_host() {
    let (rig, other) = (Rig::start(""), Upstream::start());
    let address = other.url.trim_start_matches("http://");
    for path in [
        "../admin",
        "a/%2e%2E/%2e%2e/admin",
        "%252e%252e/admin",
        "..%2fadmin",
        "..;/admin",
        "a%5cb",
        &format!("/{address}/x"),
    ] {
        let mut answer = String::new();
        raw_request(&rig, &format!("GET /v1/{path}"), "").read_to_string(&mut answer).unwrap();
        assert!(
            answer.starts_with("HTTP/1.1 400") && answer.contains("invalid-path"),
            "{path}: {answer}"
        );
    }
    assert_eq!(rig.upstream.take().len(), 0);

    raw_request(&rig, &format!("GET {}/v1/@{address}", other.url), "")
        .read_to_string(&mut String::new())
        .unwrap();
    assert_eq!(rig.upstream.take_one().target, format!("GET /base/v1/@{address}"));
    rig.upstream.then(Script::head(307, &[("location", &other.url)]));
    let reply =
        rig.server.send("GET", "/v1/models", &[("x-forwarded-host", address)], "").has_status(307);
    assert_eq!((reply.header("location"), other.take().len()), ("", 0));
}

#[test]
fn events_pass_as_they_arrive_and_a_client_that_leaves_cancels_the_call() {
    for flags in ["", "--retry-narration"] {
        let (rig, (hung_up, seen)) = (Rig::start(flags), mpsc::channel());
        // With retries on, a tool call is what ends the wait.
        let events = Api::Chat.events(&[Part::Call]);
        rig.upstream.then(Script::stream(&events[..2]).linger(hung_up));
        let body = Api::Chat.request("gpt-5.4", "go ahead", true).to_string();
        let mut lines = raw_request(&rig, "POST /v1/chat/completions", &body).lines();
        assert!(lines.any(|line| line.unwrap().contains("export")));
        drop(lines);
        seen.recv_timeout(Duration::from_secs(60)).expect("the upstream call is closed");
    }
}

#[test]
fn a_client_that_leaves_before_the_reply_cancels_the_call() {
    let (rig, (hung_up, seen)) = (Rig::start(""), mpsc::channel());
    rig.upstream.then(Script::silence().linger(hung_up));
    let socket = raw_request(
        &rig,
        "POST /v1/messages",
        &Api::Anthropic.request("x", "hi", false).to_string(),
    );
    rig.server.wait_until("the request at the upstream", |_| !rig.upstream.take().is_empty());
    drop(socket);
    seen.recv_timeout(Duration::from_secs(60)).expect("the upstream call is closed");
}

#[test]
fn a_reply_names_as_many_plugins_as_a_proxy_has_room_for() {
    let dir = prompt_host_tests::Scratch::new();
    for number in 0..200 {
        dir.write(&format!("plugins/house-rule-{number}.md"), format!("+++\n+++\nRule {number}."));
    }
    let (rig, api) =
        (Rig::start_in(dir, "--plugins plugins --disable personality", &[]), Api::Chat);
    let reply = rig.exchange(api, &[], &api.request("x", "hi", false), &api.reply(&[]));
    assert_eq!(rig.upstream.take_one().body.matches("Rule ").count(), 200);
    let list = reply.header("x-prompt-host-plugins");
    let (named, rest) = list.rsplit_once(",+").unwrap();
    assert_eq!(named.split(',').count() + rest.parse::<usize>().unwrap(), 200);
    assert!((700..800).contains(&list.len()), "{list}");
}
