//! Kept connections, proxies and certificates.

use prompt_host_tests::{Scratch, Script, Upstream};

use crate::gateway::Rig;
use crate::gateway::apis::Api;
use crate::gateway::retry::ACTION;

const API: Api = Api::Chat;

impl Rig {
    /// The status of a request whose upstream follows `scripts`, and how often it was sent.
    fn on_a_kept_connection(flags: &str, said: &str, scripts: fn() -> Vec<Script>) -> (u16, usize) {
        // A connection goes back to the pool a moment after its reply, so a request can miss it.
        for _ in 0..20 {
            let (rig, request) = (Self::start(flags), API.request("gpt-5.4", said, false));
            rig.upstream.then(Script::kept(&API.reply(ACTION)));
            rig.post(API, &request).has_status(200);
            let opener = rig.upstream.take_one();
            for script in scripts() {
                rig.upstream.then(script);
            }
            let (status, sent) = (rig.post(API, &request).status, rig.upstream.take());
            if sent[0].peer == opener.peer {
                assert!(sent.iter().all(|again| again.body == sent[0].body));
                return (status, sent.len());
            }
        }
        panic!("no connection was used twice");
    }
}

#[test]
fn a_request_that_crosses_the_close_of_a_kept_connection_is_sent_once_more() {
    let then_answered = || vec![Script::silence(), API.script(ACTION, false)];
    let twice = || vec![Script::silence(), Script::silence()];
    for said in ["hi", &"A".repeat(3 << 20)] {
        assert_eq!(Rig::on_a_kept_connection("", said, then_answered), (200, 2));
        assert_eq!(Rig::on_a_kept_connection("", said, twice), (502, 2));
    }
}

#[test]
fn so_is_one_whose_connection_closes_while_it_is_being_written() {
    let (rig, request) = (Rig::start(""), API.request("x", &"A".repeat(24 << 20), false));
    let (hung_up, unread) = (std::sync::mpsc::channel().0, API.reply(ACTION));
    let length = unread.to_string().len();
    let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{unread}");
    // It reads one byte of the next request, and hangs up.
    rig.upstream.then(Script::silence().write(&head).linger(hung_up));
    rig.post(API, &API.request("x", "hi", false)).has_status(200);
    rig.upstream.take_one();
    assert_eq!(rig.forwarded(API, &request)["messages"][1], request["messages"][1]);
}

#[test]
fn nothing_else_is_sent_again() {
    let begun = || vec![Script::head(200, &[("content-type", "application/json")]).write("{")];
    assert_eq!(Rig::on_a_kept_connection("", "hi", begun), (502, 1));
    assert_eq!(
        Rig::on_a_kept_connection("", "hi", || vec![Script::silence().write("what?\r\n")]),
        (502, 1)
    );
    let hangs = || vec![Script::silence().linger(std::sync::mpsc::channel().0)];
    assert_eq!(Rig::on_a_kept_connection("--upstream-timeout 2", "hi", hangs), (504, 1));

    let rig = Rig::start("");
    rig.upstream.then(Script::silence());
    rig.post(API, &API.request("x", "hi", false)).has_status(502);
    rig.upstream.take_one();
}

#[test]
fn only_an_upstream_on_another_machine_goes_through_the_proxy_and_that_is_logged() {
    let (dir, proxy) = (Scratch::new(), Upstream::start());
    dir.write("host.toml", "upstreams.far.url = \"http://provider.invalid/v1\"");
    let with_password = proxy.url.replace("//", "//me:hunter2@");
    let environment = ["HTTP_PROXY", "ALL_PROXY"].map(|name| (name, &*with_password));
    let rig =
        Rig::start_in(dir, "", &[&environment[..], &[("NO_PROXY", "other.invalid")]].concat());

    rig.forwarded(API, &API.request("x", "hi", false));
    assert_eq!(proxy.take().len(), 0);
    proxy.then(Script::head(204, &[]));
    rig.server.get("/to/far/v1/models").has_status(204);
    assert_eq!(proxy.take_one().target, "GET http://provider.invalid/v1/models");

    let log = rig.server.log_with("listening");
    let told: Vec<&str> = log.lines().filter(|line| line.contains("through a proxy")).collect();
    assert!(
        matches!(told[..], [line] if line.contains("far") && line.contains(&proxy.url)),
        "{log}"
    );
    assert!(!log.contains("hunter2"));
}

/// Elsewhere the system's own store is used, which a test cannot empty.
#[cfg(target_os = "linux")]
#[test]
fn only_an_https_upstream_needs_certificates() {
    let (dir, none) = (Scratch::new(), Scratch::new());
    let (file, folder) = (none.write("empty.pem", "").path("empty.pem"), none.path(""));
    let environment =
        [("SSL_CERT_FILE", file.to_str().unwrap()), ("SSL_CERT_DIR", folder.to_str().unwrap())];
    let rig = Rig::start_in(dir, "", &environment);
    rig.forwarded(API, &API.request("x", "hi", false));

    let run = |line: &str| {
        prompt_host_tests::Run::of(rig.dir.host().args(line.split(' ')).envs(environment))
    };
    run(&format!("status --url {}", rig.server.url)).succeeds();
    let secure = rig.upstream.url.replace("http", "https");
    run(&format!("serve --listen 127.0.0.1:0 --upstream {secure}"))
        .exits(1)
        .says(&["no-ca-certificates", "SSL_CERT_FILE"]);
}
