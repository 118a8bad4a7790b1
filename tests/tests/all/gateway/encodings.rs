//! Compressed bodies, and the headers that describe a body or a connection.

use std::io::Read;

use flate2::Compression;
use flate2::read::{GzEncoder, ZlibEncoder};
use prompt_host_tests::{Received, Scratch, Script};
use ruzstd::encoding::{CompressionLevel, compress_to_vec};

use crate::gateway::Rig;
use crate::gateway::apis::{APIS, Api, Part};
use crate::gateway::retry::{ACTION, NARRATION};

const CODINGS: [&str; 4] = ["gzip", "deflate", "zstd", "zstd, GZIP"];
const DIGESTS: [(&str, &str); 3] = [
    ("content-digest", "sha-256=:AA==:"),
    ("repr-digest", "sha-256=:AA==:"),
    ("content-md5", "AA=="),
];

pub fn encode(codings: &str, plain: &[u8]) -> Vec<u8> {
    codings.split(", ").fold(plain.to_vec(), |body, coding| {
        let mut encoded = Vec::new();
        match coding {
            "zstd" => return compress_to_vec(&body[..], CompressionLevel::Fastest),
            "deflate" => ZlibEncoder::new(&body[..], Compression::fast()).read_to_end(&mut encoded),
            _ => GzEncoder::new(&body[..], Compression::fast()).read_to_end(&mut encoded),
        }
        .unwrap();
        encoded
    })
}

fn post(rig: &Rig, path: &str, coding: &str, body: &[u8]) -> u16 {
    let headers = [&DIGESTS[..], &[("content-encoding", coding)]].concat();
    rig.server.send_bytes("POST", path, &headers, body).status
}

/// How many of the headers that [`post`] sends it has.
fn body_headers(received: &Received) -> usize {
    let names = DIGESTS.iter().map(|(name, _)| *name).chain(["content-encoding"]);
    names.filter_map(|name| received.header(name)).count()
}

#[test]
fn a_compressed_body_is_overlaid_and_loses_its_stale_headers() {
    let rig = Rig::start("");
    for api in APIS {
        let request = api.request("gpt-5.4", "hi", false);
        let expected = rig.forwarded(api, &request);
        assert_ne!(expected, request);
        for coding in CODINGS {
            rig.upstream.then(api.script(ACTION, false));
            let body = encode(coding, request.to_string().as_bytes());
            assert_eq!(post(&rig, api.path(), coding, &body), 200);
            let received = rig.upstream.take_one();
            assert_eq!((&received.json(), body_headers(&received)), (&expected, 0), "{coding}");
        }
    }
}

#[test]
fn what_we_do_not_change_goes_on_with_its_own_bytes_and_headers() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    let gzip = |model| encode("gzip", api.request(model, "hi", false).to_string().as_bytes());
    let (unmatched, matched) = (gzip("x"), gzip("gpt-5.4"));
    for (path, coding, body) in [
        (api.path(), "gzip", &unmatched[..]),
        ("/v1/embeddings", "gzip", &matched),
        (api.path(), "br", &matched),
        (api.path(), "zstd", &matched),
        (api.path(), "gzip", &matched[..matched.len() - 4]),
        (api.path(), "gzip, gzip, gzip", &encode("gzip, gzip", &matched)),
    ] {
        rig.upstream.then(api.script(ACTION, false));
        assert_eq!(post(&rig, path, coding, body), 200);
        let received = rig.upstream.take_one();
        assert_eq!((&received.bytes[..], body_headers(&received)), (body, 4), "{path} {coding}");
    }
}

#[test]
fn a_body_that_cannot_be_decoded_says_so_and_is_refused_if_it_must_not_go_on_bare() {
    let send =
        |rig: &Rig| rig.server.send("POST", Api::Chat.path(), &[("content-encoding", "br")], "?");
    assert_eq!(send(&Rig::start("")).header("x-prompt-host-problem"), "undecodable-body");
    let strict = Rig::start("--strict");
    assert!(send(&strict).has_status(415).body.contains("`br` is not supported"));
    assert_eq!(strict.upstream.take().len(), 0);
}

#[test]
fn the_retry_of_a_compressed_request_is_plain() {
    let (rig, api) = (Rig::start("--retry-narration"), Api::Chat);
    rig.upstream.then(api.script(NARRATION, false)).then(api.script(ACTION, false));
    let body = encode("zstd", api.request("x", "go ahead", false).to_string().as_bytes());
    assert_eq!(post(&rig, api.path(), "zstd", &body), 200);
    let sent = rig.upstream.take();
    assert_eq!((&sent[0].bytes, body_headers(&sent[1])), (&body, 0));
    assert_eq!(sent[1].json()["messages"].as_array().unwrap().len(), 4);
}

#[test]
fn a_body_is_decoded_only_up_to_the_limit() {
    const LIMIT: usize = 300_000;
    let dir = Scratch::new();
    dir.write("host.toml", format!("limits.request-bytes = {LIMIT}"));
    let (rig, path) = (Rig::start_in(dir, "", &[]), Api::Chat.path());
    let mut plain = Api::Chat.request("gpt-5.4", "hi", false).to_string().into_bytes();
    for coding in CODINGS {
        plain.resize(LIMIT, b' ');
        rig.upstream.then(Script::head(204, &[]));
        assert_eq!(post(&rig, path, coding, &encode(coding, &plain)), 204);
        assert!(rig.upstream.take_one().body.contains("Output Contract"));
        plain.push(b' ');
        assert_eq!(post(&rig, path, coding, &encode(coding, &plain)), 413, "{coding}");
    }

    // A frame with a window of 2 GiB, and blocks that each repeat one byte 128 Ki times: 4 GiB.
    let bomb = [&b"\x28\xb5\x2f\xfd\x00\xa8"[..], &b"\x02\x00\x10 ".repeat(32 << 10)].concat();
    let before = rig.server.peak_memory_kib();
    assert_eq!(post(&rig, path, "zstd", &bomb), 413);
    assert!(rig.server.peak_memory_kib() - before < 32 << 10);
    assert_eq!(rig.upstream.take().len(), 0);
}

#[test]
fn a_reply_that_we_read_is_asked_for_plain_and_any_other_as_the_client_likes() {
    let (rig, api) = (Rig::start(""), Api::Chat);
    let headers = [("accept-encoding", "gzip, br"), ("proxy-connection", "keep-alive")];
    for (path, accepted) in [(api.path(), "identity"), ("/v1/embeddings", "gzip, br")] {
        rig.upstream.then(Script::head(204, &headers[1..]));
        let reply =
            rig.server.send("POST", path, &headers, &api.request("x", "hi", false).to_string());
        let received = rig.upstream.take_one();
        assert_eq!(received.header("accept-encoding"), Some(accepted));
        assert_eq!(
            (received.header("proxy-connection"), reply.header("proxy-connection")),
            (None, "")
        );
    }
}

#[test]
fn a_reply_keeps_its_digests_only_if_it_keeps_its_bytes() {
    let (api, parts) = (Api::Responses, &[Part::Commentary("A look first."), Part::Call]);
    for (flags, kept) in [("", 3), ("--buffer-commentary", 0)] {
        let rig = Rig::start(flags);
        for (stream, kind) in [(false, "application/json"), (true, "text/event-stream")] {
            let headers = [&DIGESTS[..], &[("content-type", kind)]].concat();
            rig.upstream.then(Script::head(200, &headers).write(&api.wire(parts, stream)));
            let reply = rig.post(api, &api.request("x", "hi", stream));
            assert_eq!(DIGESTS.iter().filter(|(name, it)| reply.header(name) == *it).count(), kept);
        }
    }
}
