//! Google's Gemini API, on the Developer API's paths and on Vertex AI's.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use bytes::Bytes;
use serde_json::{Value, json};

use super::field_name::{is_output_limit, is_same_key};
use super::fields::THINKING_BUDGET;
use super::reply::{Ending, ErrorReply, Replies, Reply};
use super::{
    Api, Dialect, Endpoint, FieldPath, Layout, PartKind, Purpose, Reach, RequestPath, Role,
    Setting, Target, ThinkingField,
};
use crate::wire::document::{Fragment, Json};
use crate::wire::hint::{EFFORT, Effort, Hint, PRESENCE_PENALTY, TEMPERATURE, TOP_K, TOP_P};
use crate::wire::stream::{Event, Framing};

const ROUTES: &[&str] =
    &["v1/projects/", "v1alpha/", "v1beta/", "v1beta1/", "upload/v1beta/", "download/v1beta/"];

const SYSTEM: &str = "systemInstruction";
const SETTINGS: &str = "generationConfig";
const THINKING_LEVEL: FieldPath = &[SETTINGS, "thinkingConfig", "thinkingLevel"];
const LEVELS: RangeInclusive<Effort> = Effort::Minimal..=Effort::High;
/// The Developer API's `countTokens` takes a whole request under this key.
const WRAPPER: &str = "generateContentRequest";

/// Google does not say which settings reach the prompt. A stored cache is the prompt's start.
const PREFIX_SETTINGS: &[Setting] = &[Setting::new(&["cachedContent"], Reach::Everything)];

pub(super) struct Gemini;

impl Dialect for Gemini {
    fn layout(&self) -> &'static Layout {
        &Layout {
            routes: ROUTES,
            conversation: "contents",
            content: "parts",
            // Google's own examples write `"parts": {"text": "Hi."}`.
            takes_lone_items: true,
            takes_breakpoints: false,
            has_late_system: false,
            system: Some(SYSTEM),
            takes_system_parts: true,
            system_role: "user",
            hints: &[
                (EFFORT, THINKING_LEVEL),
                (TEMPERATURE, &[SETTINGS, "temperature"]),
                (TOP_P, &[SETTINGS, "topP"]),
                (TOP_K, &[SETTINGS, "topK"]),
                (PRESENCE_PENALTY, &[SETTINGS, "presencePenalty"]),
            ],
            prefix_settings: PREFIX_SETTINGS,
            may_end_unclosed: true,
            ..Layout::USUAL
        }
    }

    fn endpoint(&self, path: RequestPath<'_>) -> Option<Endpoint> {
        let (collection, model, method) = path.model_method()?;
        let is_vertex = collection.starts_with("publishers/") || path.whole.contains("projects/");
        let purpose = match method {
            "generateContent" | "streamGenerateContent" => Purpose::Turn,
            "countTokens" if is_vertex => Purpose::TokenCount,
            "countTokens" => Purpose::MessageCount,
            _ => return None,
        };
        let is_sse = ["alt", "$alt"].iter().any(|it| path.parameter(it).as_deref() == Some("sse"));
        Some(Endpoint {
            model: Some(model),
            is_streamed: method == "streamGenerateContent",
            framing: if is_sse { Framing::Events } else { Framing::Array },
            ..Endpoint::new(Api::Gemini, purpose)
        })
    }

    fn own_sign(&self, body: Json<'_>) -> Option<&'static str> {
        self.request_in(body).get("contents").is_present().then_some("`contents`")
    }

    fn why_ambiguous(&self, body: Json<'_>) -> Option<&'static str> {
        let is_doubled = [SYSTEM, "system_instruction"].iter().all(|key| body.get(key).is_set());
        is_doubled.then_some("it has both `systemInstruction` and `system_instruction`")
    }

    /// A turn's own `contents` must get the overlay, whatever stands beside them.
    fn request_in<'d>(&self, root: Json<'d>) -> Json<'d> {
        let has_own = Api::Gemini.items(root.get("contents")).next().is_some();
        if has_own { root } else { get(root, WRAPPER).or(root) }
    }

    /// Protobuf reads `topP` and `top_p` alike, and refuses a request that has both.
    fn spelling<'k>(&self, holder: Json<'k>, key: &'k str) -> Cow<'k, str> {
        field(holder, key).and_then(|(own, _)| own.text()).unwrap_or(key.into())
    }

    /// The path says both, whatever the body does.
    fn target<'d>(&self, _: Json<'d>) -> Target<'d> {
        Target { model: "".into(), is_streamed: false }
    }

    fn role(&self, message: Json<'_>) -> Role {
        let role = message.get("role").text().unwrap_or_default();
        let is = |word: &str| role.eq_ignore_ascii_case(word);
        if is("user") || is("") {
            Role::User
        } else if is("model") {
            Role::Assistant
        } else if is("function") || is("tool") {
            Role::Tool
        } else {
            Role::Other
        }
    }

    fn system_content<'d>(&self, field: Json<'d>) -> Json<'d> {
        let is_message =
            field.is_object() && field.fields().all(|(key, _)| key.is_any_of(&["role", "parts"]));
        if is_message { field.get("parts") } else { field.get("parts").or(field) }
    }

    /// A part has no type. The key of its data says what it is.
    fn part_kind(&self, part: Json<'_>) -> PartKind {
        if part.get("thought").is_true() {
            PartKind::Thinking
        } else if part.get("text").is_text() {
            PartKind::Text
        } else if get(part, "functionCall").is_set() {
            PartKind::ToolCall
        } else if get(part, "functionResponse").is_set() {
            PartKind::ToolResult
        } else {
            PartKind::Other
        }
    }

    /// A thought is under `text` too, but it is not what the model said.
    fn part_text<'d>(&self, part: Json<'d>) -> Option<Json<'d>> {
        (!part.get("thought").is_true()).then(|| part.get("text"))
    }

    fn provider_id<'d>(&self, part: Json<'d>) -> Json<'d> {
        get(part, "functionCall").get("id")
    }

    fn calls<'d>(&self, message: Json<'d>) -> Vec<(Json<'d>, Json<'d>)> {
        data_of(message, "functionCall").map(|call| (call.get("id"), call.get("name"))).collect()
    }

    fn result_ids<'d>(&self, message: Json<'d>) -> Vec<Json<'d>> {
        data_of(message, "functionResponse").map(|result| result.get("id")).collect()
    }

    fn new_message<'a>(&self, role: &str, content: Fragment<'a>) -> Fragment<'a> {
        let role = match role {
            "assistant" => "model",
            "" => "user",
            own => own,
        };
        Fragment::object([("role", role.into()), ("parts", self.as_parts(content))])
    }

    fn new_system<'a>(&self, text: Fragment<'a>) -> Fragment<'a> {
        Fragment::object([("parts", self.as_parts(text))])
    }

    fn new_text_part<'a>(&self, text: Fragment<'a>) -> Fragment<'a> {
        Fragment::object([("text", text)])
    }

    fn tool_members<'d>(&self, tool: Json<'d>) -> Option<Json<'d>> {
        get(tool, "functionDeclarations").if_set()
    }

    fn forbids_tools(&self, body: Json<'_>) -> bool {
        let mode = get(get(body, "toolConfig"), "functionCallingConfig").get("mode");
        mode.is_any_of(&["NONE", "none"])
    }

    fn why_closed(&self, body: Json<'_>) -> Option<&'static str> {
        let cache = get(body, "cachedContent");
        (cache.is_set() && !cache.is(""))
            .then_some("it has `cachedContent`, beside which Gemini refuses system text and tools")
    }

    /// The API refuses a field that it does not know, so any other name has no meaning here.
    fn field_path(&self, name: &str) -> Option<Vec<String>> {
        let own = match name.split_once('.') {
            Some((first, rest)) if is_same_key(first, SETTINGS) => rest,
            Some(("thinkingConfig", _)) => name,
            _ if is_output_limit(name) => "maxOutputTokens",
            _ if name == "thinking_budget" => "thinkingConfig.thinkingBudget",
            _ if ["frequency_penalty", "seed"].contains(&name) => name,
            _ => return None,
        };
        Some([SETTINGS].into_iter().chain(own.split('.')).map(camel_case).collect())
    }

    /// The API refuses a level together with a budget.
    fn rival_field(&self, path: &[String]) -> Option<FieldPath> {
        let pairs = [(THINKING_LEVEL, THINKING_BUDGET), (THINKING_BUDGET, THINKING_LEVEL)];
        pairs.into_iter().find(|(own, _)| is_at(path, own)).map(|(_, rival)| rival)
    }

    fn field_value(&self, path: &[String], value: Value) -> Option<Value> {
        let Some(word) = value.as_str().filter(|_| is_at(path, THINKING_LEVEL)) else {
            return Some(value);
        };
        let is_level = Effort::from_word(word).is_ok_and(|it| LEVELS.contains(&it));
        is_level.then(|| word.to_uppercase().into())
    }

    fn takes_on_any_model(&self, hint: Hint) -> bool {
        matches!(hint, Hint::Temperature(_) | Hint::TopP(_) | Hint::TopK(_))
    }

    fn thinking_field(&self, own: ThinkingField, _: bool) -> Option<ThinkingField> {
        (own == ThinkingField::Budget).then_some(own)
    }

    fn refuses_effort(&self, effort: Effort, _: Json<'_>) -> bool {
        !LEVELS.contains(&effort)
    }
}

impl Gemini {
    fn as_parts<'a>(&self, content: Fragment<'a>) -> Fragment<'a> {
        match content {
            Fragment::Array(_) => content,
            text => Fragment::Array(vec![self.new_text_part(text)]),
        }
    }
}

impl Replies for Gemini {
    fn read_body(&self, body: Json<'_>, reply: &mut Reply) {
        reply.read_own_id(get(body, "responseId"));
        for candidate in Api::Gemini.items(body.get("candidates")) {
            let index = candidate.get("index").as_u64().unwrap_or(0);
            for part in candidate.at(&["content", "parts"]).items().filter(|_| index == 0) {
                match self.part_kind(part) {
                    PartKind::Text => reply.add_text(part.get("text")),
                    PartKind::Thinking => {}
                    _ => reply.acts = true,
                }
                reply.read_item_id(self.provider_id(part));
                // A thought is only a summary. Each signature is whole, and the last one ends the text.
                if let Some(signature) = get(part, "thoughtSignature").if_set() {
                    reply.add_reasoning(signature);
                }
            }
            let reason = get(candidate, "finishReason");
            let has_ended =
                reason.is_set() && !reason.is_any_of(&["", "FINISH_REASON_UNSPECIFIED"]);
            reply.read_choice(index, has_ended);
            if has_ended && reply.ending != Ending::Stopped {
                // With `$alt=json;enum-encoding=int`, a reason is a number.
                let is_normal = reason.is("STOP") || reason.as_u64() == Some(1);
                reply.ending = if is_normal { Ending::Finished } else { Ending::Stopped };
            }
        }
        if get(get(body, "promptFeedback"), "blockReason").is_set() {
            reply.ending = Ending::Stopped;
        }
        let count = |key| get(get(body, "usageMetadata"), key);
        let inputs = ["promptTokenCount", "cachedContentTokenCount"].map(count);
        // Protobuf leaves out a count of zero.
        reply.set_counts(
            inputs,
            &["candidatesTokenCount", "thoughtsTokenCount"].map(count),
            Some(0),
        );
    }

    fn history_of<'a>(
        &self,
        api: Api,
        text: &'a str,
        signatures: &'a [Value],
    ) -> Vec<Fragment<'a>> {
        let mut part = api.text_part(text);
        if let Some(signature) = signatures.last() {
            part = part.with("thoughtSignature", signature.clone());
        }
        vec![api.message(Role::Assistant, Fragment::Array(vec![part]))]
    }

    /// Google's clients fail on a comment.
    fn filler(&self, _: Framing) -> Bytes {
        Bytes::from_static(b"\n")
    }

    /// Google's Python client knows an error only by its first key.
    fn error_body(&self, ErrorReply { status, code, message }: &ErrorReply) -> Value {
        let name = match status {
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            408 | 504 => "DEADLINE_EXCEEDED",
            429 => "RESOURCE_EXHAUSTED",
            502 | 503 => "UNAVAILABLE",
            ..500 => "INVALID_ARGUMENT",
            _ => "INTERNAL",
        };
        let kind = "type.googleapis.com/google.rpc.ErrorInfo";
        let details = [json!({"@type": kind, "reason": code, "domain": "prompt-host"})];
        json!({"error": {"code": status, "message": message, "status": name, "details": details}})
    }

    /// Google's JavaScript client fails only on a bare error, and other clients read only events.
    fn error_event(&self, failure: &ErrorReply, _: u64) -> Event {
        Event(format!("data: {0}\n\n{0}\n", self.error_body(failure)).into())
    }
}

/// The key of `holder` that is `key` in either spelling, and its value. One that is set wins.
fn field<'d>(holder: Json<'d>, key: &str) -> Option<(Json<'d>, Json<'d>)> {
    let is_it = |own: Json<'_>| own.text().is_some_and(|own| is_same_key(&own, key));
    let spelt = holder.fields().filter(|(own, _)| is_it(*own));
    spelt.max_by_key(|(_, value)| value.is_set())
}

fn get<'d>(holder: Json<'d>, key: &str) -> Json<'d> {
    field(holder, key).map_or_else(|| holder.get(key), |(_, value)| value)
}

/// What each part of a message holds under `key`.
fn data_of<'d>(message: Json<'d>, key: &str) -> impl Iterator<Item = Json<'d>> {
    Api::Gemini.items(message.get("parts")).filter_map(move |part| get(part, key).if_set())
}

fn is_at(path: &[String], known: FieldPath) -> bool {
    path.len() == known.len() && path.iter().zip(known).all(|(own, key)| is_same_key(own, key))
}

fn camel_case(key: &str) -> String {
    let mut words = key.split('_');
    let mut spelt = String::from(words.next().unwrap_or_default());
    for mut letters in words.map(str::chars) {
        spelt.extend(
            letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters),
        );
    }
    spelt
}
