//! Anthropic's Messages API.

use serde_json::Value;

use super::Purpose;
use super::{
    CACHE_CONTROL, CACHE_SALT, Caching, Field, Layout, MisplacedSystem, Reach, Requests, Setting,
    StoredHistory, SystemSlot, TEMPLATE_ARGUMENTS, ToolDefinition, is_system,
};
use crate::wire::document::{Fragment, Json};
use crate::wire::hint::{EFFORT, Hint, PARALLEL_TOOL_CALLS, TEMPERATURE, TOP_K, TOP_P};

/// The API requires the field. Every current model takes this much, and its SDKs send it unstreamed.
const MAX_TOKENS: u64 = 8192;

const PREFIX_SETTINGS: &[Setting] = &[
    Setting::new(&["speed"], Reach::System).by_default(&[r#""standard""#]),
    Setting::new(&["output_config", "format"], Reach::System),
    Setting::new(&["output_format"], Reach::System),
    Setting::new(&["tool_choice"], Reach::History).by_default(&[r#"{"type":"auto"}"#]),
    Setting::new(&["thinking"], Reach::History).ignoring(&["display", "block_binding"]),
    Setting::new(&["output_config", "effort"], Reach::History),
    TEMPLATE_ARGUMENTS,
    CACHE_SALT,
];

pub(super) struct Anthropic;

impl Requests for Anthropic {
    fn layout(&self) -> &'static Layout {
        &Layout {
            paths: &[("messages", Purpose::Turn), ("messages/count_tokens", Purpose::TokenCount)],
            conversation: "messages",
            takes_plain_input: false,
            system: Some("system"),
            text_part: "text",
            tail_role: "user",
            takes_prefill: true,
            misplaced_system: MisplacedSystem::Leading,
            caching: Caching::Explicit,
            hints: &[
                (EFFORT, &["output_config", "effort"]),
                (TEMPERATURE, &["temperature"]),
                (TOP_P, &["top_p"]),
                (TOP_K, &["top_k"]),
                (PARALLEL_TOOL_CALLS, &["tool_choice", "disable_parallel_tool_use"]),
            ],
            prefix_settings: PREFIX_SETTINGS,
        }
    }

    fn recognises(&self, body: Json<'_>) -> bool {
        body.get("tools").items().any(|tool| tool.get("input_schema").is_set())
            || ["system", "output_config", "thread", "speed", CACHE_CONTROL]
                .iter()
                .any(|key| body.get(key).is_present())
    }

    fn shape_tool<'a>(&self, tool: ToolDefinition<'a>) -> Fragment<'a> {
        tool.add_to(Fragment::object([]), "input_schema")
    }

    /// One that sets the effort is a step of the history, wherever it stands.
    fn is_system_text(&self, message: Json<'_>) -> bool {
        is_system(message) && !message.get("output_config").is_set()
    }

    fn takes_hint(&self, hint: &str, purpose: Purpose) -> bool {
        purpose == Purpose::Turn || ![TEMPERATURE, TOP_P, TOP_K].contains(&hint)
    }

    fn hint_rival(&self, hint: Hint, body: Json<'_>) -> Option<&'static str> {
        let is_without_thinking = match hint {
            Hint::Effort(_) => {
                body.at(&["thinking", "type"]).is_any_of(&["disabled", "between_tools"])
            }
            Hint::Thinking(on) => !on,
            Hint::ParallelToolCalls(_) => {
                return body.at(&["tool_choice", "type"]).is("none").then_some("tool_choice");
            }
            _ => false,
        };
        // Without thinking, a message's effort must be the same as the request's.
        let mut messages = body.get("messages").items();
        let is_fixed = is_without_thinking
            && messages.any(|message| message.at(&["output_config", "effort"]).is_set());
        is_fixed.then_some("messages[].output_config")
    }

    fn hint_fields(&self, path: &'static [&'static str], hint: Hint, body: Json<'_>) -> Vec<Field> {
        let Hint::ParallelToolCalls(allowed) = hint else { return vec![(path, hint.value())] };
        let kind: Field = (&["tool_choice", "type"], "auto".into());
        let kind = (!body.get("tool_choice").is_set()).then_some(kind);
        kind.into_iter().chain([(path, (!allowed).into())]).collect()
    }

    fn stored_history<'d>(&self, body: Json<'d>) -> Option<StoredHistory<'d>> {
        let id = body.at(&["thread", "previous_message_id"]).text();
        id.filter(|_| self.inherits_prompt(body)).map(StoredHistory::AfterReply)
    }

    fn inherits_prompt(&self, body: Json<'_>) -> bool {
        body.at(&["thread", "type"]).is("continue")
    }

    fn keeps_messages(&self, body: Json<'_>) -> bool {
        body.get("thread").is_set()
    }

    /// Only the assistant may speak after a system message.
    fn must_stay_last(&self, message: Json<'_>) -> bool {
        is_system(message)
    }

    fn system_slot(&self, _: Json<'_>, _: bool) -> SystemSlot {
        SystemSlot { role: None, in_parts: true }
    }

    fn required_fields(&self, params: Json<'_>) -> Vec<(&'static str, Value)> {
        // Thinking counts towards `max_tokens`, which must be above its budget.
        let budget = params.at(&["thinking", "budget_tokens"]).as_u64().unwrap_or(0);
        vec![("max_tokens", MAX_TOKENS.saturating_add(budget).into())]
    }
}

mod replies {
    use serde_json::{Value, json};

    use super::Anthropic;
    use crate::wire::api::is_thinking;
    use crate::wire::document::Json;
    use crate::wire::reply::{ErrorReply, Replies, Reply};
    use crate::wire::sse::Event;

    impl Replies for Anthropic {
        fn read_body(&self, body: Json<'_>, reply: &mut Reply) {
            reply.read_own_id(body.get("id"));
            body.get("content").items().for_each(|block| read_block(block, reply));
            reply.read_stop(body.get("stop_reason"));
            reply.read_usage(body);
        }

        fn read_event(&self, kind: &str, event: Json<'_>, reply: &mut Reply) {
            match kind {
                "message_start" => self.read_body(event.get("message"), reply),
                "content_block_start" => read_block(event.get("content_block"), reply),
                "content_block_delta" => reply.add_text(event.at(&["delta", "text"])),
                "message_delta" => {
                    reply.read_stop(event.at(&["delta", "stop_reason"]));
                    reply.read_usage(event);
                }
                "message_stop" => reply.closed = true,
                _ => {}
            }
        }

        fn input_excludes_cache(&self) -> bool {
            true
        }

        fn error_body(&self, ErrorReply { status, code, message }: &ErrorReply) -> Value {
            let kind = match status {
                401 => "authentication_error",
                403 => "permission_error",
                404 => "not_found_error",
                413 => "request_too_large",
                429 => "rate_limit_error",
                503 => "overloaded_error",
                ..500 => "invalid_request_error",
                _ => "api_error",
            };
            json!({ "type": "error", "error": { "type": kind, "message": message, "code": code } })
        }

        fn error_event(&self, failure: &ErrorReply, _: u64) -> Event {
            Event::new(Some("error"), &self.error_body(failure).to_string())
        }
    }

    fn read_block(block: Json<'_>, reply: &mut Reply) {
        if block.get("type").is("text") {
            reply.add_text(block.get("text"));
        } else if !is_thinking(block) {
            reply.acts = true;
            reply.read_call_id(block.get("id"));
        }
    }
}
