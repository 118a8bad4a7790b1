//! What is read from each API's replies.

use serde_json::{Value, json};

use super::Api;
use super::reply::{MAX_CALL_IDS, MAX_ID_BYTES, Reply, Usage};
use crate::wire::document::Document;
use crate::wire::stream::Event;

fn whole(api: Api, body: &Value) -> Reply {
    let mut reply = Reply::new(api, 10);
    reply.read_body(&Document::parse(&body.to_string()).unwrap());
    reply
}

fn streamed(api: Api, events: &[Value]) -> Reply {
    let mut reply = Reply::new(api, 10);
    events.iter().for_each(|event| reply.read_event(&Event::new(None, &event.to_string())));
    reply
}

#[test]
fn each_api_gives_its_own_id_and_then_its_calls() {
    let calls = json!({"tool_calls": [{"id": "a"}, {"id": "b"}]});
    let chat = json!({"id": "own", "choices": [{"message": calls}]});
    let chunks = [
        json!({"id": ""}),
        json!({"id": "own"}),
        json!({"id": "x", "choices": [{"delta": calls}]}),
    ];

    let item = json!({"type": "function_call", "call_id": "a", "id": "b"});
    let response = json!({"id": "own", "output": [{"type": "message", "id": "x"}, item]});
    let items = [
        json!({"type": "response.output_item.added", "item": item}),
        json!({"type": "response.completed", "response": response}),
    ];

    let [a, b] = ["a", "b"].map(|id| json!({"type": "tool_use", "id": id}));
    let blocks = [
        json!({"type": "message_start", "message": {"id": "own"}}),
        json!({"type": "content_block_start", "content_block": a}),
        json!({"type": "content_block_start", "content_block": b}),
    ];
    for (api, body, events) in [
        (Api::OpenAiChat, chat, &chunks[..]),
        (Api::OpenAiResponses, response, &items),
        (Api::Anthropic, json!({"id": "own", "content": [a, b]}), &blocks),
    ] {
        assert_eq!(whole(api, &body).ids, ["own", "a", "b"], "{api}");
        assert_eq!(streamed(api, events).ids, ["own", "a", "b"], "{api}");
    }
}

#[test]
fn a_chat_stream_without_done_is_whole_once_each_choice_has_ended() {
    let events = [(0, ""), (1, ""), (0, "stop"), (1, "length")]
        .map(|(index, reason)| json!({"choices": [{"index": index, "finish_reason": reason}]}));
    let may_end = [1, 2, 3, 4].map(|count| streamed(Api::OpenAiChat, &events[..count]).may_end());
    assert_eq!(may_end, [false, false, false, true]);
}

#[test]
fn ids_are_bounded_and_its_own_always_has_room() {
    let lengths = (0..=MAX_ID_BYTES + 1).rev();
    let calls = lengths.map(|length| json!({"type": "function_call", "id": "x".repeat(length)}));
    let ids =
        whole(Api::OpenAiResponses, &json!({"id": "own", "output": Value::from_iter(calls)})).ids;
    assert_eq!((ids.len(), &*ids[0], ids[1].len()), (MAX_CALL_IDS + 1, "own", MAX_ID_BYTES));
}

#[test]
fn the_input_is_known_even_where_the_cache_is_not() {
    let timings = json!({"prompt_n": 10, "cache_n": 90, "predicted_n": 7});
    let miss = json!({"prompt_tokens": 100, "completion_tokens": 7, "prompt_tokens_details": null});
    let hit = json!({"input_tokens": 10, "output_tokens": 7, "cache_read_input_tokens": 90});
    for (api, body, cached) in [
        (Api::OpenAiChat, json!({"usage": miss}), None),
        (Api::OpenAiChat, json!({"timings": timings}), Some(90)),
        (Api::Anthropic, json!({"timings": timings}), Some(90)),
        (Api::Anthropic, json!({"usage": hit}), Some(90)),
    ] {
        let expected = Usage { input: 100, cached, output: 7, ..Usage::default() };
        assert_eq!(whole(api, &body).usage(), Ok(expected), "{body}");
    }
    assert_eq!(whole(Api::OpenAiChat, &json!({"timings": {"prompt_n": 10}})).usage().ok(), None);
}
