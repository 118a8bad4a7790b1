//! OpenAI's Responses API.

#[cfg(feature = "server")]
use super::Purpose;
use super::{
    Caching, Layout, MisplacedSystem, Reach, Requests, StoredHistory, SystemSlot, ToolDefinition,
    first_set, has_role, is_message,
};
use crate::wire::document::{Fragment, Json};
use crate::wire::hint::{EFFORT, VERBOSITY};

pub(super) struct Responses;

impl Requests for Responses {
    fn layout(&self) -> &'static Layout {
        &Layout {
            #[cfg(feature = "server")]
            paths: &[
                ("responses", Purpose::Turn),
                ("responses/input_tokens", Purpose::TokenCount),
                ("responses/compact", Purpose::Compaction),
            ],
            conversation: "input",
            takes_plain_input: true,
            system: Some("instructions"),
            text_part: "input_text",
            tail_role: "developer",
            takes_prefill: false,
            misplaced_system: MisplacedSystem::None,
            caching: Caching::Automatic { always_keyed: true },
            hints: &[(EFFORT, &["reasoning", "effort"]), (VERBOSITY, &["text", "verbosity"])],
            prefix_settings: &[
                (&["reasoning", "effort"], Reach::Everything),
                (&["text", "verbosity"], Reach::Everything),
                (&["text", "format"], Reach::Everything),
            ],
        }
    }

    fn recognises(&self, body: Json<'_>) -> bool {
        !body.get("messages").is_present()
    }

    fn tools_in<'d>(&self, item: Json<'d>) -> Option<Json<'d>> {
        item.get("type").is("additional_tools").then(|| item.get("tools"))
    }

    fn stored_history<'d>(&self, body: Json<'d>) -> Option<StoredHistory<'d>> {
        let named = body.at(&["conversation", "id"]).or(body.get("conversation"));
        let reply = || body.get("previous_response_id").text().map(StoredHistory::AfterReply);
        named.text().map(StoredHistory::Named).or_else(reply)
    }

    fn must_stay_last(&self, item: Json<'_>) -> bool {
        item.get("type").is("compaction_trigger")
    }

    fn shape_tool<'a>(&self, tool: ToolDefinition<'a>) -> Fragment<'a> {
        // This API alone is strict unless it is told not to be.
        let tool = ToolDefinition { strict: tool.strict.or(Some(false)), ..tool };
        tool.add_to(Fragment::object([("type", "function".into())]), "parameters")
    }

    fn system_slot(&self, params: Json<'_>, _: bool) -> SystemSlot {
        // OpenAI keeps every message of a stored conversation, but not its `instructions`. The first
        // turn of one has no id to show it.
        let is_stored = self.keeps_messages(params) || params.get("store").is_true();
        SystemSlot { role: (!is_stored).then_some("developer"), in_parts: !is_stored }
    }

    fn markable_content<'d>(&self, item: Json<'d>) -> Option<Json<'d>> {
        if item.get("type").is("function_call_output") {
            return Some(item.get("output"));
        }
        (is_message(item) && !has_role(item, "assistant")).then(|| item.get("content"))
    }

    fn hint_rival(&self, hint: &str, body: Json<'_>) -> Option<&'static str> {
        // OpenAI refuses sampling settings beside an effort.
        first_set(body, &["temperature", "top_p"]).filter(|_| hint == EFFORT)
    }
}

#[cfg(feature = "server")]
mod replies {
    use serde_json::{Value, json};

    use super::Responses;
    use crate::wire::document::Json;
    use crate::wire::reply::{Failure, Replies, Reply};
    use crate::wire::sse::Event;

    impl Replies for Responses {
        fn read_body(&self, response: Json<'_>, reply: &mut Reply) {
            let was_streamed = !reply.text.is_empty();
            for item in response.get("output").items() {
                read_action(item, reply);
                if item.get("type").is("message") && !was_streamed {
                    item.get("content").items().for_each(|part| reply.add_text(part.get("text")));
                }
            }
            reply.read_own_id(response.get("id"));
            reply.read_stop(response.get("status"));
            reply.read_usage(response);
        }

        fn read_event(&self, kind: &str, event: Json<'_>, reply: &mut Reply) {
            match kind {
                "response.created" => reply.read_own_id(event.at(&["response", "id"])),
                "response.output_item.added" | "response.output_item.done" => {
                    read_action(event.get("item"), reply)
                }
                "response.output_text.delta" => reply.add_text(event.get("delta")),
                "response.completed" | "response.incomplete" | "response.failed" => {
                    self.read_body(event.get("response"), reply);
                    reply.closed = true;
                }
                _ => {}
            }
        }

        fn error_body(&self, failure: &Failure) -> Value {
            failure.in_openai_shape()
        }

        fn error_event(&self, failure: &Failure) -> Event {
            // The event is flat, but the official client raises only on an `error` key.
            let event = json!({
                "type": "error",
                "code": failure.code,
                "message": failure.message,
                "param": null,
                "error": self.error_body(failure)["error"],
            });
            Event::new(Some("error"), &event.to_string())
        }
    }

    fn read_action(item: Json<'_>, reply: &mut Reply) {
        if !item.get("type").is_any_of(&["message", "reasoning"]) {
            reply.acts = true;
            reply.read_call_id(item.get("call_id"));
            reply.read_call_id(item.get("id"));
        }
    }
}
