//! What the gateway adds to a request and to a streamed event on loopback, against what nginx adds.

use std::io::{BufRead, Write};

use prompt_host_tests::Server;
use prompt_host_tests::replicas::Valkey;
use serde_json::json;

use crate::conversation::{CHAT, Conversation, SIZES, TURNS};
use crate::http::{Client, Peer, STREAMED, Upstream};
use crate::samples::{Samples, row};
use crate::workload::{MODEL, Workload};

const ROUNDS: usize = 10;

struct Rivals<'w> {
    workload: &'w Workload,
    upstream: Upstream,
    nginx: Peer,
}

impl<'w> Rivals<'w> {
    fn start(workload: &'w Workload) -> Self {
        let upstream = Upstream::start();
        Self { workload, nginx: Peer::nginx(workload, &upstream.address), upstream }
    }

    fn gateway(&self, flags: &str) -> Server {
        self.upstream.gateway(self.workload, flags)
    }

    /// `client` makes what is timed, from an address.
    fn compare<F: FnMut(usize)>(
        &self,
        work: &str,
        server: &Server,
        count: usize,
        client: impl Fn(&str) -> F,
    ) {
        let [mut direct, mut nginx, mut ours] =
            [&self.upstream.address, &self.nginx.address, server.address()].map(client);
        let [direct, nginx, ours] =
            Samples::in_rounds(ROUNDS, count, [&mut direct, &mut nginx, &mut ours]);
        let [nginx, ours] = [nginx, ours].map(|through| through.less(direct.p50()));
        row(work, &ours, &nginx, ours.p50() / nginx.p50());
    }

    fn compare_conversations(&self, work: &str, bytes: usize, flags: &str) {
        let (server, is_append_only) = (self.gateway(flags), flags.contains("--append-only"));
        let (conversation, count) = (Conversation::new(bytes, is_append_only), 5 * TURNS);
        self.compare(work, &server, count, |address| conversation.client(address, CHAT, TURNS));
        let timed = (ROUNDS * count) as f64;
        let overlaid =
            r#"prompt_host_gateway_requests_total{api="openai-chat",outcome="overlaid"}"#;
        assert!(server.metric(overlaid) >= timed);
        let updated = r#"prompt_host_gateway_append_only_turns_total{outcome="updated"}"#;
        // A conversation's first turn is new, and its second may be a rebase.
        let later_turns = timed * (TURNS - 2) as f64 / TURNS as f64;
        assert!(!is_append_only || server.metric(updated) >= later_turns);
    }
}

pub fn overlays(workload: &Workload) {
    let rivals = Rivals::start(workload);
    for (size, bytes) in SIZES {
        rivals.compare_conversations(&format!("a {size} request, with overlays"), bytes, "");
    }
}

pub fn append_only(workload: &Workload) {
    let rivals = Rivals::start(workload);
    for (size, bytes) in SIZES {
        rivals.compare_conversations(
            &format!("{size}, append-only with a clock"),
            bytes,
            "--append-only",
        );
    }
}

pub fn stores(workload: &Workload) {
    let rivals = Rivals::start(workload);
    for (size, bytes) in SIZES {
        let valkey = Valkey::start();
        for (store, state) in [("SQLite", format!("{bytes}.db")), ("Valkey", valkey.url())] {
            let work = format!("{size}, append-only with a clock, in {store}");
            rivals.compare_conversations(&work, bytes, &format!("--append-only --state {state}"));
        }
    }
}

pub fn passing_through(workload: &Workload) {
    let (rivals, (size, bytes)) = (Rivals::start(workload), SIZES[0]);
    let (work, conversation) =
        (format!("{size} that only passes through"), Conversation::new(bytes, false));
    rivals.compare(&work, &rivals.gateway(""), 500, |address| {
        conversation.client(address, "/v1/other", TURNS)
    });
}

/// One thread writes an event at the upstream's end, and waits for it at the client's.
pub fn streamed_event(workload: &Workload) {
    let (rivals, conversation) = (Rivals::start(workload), Conversation::new(SIZES[0].1, false));
    let delta =
        json!({"index": 0, "delta": {"content": " word"}, "logprobs": null, "finish_reason": null});
    let event = json!({"id": "chatcmpl-0123456789abcdefghijklmnopqrs", "object": "chat.completion.chunk",
        "created": 1_775_000_000, "model": MODEL, "system_fingerprint": "fp_0123456789", "choices": [delta]});
    let event = format!("data: {event}\n\n");
    let chunk = &format!("{:x}\r\n{event}\r\n", event.len());
    rivals.compare("each streamed event", &rivals.gateway(""), 2000, |address| {
        let (mut client, mut line) = (Client::connect(address), String::new());
        client.send(CHAT, 0, &[STREAMED, &conversation.opening[1..], "]}"]);
        let mut source = rivals.upstream.streams.recv().unwrap();
        move |_| {
            source.write_all(chunk.as_bytes()).unwrap();
            line.clear();
            while !line.ends_with("}\n\n") {
                assert!(client.0.read_line(&mut line).unwrap() > 0);
            }
        }
    });
}
