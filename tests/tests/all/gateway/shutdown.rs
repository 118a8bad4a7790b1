//! Streams that are open when the server is told to stop.

use std::io::{self, Read};
use std::sync::mpsc;

use prompt_host_tests::{Scratch, Script, Server};
use serde_json::Value;

use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api, Part};
use crate::gateway::retry::NARRATION;

fn start(shutdown_millis: u64, flags: &str) -> Rig {
    let dir = Scratch::new();
    dir.write("host.toml", format!("server.shutdown-millis = {shutdown_millis}"));
    Rig::start_in(dir, flags, &[])
}

fn open(rig: &Rig, api: Api) -> impl Read + use<> {
    let request = Server::client().post(format!("{}{}", rig.server.url, api.path()));
    let reply = request.send(api.request("x", "go ahead", true).to_string()).unwrap();
    reply.into_body().into_reader()
}

#[test]
fn a_stream_that_outlasts_the_limit_ends_with_an_error_event() {
    // With a retry in view, the events are still held back at the limit.
    for flags in ["", "--retry-narration --hold-timeout 3600"] {
        let mut rig = start(1000, flags);
        let streams = APIS.map(|api| {
            let begun = &api.events(NARRATION)[..2];
            rig.upstream.then(Script::stream(begun).linger(mpsc::channel().0));
            (api, begun.concat(), open(&rig, api))
        });
        rig.server.terminate();
        for (api, begun, reply) in streams {
            let reply = io::read_to_string(reply).unwrap();
            let last = reply.strip_prefix(&begun).expect(&reply);
            assert!(last.contains("shutting-down"), "{last}");
            let data: Value = serde_json::from_str(last.split_once("data: ").unwrap().1).unwrap();
            match api {
                Api::Chat => assert_eq!(data["error"]["type"], "server_error"),
                Api::Responses => assert_eq!(data["sequence_number"], 2),
                Api::Anthropic => assert_eq!(data["type"], "error"),
            }
        }
        assert!(rig.server.wait_for_exit().success());
    }
}

#[test]
fn a_request_with_no_reply_yet_at_the_limit_gets_an_error() {
    for (path, stream) in [(Api::Chat.path(), true), (Api::Chat.path(), false), ("/v1/x", false)] {
        let Rig { server, upstream, dir: _dir, .. } = &start(100, "");
        upstream.then(Script::silence().linger(mpsc::channel().0));
        let reply = std::thread::scope(|scope| {
            let asking = scope.spawn(|| server.post(path, &Api::Chat.request("x", "hi", stream)));
            server.wait_until("the request", |_| upstream.take().pop().is_some());
            server.terminate();
            asking.join().unwrap()
        });
        assert_eq!(reply.has_status(503).json()["error"]["code"], "shutting-down");
    }
}

#[test]
fn a_stream_that_ends_within_the_limit_is_whole() {
    let (mut rig, (go_on, paused)) = (start(3_600_000, ""), mpsc::channel());
    let events = Api::Chat.events(&[Part::Text("One two.")]);
    rig.upstream.then(Script::stream(&events[..1]).pause(paused).write(&events[1..].concat()));
    let reply = open(&rig, Api::Chat);
    rig.server.terminate();
    rig.server.log_with("stopping");
    go_on.send(()).unwrap();
    assert_eq!(io::read_to_string(reply).unwrap(), events.concat());
    assert!(rig.server.wait_for_exit().success());
}

#[test]
fn a_reply_whose_retry_is_unanswered_at_the_limit_is_given_as_it_was() {
    let (rig, api) = (start(100, "--retry-narration --hold-timeout 3600"), Api::Chat);
    rig.upstream.then(api.script(NARRATION, true));
    rig.upstream.then(Script::silence().linger(mpsc::channel().0));
    let reply = open(&rig, api);
    let mut requests = 0;
    rig.server.wait_until("the retry", |_| {
        requests += rig.upstream.take().len();
        requests == 2
    });
    rig.server.terminate();
    assert_eq!(io::read_to_string(reply).unwrap(), api.wire(NARRATION, true));
}
