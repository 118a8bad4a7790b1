//! The fuzzer's way into the readers of a reply.

use crate::wire::api::Api;
use crate::wire::api::commentary::{CommentaryFilter, strip_body};
use crate::wire::api::reply::Reply;
use crate::wire::document::Document;
use crate::wire::stream::{Framing, Splitter};

pub(crate) fn fuzz_event_stream(bytes: &[u8]) {
    for framing in [Framing::Events, Framing::Lines, Framing::Array] {
        let [whole, in_chunks] =
            [bytes.len() + 1, 1 + bytes.len() % 61].map(|size| read_as(framing, bytes, size));
        assert_eq!(whole, in_chunks, "where the chunks end matters");
    }
}

/// Gives the data of each event.
fn read_as(framing: Framing, bytes: &[u8], chunk_size: usize) -> Vec<String> {
    let replies = || Api::ALL.map(|api| Reply::new(api, 700).keeping_reasoning(true));
    let (mut summaries, mut whole) = (replies(), replies());
    let (mut splitter, mut filter, mut relayed) =
        (Splitter::new(framing), CommentaryFilter::default(), Vec::new());
    let mut data = Vec::new();
    for chunk in bytes.chunks(chunk_size) {
        splitter.push(chunk);
        while let Some(event) = splitter.next_event() {
            relayed.extend_from_slice(&event.0);
            data.extend(event.data().map(String::from));
            summaries.iter_mut().for_each(|summary| summary.read_event(&event));
            let is_json = |data: &str| serde_json::from_str::<serde::de::IgnoredAny>(data).is_ok();
            let was_json = event.data().is_some_and(|data| is_json(&data));
            assert!(
                filter
                    .filter(&event)
                    .iter()
                    .all(|sent| !was_json || sent.data().is_some_and(|data| is_json(&data)))
            );
        }
    }
    relayed.extend(splitter.finish().iter().flat_map(|rest| &rest.0));
    assert_eq!(relayed, bytes);

    strip_body(bytes);
    if let Ok(body) = Document::from_bytes(bytes) {
        whole.iter_mut().for_each(|reply| reply.read_body(&body));
    }
    for usage in summaries.iter().chain(&whole).flat_map(Reply::usage) {
        assert!(usage.cached <= Some(usage.input));
    }
    data
}
