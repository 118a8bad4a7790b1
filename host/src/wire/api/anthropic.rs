//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::field_name::with_limit;
use super::fields::{CACHE_SALT, TEMPLATE_ARGUMENTS};
use super::reply::{ErrorReply, Replies, Reply};
use super::{
    Api, Breakpoint, Caching, Dialect, DropRequest, Endpoint, Field, FieldPath, Fields, Layout,
    MisplacedSystem, PartKind, Purpose, Reach, RequestPath, Role, Setting, StoredHistory,
    SystemSlot, ToolDefinition,
};
use crate::wire::document::{Draft, Fragment, Json};
use crate::wire::hint::{EFFORT, Hint, PARALLEL_TOOL_CALLS, TEMPERATURE, TOP_K, TOP_P};
use crate::wire::stream::Event;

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

impl Dialect for Anthropic {
    fn layout(&self) -> &'static Layout {
        &Layout {
            paths: &[("messages", Purpose::Turn), ("messages/count_tokens", Purpose::TokenCount)],
            system: Some("system"),
            takes_system_parts: true,
            system_precedes_model: true,
            misplaced_system: MisplacedSystem::Leading,
            caching: Caching::Explicit,
            hints: &[
                (EFFORT, &["output_config", "effort"]),
                (TEMPERATURE, &["temperature"]),
                (TOP_P, &["top_p"]),
                (TOP_K, &["top_k"]),
                (PARALLEL_TOOL_CALLS, &["tool_choice", "disable_parallel_tool_use"]),
            ],
            // It also governs the answer and the tool calls.
            effort_is_for_thinking: false,
            prefix_settings: PREFIX_SETTINGS,
            input_excludes_cache: true,
            ..Layout::USUAL
        }
    }

    /// Claude on Vertex AI. Other publishers have the same methods, for bodies of their own.
    fn endpoint(&self, path: RequestPath<'_>) -> Option<Endpoint> {
        let (_, model, method) =
            path.model_method().filter(|it| it.0 == "publishers/anthropic/models")?;
        let turn = Endpoint::new(Api::Anthropic, Purpose::Turn);
        match method {
            "rawPredict" if model == "count-tokens" => {
                Some(Endpoint { purpose: Purpose::TokenCount, ..turn })
            }
            // The body's `stream` still decides how the reply comes.
            "rawPredict" | "streamRawPredict" => Some(Endpoint { model: Some(model), ..turn }),
            _ => None,
        }
    }

    fn own_sign(&self, body: Json<'_>) -> Option<&'static str> {
        let mut parts = body.get("messages").items().flat_map(|it| self.content(it).items());
        // Alone, `system` could be an extra field of another API's.
        let has_frame =
            ["system", "messages", "max_tokens"].iter().all(|it| body.get(it).is_present());
        let first = body.get("messages").items().next();
        if has_frame && !first.is_some_and(|first| self.is_system_text(first)) {
            Some("`system` and `max_tokens`")
        } else if body.get("tools").items().any(|tool| tool.get("input_schema").is_set()) {
            Some("a tool with `input_schema`")
        } else {
            let has_call = parts.any(|part| self.part_kind(part) == PartKind::ToolCall);
            has_call.then_some("a `tool_use` block")
        }
    }

    fn resembles(&self, body: Json<'_>) -> bool {
        // Routers take these on Chat Completions too.
        let keys = [
            "anthropic_version",
            "system",
            "output_config",
            "thread",
            "speed",
            Breakpoint::Anthropic.key(),
        ];
        self.own_sign(body).is_some() || keys.iter().any(|key| body.get(key).is_present())
    }

    fn new_tool<'a>(&self, tool: ToolDefinition<'a>) -> Fragment<'a> {
        tool.add_to(Fragment::object([]), "input_schema")
    }

    /// A system message that sets the effort is a step of the history, wherever it stands.
    fn is_system_text(&self, message: Json<'_>) -> bool {
        self.role(message) == Role::System && !message.get("output_config").is_set()
    }

    fn field_path(&self, name: &str) -> Option<Vec<String>> {
        with_limit(name, "max_tokens")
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

    fn hint_fields(&self, path: FieldPath, hint: Hint, body: Json<'_>) -> Vec<Field> {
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

    fn may_drop_messages(&self, body: Json<'_>) -> bool {
        let mut edits = body.at(&["context_management", "edits"]).items();
        edits.any(|edit| edit.get("type").text().is_some_and(|kind| kind.starts_with("compact")))
    }

    fn is_compaction(&self, message: Json<'_>) -> bool {
        self.content(message).items().any(|part| part.get("type").is("compaction"))
    }

    /// So it is for a call that the provider's code execution makes.
    fn takes_only_results(&self, message: Json<'_>) -> bool {
        let mut callers = self.content(message).items().map(|part| part.at(&["caller", "type"]));
        callers.any(|caller| caller.is_set() && !caller.is("direct"))
    }

    /// Only the assistant may speak after a system message.
    fn must_stay_last(&self, message: Json<'_>) -> bool {
        self.role(message) == Role::System
    }

    fn ask_to_drop_thinking(&self, draft: &mut Draft<'_>) -> DropRequest {
        const KIND: FieldPath = &["thinking", "type"];
        const ON_MISMATCH: FieldPath = &["thinking", "block_binding", "prefix_mismatch_behavior"];
        const DROP: &str = "drop_block";
        let [kind, choice] =
            [KIND, ON_MISMATCH].map(|it| draft.get(it).cloned().unwrap_or_default());
        if kind == "disabled" || choice == DROP {
            return DropRequest::Needless;
        } else if kind.is_null() {
            // The models that bind thinking think adaptively when the field is left out.
            draft.set(KIND, "adaptive".into());
        }
        // That mode takes no other key, and a choice of the caller's own stands.
        if kind == "between_tools" || !choice.is_null() || !draft.set(ON_MISMATCH, DROP.into()) {
            return DropRequest::Impossible;
        }
        DropRequest::Made { header: "anthropic-beta", item: "thinking-binding-controls-2026-08-01" }
    }

    fn system_slot(&self, _: Json<'_>, _: bool) -> SystemSlot {
        SystemSlot { in_message: false, in_parts: true }
    }

    fn required_fields(&self, params: Json<'_>) -> Vec<(&'static str, Value)> {
        // Thinking counts towards `max_tokens`, which must be above its budget.
        let budget = Fields { api: Api::Anthropic, json: params }.thinking_budget();
        vec![("max_tokens", MAX_TOKENS.saturating_add(budget).into())]
    }
}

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
            "content_block_delta" => {
                reply.add_text(event.at(&["delta", "text"]));
                reply.extend_reasoning(event.get("delta"), &["thinking", "signature"]);
            }
            "message_delta" => {
                reply.read_stop(event.at(&["delta", "stop_reason"]));
                reply.read_usage(event);
            }
            "message_stop" => reply.closed = true,
            _ => {}
        }
    }

    fn history_of<'a>(&self, api: Api, text: &'a str, blocks: &'a [Value]) -> Vec<Fragment<'a>> {
        let all = blocks.iter().cloned().map(Fragment::from).chain([api.text_part(text)]);
        let content = if blocks.is_empty() { text.into() } else { Fragment::Array(all.collect()) };
        vec![api.message(Role::Assistant, content)]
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
    } else if PartKind::of_part(block) == PartKind::Thinking {
        reply.add_reasoning(block);
    } else {
        reply.acts = true;
        reply.read_item_id(block.get("id"));
    }
}
