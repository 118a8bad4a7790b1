//! OpenAI's Responses API.

use serde_json::{Value, json};

use super::field_name::with_limit;
use super::fields::{
    CACHE_SALT, PARALLEL_CALLS, SERVICE_TIER, TEMPLATE_ARGUMENTS, first_in_use, first_set,
};
use super::reply::{ErrorReply, Replies, Reply};
use super::view::is_message;
use super::{
    Api, Caching, Dialect, Layout, MisplacedSystem, Purpose, Reach, Role, Setting, StoredHistory,
    SystemSlot, ToolDefinition,
};
use crate::wire::document::{Fragment, Json};
use crate::wire::hint::{EFFORT, Effort, Hint, PARALLEL_TOOL_CALLS, TEMPERATURE, TOP_P, VERBOSITY};
use crate::wire::stream::Event;

const PREFIX_SETTINGS: &[Setting] = &[
    Setting::new(&["reasoning", "effort"], Reach::Everything),
    Setting::new(&["reasoning", "mode"], Reach::Everything).by_default(&[r#""standard""#]),
    Setting::new(&["reasoning", "context"], Reach::History).by_default(&[r#""auto""#]),
    Setting::new(&["text", "verbosity"], Reach::Everything).by_default(&[r#""medium""#]),
    Setting::new(&["text", "format"], Reach::Everything).by_default(&[r#"{"type":"text"}"#]),
    Setting::new(&["prompt"], Reach::Everything),
    SERVICE_TIER,
    PARALLEL_CALLS,
    Setting::new(&["thinking"], Reach::History),
    Setting::new(&["enable_thinking"], Reach::Everything),
    TEMPLATE_ARGUMENTS,
    CACHE_SALT,
];

pub(super) struct Responses;

impl Dialect for Responses {
    fn layout(&self) -> &'static Layout {
        &Layout {
            paths: &[
                ("responses", Purpose::Turn),
                ("responses/input_tokens", Purpose::TokenCount),
                ("responses/compact", Purpose::Compaction),
            ],
            conversation: "input",
            entry_noun: "item",
            takes_plain_input: true,
            system: Some("instructions"),
            text_part: "input_text",
            system_role: "developer",
            takes_prefill: false,
            misplaced_system: MisplacedSystem::None,
            caching: Caching::Automatic { always_keyed: true },
            hints: &[
                (EFFORT, &["reasoning", "effort"]),
                (VERBOSITY, &["text", "verbosity"]),
                (TEMPERATURE, &["temperature"]),
                (TOP_P, &["top_p"]),
                (PARALLEL_TOOL_CALLS, &["parallel_tool_calls"]),
            ],
            prefix_settings: PREFIX_SETTINGS,
            has_commentary: true,
            ..Layout::USUAL
        }
    }

    fn own_sign(&self, body: Json<'_>) -> Option<&'static str> {
        (self.resembles(body) && body.get("input").is_present()).then_some("`input`")
    }

    fn resembles(&self, body: Json<'_>) -> bool {
        !body.get("messages").is_present()
    }

    /// Reasoning, tool calls and their results are items with a type, and have no role.
    fn role(&self, item: Json<'_>) -> Role {
        match item.get("type").text().as_deref() {
            Some("reasoning" | "item_reference") => Role::Assistant,
            Some(kind) if kind.ends_with("_call") => Role::Assistant,
            Some(kind) if kind.ends_with("_call_output") => Role::Tool,
            _ => Role::of_message(item),
        }
    }

    fn calls<'d>(&self, item: Json<'d>) -> Vec<(Json<'d>, Json<'d>)> {
        let id = item.get("call_id").if_set().filter(|_| self.role(item) == Role::Assistant);
        Vec::from_iter(id.map(|id| (id, item.get("name").or(item.get("type")))))
    }

    fn result_ids<'d>(&self, item: Json<'d>) -> Vec<Json<'d>> {
        Vec::from_iter(item.get("call_id").if_set().filter(|_| self.role(item) != Role::Assistant))
    }

    fn tools_in<'d>(&self, item: Json<'d>) -> Option<Json<'d>> {
        item.get("type").is("additional_tools").then(|| item.get("tools"))
    }

    fn stored_history<'d>(&self, body: Json<'d>) -> Option<StoredHistory<'d>> {
        let named = body.at(&["conversation", "id"]).or(body.get("conversation"));
        let reply = || body.get("previous_response_id").text().map(StoredHistory::AfterReply);
        named.text().map(StoredHistory::Named).or_else(reply)
    }

    fn may_drop_messages(&self, body: Json<'_>) -> bool {
        body.get("truncation").is("auto")
            || body.get("context_management").items().next().is_some()
            || body.get("input").items().last().is_some_and(|last| self.must_stay_last(last))
    }

    fn may_store(&self, body: Json<'_>) -> bool {
        body.get("store").raw() != "false"
    }

    fn is_compaction(&self, item: Json<'_>) -> bool {
        item.get("type").is("compaction")
    }

    fn must_stay_last(&self, item: Json<'_>) -> bool {
        item.get("type").is("compaction_trigger")
    }

    fn new_tool<'a>(&self, tool: ToolDefinition<'a>) -> Fragment<'a> {
        // This API alone is strict unless it is told not to be.
        let tool = ToolDefinition { strict: tool.strict.or(Some(false)), ..tool };
        tool.add_to(Fragment::object([("type", "function".into())]), "parameters")
    }

    fn system_slot(&self, params: Json<'_>, _: bool) -> SystemSlot {
        // OpenAI keeps every message of a stored conversation, but not its `instructions`. It stores
        // by default, so any turn may be the first of one.
        let is_stored = self.keeps_messages(params) || self.may_store(params);
        SystemSlot { in_message: !is_stored, in_parts: !is_stored }
    }

    fn markable_content<'d>(&self, item: Json<'d>) -> Option<Json<'d>> {
        if item.get("type").is("function_call_output") {
            return Some(item.get("output"));
        }
        (is_message(item) && self.role(item) != Role::Assistant).then(|| item.get("content"))
    }

    fn field_path(&self, name: &str) -> Option<Vec<String>> {
        with_limit(name, "max_output_tokens")
    }

    fn takes_hint(&self, hint: &str, purpose: Purpose) -> bool {
        match purpose {
            Purpose::Turn => true,
            Purpose::TokenCount | Purpose::MessageCount => {
                [EFFORT, VERBOSITY, PARALLEL_TOOL_CALLS].contains(&hint)
            }
            Purpose::Compaction => hint == EFFORT,
        }
    }

    fn hint_rival(&self, hint: Hint, body: Json<'_>) -> Option<&'static str> {
        let is_persistent = body.at(&["reasoning", "experimental", "persistent"]).is_set();
        (is_persistent && matches!(hint, Hint::Effort(_)))
            .then_some("reasoning.experimental.persistent")
    }

    fn sampling_field(&self, body: Json<'_>) -> Option<&'static str> {
        let wants_logprobs =
            body.get("include").items().any(|it| it.is("message.output_text.logprobs"));
        first_set(body, &["temperature", "top_p"])
            .or_else(|| first_in_use(body, &["top_logprobs"]))
            .or(wants_logprobs.then_some("include"))
    }

    fn refuses_effort(&self, effort: Effort, body: Json<'_>) -> bool {
        let is_hosted =
            |tool: Json<'_>| !tool.get("type").is_any_of(&["function", "custom", "namespace"]);
        effort == Effort::Minimal && body.get("tools").items().any(is_hosted)
    }
}

impl Replies for Responses {
    fn read_body(&self, response: Json<'_>, reply: &mut Reply) {
        let was_streamed = !reply.text.is_empty();
        let has_reasoning = reply.reasoning.as_ref().is_some_and(|kept| !kept.is_empty());
        for item in response.get("output").items() {
            read_action(item, reply);
            if !has_reasoning {
                read_reasoning(item, reply);
            }
            if item.get("type").is("message") && !was_streamed {
                item.get("content").items().for_each(|part| reply.add_text(part.get("text")));
            }
        }
        reply.read_own_id(response.get("id"));
        reply.read_stop(response.get("status"));
        reply.read_usage(response);
    }

    fn read_event(&self, kind: &str, event: Json<'_>, reply: &mut Reply) {
        let number = event.get("sequence_number").as_u64().unwrap_or(reply.next_number);
        reply.next_number = number.saturating_add(1);
        match kind {
            "response.created" => reply.read_own_id(event.at(&["response", "id"])),
            "response.output_item.added" => read_action(event.get("item"), reply),
            "response.output_item.done" => {
                read_action(event.get("item"), reply);
                read_reasoning(event.get("item"), reply);
            }
            "response.output_text.delta" => reply.add_text(event.get("delta")),
            "response.completed" | "response.incomplete" | "response.failed" => {
                self.read_body(event.get("response"), reply);
                reply.closed = true;
            }
            _ => {}
        }
    }

    fn history_of<'a>(&self, api: Api, text: &'a str, items: &'a [Value]) -> Vec<Fragment<'a>> {
        let items = items.iter().cloned().map(Fragment::from);
        items.chain([api.message(Role::Assistant, text)]).collect()
    }

    fn error_event(&self, failure: &ErrorReply, number: u64) -> Event {
        // The event is flat, but the official client raises only on an `error` key.
        let event = json!({
            "type": "error",
            "code": failure.code,
            "message": failure.message,
            "param": null,
            "sequence_number": number,
            "error": self.error_body(failure)["error"],
        });
        Event::new(Some("error"), &event.to_string())
    }
}

fn read_action(item: Json<'_>, reply: &mut Reply) {
    if !item.get("type").is_any_of(&["message", "reasoning"]) {
        reply.acts = true;
        reply.read_item_id(item.get("call_id"));
        reply.read_item_id(item.get("id"));
    }
}

/// Only an item with its own text is kept. OpenAI's have none: it needs none of them before a user's
/// message, and refuses one that it has not stored or whose message has lost its id.
fn read_reasoning(item: Json<'_>, reply: &mut Reply) {
    if item.get("type").is("reasoning") && item.get("content").items().next().is_some() {
        reply.add_reasoning(item);
    }
}
