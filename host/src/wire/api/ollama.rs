//! Ollama's own API. Its messages and tools are those of Chat Completions, with no parts.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::chat::Chat;
use super::field_name::is_output_limit;
use super::reply::{Ending, ErrorReply, Replies, Reply};
use super::{
    Api, Dialect, Endpoint, Layout, Purpose, Reach, RequestPath, Role, Setting, Target,
    ThinkingField,
};
use crate::wire::document::{Document, Draft, Json};
use crate::wire::hint::{MIN_P, PRESENCE_PENALTY, TEMPERATURE, TOP_K, TOP_P};
use crate::wire::stream::Framing;

/// The service has routes of its own under `/api/`, so these are named one by one.
const ROUTES: &[&str] = &[
    "api/chat",
    "api/generate",
    "api/embed",
    "api/embeddings",
    "api/tags",
    "api/show",
    "api/ps",
    "api/version",
    "api/status",
    "api/create",
    "api/copy",
    "api/delete",
    "api/pull",
    "api/push",
    "api/blobs/",
    "api/me",
    "api/signout",
    "api/user/keys/",
    "api/web_search",
    "api/web_fetch",
    "api/experimental/web_search",
    "api/experimental/web_fetch",
];

/// A larger body is not read twice to see whether it only loads a model.
const MAX_LOAD_BYTES: usize = 64 << 10;

/// The fields beside the model and the prompt. All else that can be set is in `options`.
const OWN_FIELDS: [&str; 6] = ["options", "think", "format", "keep_alive", "truncate", "shift"];
const SHARED_FIELDS: [&str; 2] = ["logprobs", "top_logprobs"];

const PREFIX_SETTINGS: &[Setting] = &[
    Setting::new(&["think"], Reach::Everything),
    // The server loads the model again for any of these.
    Setting::new(&["options", "num_ctx"], Reach::Everything),
    Setting::new(&["options", "num_batch"], Reach::Everything),
    Setting::new(&["options", "num_gpu"], Reach::Everything),
    Setting::new(&["options", "num_thread"], Reach::Everything),
];

/// Whether `body` is an object with nothing under `key`.
fn lacks(body: &[u8], key: &str) -> bool {
    let is_empty =
        |it: Json<'_>| !it.is_set() || it.is("") || it.is_array() && it.items().next().is_none();
    body.len() <= MAX_LOAD_BYTES
        && Document::from_bytes(body).is_ok_and(|body| {
            body.root().is_object()
                && body.root().fields().all(|(own, value)| !reads_as(own, key) || is_empty(value))
        })
}

/// The server reads keys and roles in any letter case.
fn reads_as(json: Json<'_>, word: &str) -> bool {
    json.is(word) || json.text().is_some_and(|own| own.to_uppercase() == word.to_uppercase())
}

pub(super) struct Ollama;

impl Dialect for Ollama {
    fn layout(&self) -> &'static Layout {
        &Layout {
            routes: ROUTES,
            takes_parts: false,
            takes_breakpoints: false,
            // That of the Modelfile.
            has_default_system: true,
            // Its templates move every system message to the top.
            has_late_system: false,
            passes_for: Some(Api::OpenAiChat),
            // An effort would go in `think`, which most models refuse.
            hints: &[
                (TEMPERATURE, &["options", "temperature"]),
                (TOP_P, &["options", "top_p"]),
                (TOP_K, &["options", "top_k"]),
                (MIN_P, &["options", "min_p"]),
                (PRESENCE_PENALTY, &["options", "presence_penalty"]),
            ],
            prefix_settings: PREFIX_SETTINGS,
            ..Layout::USUAL
        }
    }

    fn endpoint(&self, path: RequestPath<'_>) -> Option<Endpoint> {
        let turn = Endpoint::new(Api::Ollama, Purpose::Turn);
        (path.own == "api/chat").then_some(Endpoint { framing: Framing::Lines, ..turn })
    }

    fn calls_model(&self, path: RequestPath<'_>, body: &[u8]) -> Option<bool> {
        Api::Ollama.has_route(path.whole).then(|| match path.own {
            "api/generate" => !lacks(body, "prompt"),
            // These give a model a name that no plugin matches, or a template that drops the overlay.
            "api/copy" | "api/create" => true,
            _ => false,
        })
    }

    /// Clients send its fields to its copy of Chat Completions too.
    fn own_sign(&self, _: Json<'_>) -> Option<&'static str> {
        None
    }

    fn resembles(&self, body: Json<'_>) -> bool {
        let is_known = |key: Json<'_>| {
            key.is_any_of(&["model", "messages", "tools", "stream"])
                || key.is_any_of(&OWN_FIELDS)
                || key.is_any_of(&SHARED_FIELDS)
        };
        OWN_FIELDS.iter().any(|key| body.get(key).is_present())
            && body.fields().all(|(key, _)| is_known(key))
    }

    fn only_loads(&self, body: &[u8]) -> bool {
        lacks(body, "messages")
    }

    fn why_ambiguous(&self, body: Json<'_>) -> Option<&'static str> {
        let has_twin = |holder: Json<'_>, keys: [&str; 2]| {
            let is_twin = |own| keys.iter().any(|key| reads_as(own, key));
            holder.fields().any(|(own, _)| !own.is_any_of(&keys) && is_twin(own))
        };
        let is_unclear = has_twin(body, ["model", "messages"])
            || body.get("messages").items().any(|it| has_twin(it, ["role", "content"]));
        is_unclear.then_some("`model`, `messages`, `role` or `content` is not in lower case, and Ollama reads keys in any letter case")
    }

    fn target<'d>(&self, body: Json<'d>) -> Target<'d> {
        Target { is_streamed: body.get("stream").raw() != "false", ..Chat.target(body) }
    }

    /// It has no `developer` role, and most of its templates skip such a message.
    fn role(&self, message: Json<'_>) -> Role {
        let roles = [
            ("user", Role::User),
            ("assistant", Role::Assistant),
            ("tool", Role::Tool),
            ("system", Role::System),
        ];
        let own = message.get("role").text().unwrap_or_default();
        roles.into_iter().find(|it| own.eq_ignore_ascii_case(it.0)).map_or(Role::Other, |it| it.1)
    }

    fn tool_name<'d>(&self, tool: Json<'d>) -> Option<Cow<'d, str>> {
        Chat.tool_name(tool)
    }

    /// It drops the oldest messages that do not fit the context, and does not say so.
    fn may_drop_messages(&self, _: Json<'_>) -> bool {
        true
    }

    fn forbid_dropping(&self, draft: &mut Draft<'_>) {
        draft.set(&["truncate"], false.into());
    }

    fn field_path(&self, name: &str) -> Option<Vec<String>> {
        if OWN_FIELDS.contains(&name) || SHARED_FIELDS.contains(&name) {
            return Some(vec![name.into()]);
        }
        let option = match name.strip_prefix("options.").unwrap_or(name) {
            "repetition_penalty" => "repeat_penalty",
            own if is_output_limit(own) => "num_predict",
            // Other servers' switches for thinking have no meaning here.
            own if [".", "think", "reasoning"].iter().any(|it| own.contains(it)) => return None,
            own => own,
        };
        Some(vec!["options".into(), option.into()])
    }

    /// A model that can think does so unless it is told not to, and any other refuses `true`.
    fn thinking_field(&self, own: ThinkingField, is_on: bool) -> Option<ThinkingField> {
        (own != ThinkingField::None && !is_on).then_some(ThinkingField::Think)
    }
}

impl Replies for Ollama {
    fn read_body(&self, body: Json<'_>, reply: &mut Reply) {
        let message = body.get("message");
        reply.add_text(message.get("content"));
        reply.extend_reasoning(message, &["thinking"]);
        for call in self.tool_calls(message).items() {
            reply.acts = true;
            reply.read_item_id(call.get("id"));
        }
        if !body.get("done").is_true() {
            return;
        }
        (reply.closed, reply.ending) = (true, Ending::Finished);
        reply.read_stop(body.get("done_reason"));
        let inputs = ["prompt_eval_count", "prompt_eval_cached_count"].map(|key| body.get(key));
        reply.set_counts(inputs, &[body.get("eval_count")], None);
    }

    fn error_body(&self, failure: &ErrorReply) -> Value {
        json!({"error": failure.message, "code": failure.code})
    }
}
