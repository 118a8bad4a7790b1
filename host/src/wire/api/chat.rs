//! OpenAI's Chat Completions API, and the many servers that copy it.

use std::borrow::Cow;

use super::fields::{
    CACHE_SALT, PARALLEL_CALLS, SERVICE_TIER, TEMPLATE_ARGUMENTS, first_in_use, first_set,
};
use super::reply::{Replies, Reply};
use super::{Dialect, Layout, Purpose, Reach, Role, Setting};
use crate::wire::document::{Fragment, Json, Splices};
use crate::wire::hint::{
    EFFORT, Hint, MIN_P, PARALLEL_TOOL_CALLS, PRESENCE_PENALTY, TEMPERATURE, TOP_K, TOP_P,
    VERBOSITY,
};

const PREFIX_SETTINGS: &[Setting] = &[
    Setting::new(&["reasoning_effort"], Reach::Everything),
    Setting::new(&["verbosity"], Reach::Everything).by_default(&[r#""medium""#]),
    Setting::new(&["response_format"], Reach::Everything).by_default(&[r#"{"type":"text"}"#]),
    Setting::new(&["web_search_options"], Reach::Everything),
    SERVICE_TIER,
    PARALLEL_CALLS,
    // As routers and other vendors spell them.
    Setting::new(&["reasoning", "effort"], Reach::Everything),
    Setting::new(&["reasoning", "max_tokens"], Reach::Everything),
    Setting::new(&["reasoning", "enabled"], Reach::Everything),
    Setting::new(&["thinking"], Reach::History),
    Setting::new(&["enable_thinking"], Reach::Everything),
    // Local servers give these to the chat template, or choose the weights by them.
    TEMPLATE_ARGUMENTS,
    CACHE_SALT,
    Setting::new(&["chat_template"], Reach::Everything),
    Setting::new(&["documents"], Reach::Everything).by_default(&["[]"]),
    Setting::new(&["lora"], Reach::Everything).by_default(&["[]"]),
];

pub(super) struct Chat;

impl Dialect for Chat {
    fn layout(&self) -> &'static Layout {
        &Layout {
            paths: &[("chat/completions", Purpose::Turn)],
            hints: &[
                (EFFORT, &["reasoning_effort"]),
                (VERBOSITY, &["verbosity"]),
                (TEMPERATURE, &["temperature"]),
                (TOP_P, &["top_p"]),
                (TOP_K, &["top_k"]),
                (MIN_P, &["min_p"]),
                (PRESENCE_PENALTY, &["presence_penalty"]),
                (PARALLEL_TOOL_CALLS, &["parallel_tool_calls"]),
            ],
            prefix_settings: PREFIX_SETTINGS,
            streams_usage_on_request: true,
            // Some servers leave `[DONE]` out.
            may_end_unclosed: true,
            ..Layout::USUAL
        }
    }

    fn own_sign(&self, body: Json<'_>) -> Option<&'static str> {
        let mut messages = body.get("messages").items();
        let opens_with_system = messages.clone().next().is_some_and(|first| {
            // On Anthropic's API, such a message sets the effort.
            self.role(first) == Role::System && !first.get("output_config").is_set()
        });
        if body.get("tools").items().any(|tool| tool.get("function").is_set())
            || body.get("functions").is_present()
        {
            Some("a tool with `function`")
        } else if messages.any(|it| self.role(it) == Role::Tool || self.tool_calls(it).is_set()) {
            Some("a message with `tool_calls` or the role `tool`")
        } else {
            let has_field = body.get("system").is_present();
            (opens_with_system && !has_field).then_some("a system message first")
        }
    }

    fn tool_name<'d>(&self, tool: Json<'d>) -> Option<Cow<'d, str>> {
        let name_in = |kind: &str| tool.at(&[kind, "name"]);
        name_in("function")
            .if_set()
            .unwrap_or_else(|| name_in("custom").or(tool.get("name")))
            .text()
    }

    /// OpenRouter and vLLM have these fields, and routers pass on Anthropic's.
    fn may_drop_messages(&self, body: Json<'_>) -> bool {
        body.get("transforms").items().next().is_some()
            || body.get("plugins").items().any(|it| it.get("id").is("context-compression"))
            || body.get("truncate_prompt_tokens").is_set()
            || body.get("context_management").is_set()
    }

    /// Moonshot takes an empty string for none. Padding must not hide what a router calls `reasoning`.
    fn pad_reasoning<'d>(&self, message: Json<'d>, splices: &mut Splices<'d>) {
        const KEY: &str = "reasoning_content";
        let said = |key| message.get(key).if_set().filter(|it| !it.is(""));
        if said(KEY).is_none() {
            let routed = said("reasoning").filter(|it| it.is_text());
            splices.set(message, KEY, routed.map_or(" ".into(), Fragment::from));
        }
    }

    fn hint_rival(&self, hint: Hint, body: Json<'_>) -> Option<&'static str> {
        // This is how routers spell both.
        first_set(body, &["reasoning"])
            .filter(|_| matches!(hint, Hint::Effort(_) | Hint::Thinking(_)))
    }

    fn sampling_field(&self, body: Json<'_>) -> Option<&'static str> {
        let others =
            ["logprobs", "top_logprobs", "logit_bias", "frequency_penalty", "presence_penalty"];
        first_set(body, &["temperature", "top_p"]).or_else(|| first_in_use(body, &others))
    }
}

impl Replies for Chat {
    fn read_body(&self, body: Json<'_>, reply: &mut Reply) {
        read_choices(body, "message", reply);
    }

    fn read_event(&self, _: &str, event: Json<'_>, reply: &mut Reply) {
        read_choices(event, "delta", reply);
    }
}

fn read_choices(holder: Json<'_>, key: &str, reply: &mut Reply) {
    reply.read_own_id(holder.get("id"));
    for choice in holder.get("choices").items() {
        let said = choice.get(key);
        let has = |key: &str| {
            let value = said.get(key);
            value.is_set() && (!value.is_array() || value.items().next().is_some())
        };
        reply.acts |= has("tool_calls") || has("function_call") || has("audio");
        said.get("tool_calls").items().for_each(|call| reply.read_item_id(call.get("id")));
        reply.add_text(said.get("content"));
        reply.extend_reasoning(said, &["reasoning_content", "reasoning"]);
        let reason = choice.get("finish_reason");
        reply.read_stop(reason);
        reply.read_choice(
            choice.get("index").as_u64().unwrap_or(0),
            reason.is_text() && !reason.is(""),
        );
    }
    reply.read_usage(holder);
}
