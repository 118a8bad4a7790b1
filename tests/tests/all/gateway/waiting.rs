//! Slow replies. In each test the upstream goes on only when the client has seen what came before.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc;

use prompt_host_tests::{Script, Server};

use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api, Part};
use crate::gateway::retry::{ACTION, NARRATION};

fn open(rig: &Rig, api: Api, stream: bool) -> impl BufRead + use<> {
    let request = Server::client().post(format!("{}{}", rig.server.url, api.path()));
    let reply = request.send(api.request("x", "go ahead", stream).to_string()).unwrap();
    BufReader::new(reply.into_body().into_reader())
}

/// Reads `expected`, and then lets the upstream go on.
fn receive(reply: &mut impl Read, expected: &str, go_on: &mpsc::Sender<()>) {
    let mut bytes = vec![0; expected.len()];
    reply.read_exact(&mut bytes).unwrap();
    assert_eq!(String::from_utf8_lossy(&bytes), expected);
    go_on.send(()).unwrap();
}

fn blanks_then(rest: &str) -> (Script, mpsc::Sender<()>) {
    let (go_on, paused) = mpsc::channel();
    let head = Script::head(200, &[("content-type", "application/json")]);
    (head.write("\n \r\n").pause(paused).write(rest), go_on)
}

/// A stream that stops after `count` of its events, and what it has sent by then.
fn halting(events: &[String], count: usize) -> (Script, String, mpsc::Sender<()>) {
    let ((go_on, paused), (start, rest)) = (mpsc::channel(), events.split_at(count));
    (Script::stream(start).pause(paused).write(&rest.concat()), start.concat(), go_on)
}

#[test]
fn blank_lines_ahead_of_a_reply_and_of_its_retry_pass_at_once() {
    let rig = Rig::start("--retry-narration");
    for api in APIS {
        let [(first, after_first), (second, after_second)] =
            [NARRATION, ACTION].map(|parts| blanks_then(&api.wire(parts, false)));
        rig.upstream.then(first).then(second);
        let mut reply = open(&rig, api, false);
        receive(&mut reply, "\n \r\n", &after_first);
        receive(&mut reply, "\n \r\n", &after_second);
        assert_eq!(io::read_to_string(reply).unwrap(), api.wire(ACTION, false));
    }
}

#[test]
fn a_reply_that_breaks_off_after_its_blank_lines_never_looks_whole() {
    let rig = Rig::start("");
    for rest in ["", "{\"choices\": ["] {
        let (script, go_on) = blanks_then(rest);
        rig.upstream.then(script);
        let mut reply = open(&rig, Api::Chat, false);
        receive(&mut reply, "\n \r\n", &go_on);
        assert!(io::read_to_string(reply).is_err());
    }
}

#[test]
fn a_comment_passes_while_events_are_held() {
    let (rig, api) = (Rig::start("--retry-narration --hold-timeout 600"), Api::Chat);
    let mut events = api.events(NARRATION);
    events.insert(2, ": working\n\n".into());
    let (first, _, go_on) = halting(&events, 3);
    rig.upstream.then(first).then(api.script(ACTION, true));
    let mut reply = open(&rig, api, true);
    receive(&mut reply, ": working\n\n", &go_on);
    assert_eq!(io::read_to_string(reply).unwrap(), api.wire(ACTION, true));
}

#[test]
fn a_stream_is_released_at_the_time_limit_and_then_not_retried() {
    let rig = Rig::start("--retry-narration --hold-timeout 1");
    for api in APIS {
        let (script, start, go_on) = halting(&api.events(NARRATION), 2);
        rig.upstream.then(script);
        let mut reply = open(&rig, api, true);
        receive(&mut reply, &start, &go_on);
        assert_eq!(start + &io::read_to_string(reply).unwrap(), api.wire(NARRATION, true));
        rig.upstream.take_one();
    }
}

#[test]
fn at_the_time_limit_a_retry_is_used_only_if_it_has_begun_to_act() {
    let (rig, api) = (Rig::start("--retry-narration --hold-timeout 3"), Api::Anthropic);
    let (acting, start, go_on) = halting(&api.events(ACTION), 2);
    rig.upstream.then(api.script(NARRATION, true)).then(acting);
    let mut reply = open(&rig, api, true);
    receive(&mut reply, &start, &go_on);
    assert_eq!(start + &io::read_to_string(reply).unwrap(), api.wire(ACTION, true));

    let (undecided, _, _never) = halting(&api.events(ACTION), 1);
    for slow in [undecided, Script::silence().linger(mpsc::channel().0)] {
        rig.upstream.then(api.script(NARRATION, true)).then(slow);
        assert_eq!(io::read_to_string(open(&rig, api, true)).unwrap(), api.wire(NARRATION, true));
    }
    assert_eq!(["replaced", "failed"].map(|outcome| rig.retries(outcome)), [Some(1.0), Some(2.0)]);
}

#[test]
fn a_reply_with_no_type_is_read_as_the_request_asked() {
    let rig = Rig::start("--retry-narration");
    let untyped =
        |api: Api, parts: &[Part], stream| Script::head(200, &[]).write(&api.wire(parts, stream));
    for (api, stream) in crate::gateway::apis::every_form() {
        rig.upstream.then(untyped(api, NARRATION, stream)).then(untyped(api, ACTION, stream));
        assert_eq!(
            rig.post(api, &api.request("x", "go ahead", stream)).body,
            api.wire(ACTION, stream)
        );
        // A server that ignores `stream` is still understood by its client.
        rig.upstream.then(untyped(api, ACTION, !stream));
        assert_eq!(
            rig.post(api, &api.request("x", "go ahead", stream)).body,
            api.wire(ACTION, !stream)
        );
    }
}
