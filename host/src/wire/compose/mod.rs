//! A whole request body for a provider, from a prompt and the caller's conversation.

mod system_messages;

use std::borrow::Cow;

use indexmap::IndexMap;

use super::api::{
    Api, CACHE_BREAKPOINT, CACHE_KEY, Caching, ToolDefinition, has_role, is_system, message,
};
use super::body::{Body, Placement, openai_breakpoint};
use super::document::{Document, Fragment, Json, Splices};
use super::hint::GivenHint;
use super::models::ModelFacts;
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::digest::sha256_hex;
use crate::base::text::{PARAGRAPH, printable};

const MAX_CACHE_KEY_CHARS: usize = 64;

/// All that a body is made from.
pub(crate) struct Parts<'a> {
    pub api: Api,
    pub model: &'a str,
    pub facts: &'a ModelFacts,
    pub stable: &'a str,
    pub dynamic: &'a str,
    pub hints: Vec<GivenHint<'a>>,
    pub tools: Vec<ToolDefinition<'a>>,
    /// JSON: a list in the API's own shape, or a string for one user message.
    pub messages: Option<&'a str>,
    /// JSON: more fields of the body.
    pub params: Option<&'a str>,
    pub placement: Placement,
    pub cache_key: Option<&'a str>,
    /// For an API that always gets a key. It must not depend on the prompt's text: a new key would
    /// lose even the part of the cache before an edit.
    pub default_cache_key: String,
}

type Fields<'a> = IndexMap<Cow<'a, str>, Fragment<'a>>;

/// The body, indented, with a final line end.
pub(crate) fn compose(mut parts: Parts<'_>, diagnostics: &mut Vec<Diagnostic>) -> Result<String> {
    let (api, facts, layout) = (parts.api, parts.facts, parts.api.layout());
    let params = parse("params", parts.params.unwrap_or("{}"))?;
    let params = check_params(params.root(), api)?;
    let given = parse("messages", parts.messages.unwrap_or("[]"))?;
    let mut messages = messages_of(given.root())?;
    let inherits_prompt = api.requests().inherits_prompt(params);
    let moved = if inherits_prompt {
        String::new()
    } else {
        system_messages::take_misplaced(&mut messages, api, facts, diagnostics)
    };
    let is_stored = api.requests().stored_history(params).is_some();
    if messages.iter().all(|message| is_system(*message)) && !is_stored {
        let message = "the conversation is empty, so the body needs a message before it is sent";
        diagnostics.push(Diagnostic::info(Code::CONVERSATION_EMPTY, message));
    }
    let dynamic = parts.dynamic.trim_start_matches(['\r', '\n']);
    let in_tail = parts.placement == Placement::Tail && !messages.is_empty();
    let is_prefilled = messages.last().is_some_and(|last| has_role(*last, "assistant"));
    if in_tail && is_prefilled && layout.takes_prefill {
        let message = "the conversation ends with the assistant's message, so the model will answer the tail rather than continue that message";
        diagnostics.push(Diagnostic::warning(Code::TAIL_UNSAFE, message));
    }
    if in_tail && api.requests().keeps_messages(params) {
        let message =
            "the provider stores this conversation, so each tail stays in view on later turns";
        diagnostics.push(Diagnostic::info(Code::TAIL_UNSAFE, message));
    }
    if inherits_prompt {
        let message = "a continued thread keeps the system text and the tools of its first turn";
        diagnostics.push(Diagnostic::info(Code::FIELD_NOT_SENT, message));
        parts.stable = "";
        parts.tools.clear();
    }

    let mut fields = Fields::from([("model".into(), parts.model.into())]);
    let tools = tools(api, std::mem::take(&mut parts.tools), params.get("tools"))?;
    if !tools.is_empty() {
        fields.insert("tools".into(), Fragment::Array(tools));
    }
    let mut conversation: Vec<Fragment<'_>> = messages
        .iter()
        .map(|it| if it.is_text() { message("user", *it) } else { (*it).into() })
        .collect();
    // The caller's system messages stay out of a tail, where they would have the user's role.
    let is_left_out = in_tail || inherits_prompt;
    let after_stable = paragraphs([if is_left_out { "" } else { dynamic }, &moved]);
    let slot = api.requests().system_slot(params, facts.takes_breakpoints(api));
    match (system_content(&parts, &after_stable, slot.in_parts), slot.role, layout.system) {
        (Some(content), Some(role), _) => conversation.insert(0, message(role, content)),
        (Some(content), None, Some(key)) => drop(fields.insert(key.into(), content)),
        _ => {}
    }
    fields.insert(layout.conversation.into(), Fragment::Array(conversation));
    add_params(&mut fields, &parts, params);

    let is_explicit = layout.caching == Caching::Explicit;
    let mut text = edited(api, &format!("{:#}\n", Fragment::Object(fields)), |body, splices| {
        body.sort_tools(splices);
        if is_explicit {
            body.cache_history(splices);
        }
    })?;
    if in_tail {
        text = edited(api, &text, |body, splices| {
            diagnostics.extend(body.place_tail(splices, dynamic, body.closing(false), facts));
        })?;
    }
    edited(api, &text, |body, splices| {
        if is_explicit && !parts.stable.trim().is_empty() {
            diagnostics.extend(body.cache_stable_half(splices));
        }
        diagnostics.extend(body.fit_effort_to_tools(splices, facts));
        diagnostics.extend(body.fill_hints(splices, &parts.hints, facts));
    })
}

/// Reading never sees a splice, so a step that builds on another reads the text again.
fn edited(
    api: Api,
    text: &str,
    edit: impl for<'d> FnOnce(&Body<'d>, &mut Splices<'d>),
) -> Result<String> {
    let document = Document::parse_wrapped(text)?;
    let mut splices = document.splices().indented();
    edit(&Body::new(api, document.root())?, &mut splices);
    Ok(splices.apply())
}

/// `None` if there is no system text at all.
fn system_content(
    parts: &Parts<'_>,
    after_stable: &str,
    in_parts: bool,
) -> Option<Fragment<'static>> {
    let (api, halves) = (parts.api, [parts.stable, after_stable]);
    let joined = Some(paragraphs(halves)).filter(|text| !text.is_empty())?;
    if !in_parts {
        return Some(joined.into());
    }
    let [mut stable, after] =
        halves.map(|half| (!half.trim().is_empty()).then(|| api.text_part(half)));
    if parts.facts.takes_breakpoints(api) {
        stable = stable.map(|part| part.with(CACHE_BREAKPOINT, openai_breakpoint()));
    }
    Some(Fragment::Array(stable.into_iter().chain(after).collect()))
}

fn paragraphs(texts: [&str; 2]) -> String {
    texts.into_iter().filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join(PARAGRAPH)
}

fn invalid(field: &str, problem: impl std::fmt::Display) -> Error {
    Error::new(Code::INVALID_REQUEST, format!("`{field}`: {problem}"))
}

/// The JSON of one of the request's fields.
pub(crate) fn parse<'a>(field: &str, json: &'a str) -> Result<Document<'a>> {
    Document::parse(json).map_err(|error| invalid(field, error))
}

fn check_params(params: Json<'_>, api: Api) -> Result<Json<'_>> {
    params.expect_object().map_err(|error| invalid("params", error))?;
    let ours = [("model", "model"), (api.layout().conversation, "messages")];
    let mut ours = ours.into_iter().chain(api.layout().system.map(|key| (key, "core")));
    match ours.find(|(key, _)| params.get(key).is_present()) {
        Some((key, home)) => Err(invalid("params", format_args!("the host writes `{key}` itself"))
            .with_hint(format!("give it as the request's `{home}`"))),
        None => Ok(params),
    }
}

fn add_params<'a>(fields: &mut Fields<'a>, parts: &Parts<'_>, params: Json<'a>) {
    for (key, value) in params.fields().filter(|(key, _)| !key.is("tools")) {
        fields.insert(key.text().unwrap_or_default(), value.into());
    }
    for (key, value) in parts.api.requests().required_fields(params) {
        fields.entry(key.into()).or_insert(value.into());
    }
    if let Some(key) = cache_key(parts, params.get(CACHE_KEY)) {
        fields.insert(CACHE_KEY.into(), key.into());
    }
}

/// The caller's key, within the limit.
fn cache_key(parts: &Parts<'_>, in_params: Json<'_>) -> Option<String> {
    let Caching::Automatic { always_keyed } = parts.api.layout().caching else {
        return None;
    };
    let given = match parts.cache_key {
        None if in_params.is_present() => Some(in_params.text()?),
        key => key.map(Cow::from),
    };
    match given {
        Some(key) if key.chars().count() <= MAX_CACHE_KEY_CHARS => Some(key.into()),
        Some(key) => Some(sha256_hex(&*key)),
        None => always_keyed.then(|| parts.default_cache_key.clone()),
    }
}

fn messages_of(given: Json<'_>) -> Result<Vec<Json<'_>>> {
    if given.is_text() {
        Ok(vec![given])
    } else if !given.is_array() {
        Err(invalid("messages", "expected a list"))
    } else if let Some(index) = given.items().position(|message| !message.is_object()) {
        Err(invalid(&format!("messages[{index}]"), "expected an object"))
    } else {
        Ok(given.items().collect())
    }
}

/// The request's tools in the API's shape, after those that `params` gives in that shape already.
fn tools<'a>(
    api: Api,
    own: Vec<ToolDefinition<'a>>,
    native: Json<'a>,
) -> Result<Vec<Fragment<'a>>> {
    if native.is_set() && !native.is_array() {
        return Err(invalid("params.tools", "expected a list"));
    }
    let names = native.items().filter_map(|tool| api.requests().tool_name(tool));
    let mut names: Vec<Cow<'_, str>> = names.chain(own.iter().map(|it| it.name.into())).collect();
    names.sort_unstable();
    if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
        let name = printable(&pair[0], 60);
        return Err(invalid("params.tools", format_args!("the name `{name}` is given twice")));
    }
    let shaped = own.into_iter().map(|tool| api.requests().shape_tool(tool));
    Ok(native.items().map(Fragment::from).chain(shaped).collect())
}
