//! A whole request body for a provider, from a request and its prompt.

use std::sync::LazyLock;

use serde_json::json;
use serde_json::value::RawValue;

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::digest::sha256_hex;
use crate::base::text::{counted, printable};
use crate::engine::answer::to_json;
use crate::engine::host::Host;
use crate::engine::merge::PARAGRAPH;
use crate::engine::prompt::Prompt;
use crate::engine::request::{Request, Tool};
use crate::wire::api::{
    Api, CACHE_BREAKPOINT, CACHE_KEY, has_role, is_system, message, text_of, tool_name,
};
use crate::wire::body::{is_stored, openai_breakpoint};
use crate::wire::json::{Node, Object, check_depth};
use crate::wire::models::ModelFacts;
use crate::wire::{Body, Placement};

/// Anthropic requires the field. Every current model takes this much, and its SDKs send it unstreamed.
const MAX_TOKENS: u64 = 8192;
const LONGEST_CACHE_KEY: usize = 64;

static NO_PARAMETERS: LazyLock<Node<'_>> =
    LazyLock::new(|| json!({"type": "object", "properties": {}}).into());

pub(super) fn compose(
    host: &Host,
    request: &Request,
    prompt: &Prompt,
    api: Api,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<String> {
    let facts = ModelFacts::of(host, &request.model);
    let mut params = params(request, api)?;
    let mut messages = conversation(request)?;
    let moved = take_system_messages(api, &mut messages, diagnostics);
    if messages.iter().all(is_system) && !is_stored(&params) {
        let message = "the conversation is empty, so the body needs a message before it is sent";
        diagnostics.push(Diagnostic::info(Code::CONVERSATION_EMPTY, message));
    }
    let dynamic = prompt.dynamic().trim_start_matches(['\r', '\n']);
    let in_tail = request.placement == Some(Placement::Tail) && !messages.is_empty();
    if in_tail && api != Api::Responses && messages.last().is_some_and(is_assistant) {
        let message = "the conversation ends with the assistant's message, so the model will answer the tail rather than continue that message";
        diagnostics.push(Diagnostic::warning(Code::TAIL_UNSAFE, message));
    }

    let mut fields = Object::from([("model".into(), Node::string(&request.model))]);
    let tools = tools(request, api, params.shift_remove("tools"))?;
    if !tools.is_empty() {
        fields.insert("tools".into(), Node::Array(tools));
    }
    // The caller's system messages stay out of a tail, where they would have the user's role.
    let after_stable = paragraphs([if in_tail { "" } else { dynamic }, &moved]);
    let halves = [prompt.stable(), &after_stable];
    let mut parts: Vec<Node<'_>> = halves
        .iter()
        .filter(|half| !half.trim().is_empty())
        .map(|half| api.text_part(Node::string(*half)))
        .collect();
    let has_stable = !prompt.stable().trim().is_empty();
    if has_stable && facts.takes_breakpoints(api) {
        parts[0].set(CACHE_BREAKPOINT, openai_breakpoint());
    }
    let joined = || Node::string(paragraphs(halves));
    match api {
        _ if parts.is_empty() => {}
        Api::Anthropic => drop(fields.insert("system".into(), Node::Array(parts))),
        // OpenAI keeps every message of a stored conversation, but not its `instructions`.
        Api::Responses if is_stored(&params) || asks_to_store(&params) => {
            drop(fields.insert("instructions".into(), joined()))
        }
        Api::Responses => messages.insert(0, message("developer", Node::Array(parts))),
        Api::Chat if facts.takes_breakpoints(api) => {
            messages.insert(0, message("system", Node::Array(parts)));
        }
        // Many compatible servers take only a string here.
        Api::Chat => messages.insert(0, message("system", joined())),
    }
    fields.insert(api.conversation_key().into(), Node::Array(messages));
    if api == Api::Anthropic {
        // Thinking counts towards `max_tokens`, which must be above its budget.
        let budget = params.get("thinking").and_then(|thinking| thinking.get(&["budget_tokens"]));
        let budget = budget.and_then(|budget| budget.value().as_u64()).unwrap_or(0);
        params
            .entry("max_tokens".into())
            .or_insert(json!(MAX_TOKENS.saturating_add(budget)).into());
    } else if let Some(key) = cache_key(request, api, &params) {
        params.insert(CACHE_KEY.into(), Node::string(key));
    }
    fields.extend(params);

    let mut body = Body::new(api, fields)?;
    body.sort_tools();
    if api == Api::Anthropic {
        body.cache_history();
    }
    if in_tail {
        body.place_tail(dynamic, 0, &facts, diagnostics);
    }
    if api == Api::Anthropic && has_stable {
        body.cache_stable_half(diagnostics);
    }
    body.fill_hints(prompt, &facts, diagnostics);
    Ok(to_json(body.fields()))
}

fn paragraphs(texts: [&str; 2]) -> String {
    texts.into_iter().filter(|text| !text.trim().is_empty()).collect::<Vec<_>>().join(PARAGRAPH)
}

/// The first turn of a stored conversation has no id to show it.
fn asks_to_store(params: &Object<'_>) -> bool {
    params.get("store").is_some_and(|store| store.value() == true)
}

fn is_assistant(message: &Node<'_>) -> bool {
    has_role(message, &["assistant"])
}

fn invalid(field: &str, problem: impl std::fmt::Display) -> Error {
    Error::new(Code::INVALID_REQUEST, format!("`{field}`: {problem}"))
}

fn shallow<'a>(field: &str, raw: &'a RawValue) -> Result<Node<'a>> {
    check_depth(raw.get()).map_err(|error| invalid(field, error))?;
    Ok(Node::Raw(raw))
}

fn params(request: &Request, api: Api) -> Result<Object<'_>> {
    let json = request.params.as_deref().map_or("{}", RawValue::get);
    let params = Body::split(json).map_err(|error| invalid("params", error))?;
    let ours = [("model", "model"), (api.conversation_key(), "messages")];
    let mut ours = ours.into_iter().chain(api.system_key().map(|key| (key, "core")));
    match ours.find(|(key, _)| params.contains_key(*key)) {
        Some((key, home)) => Err(invalid("params", format_args!("the host writes `{key}` itself"))
            .with_hint(format!("give it as the request's `{home}`"))),
        None => Ok(params),
    }
}

/// The request's messages, or else its latest user message alone.
fn conversation(request: &Request) -> Result<Vec<Node<'_>>> {
    let said = |text: String| message("user", Node::string(text));
    let Some(raw) = &request.messages else {
        return Ok(request.turn.message.iter().cloned().map(said).collect());
    };
    let mut given = shallow("messages", raw)?;
    if let Some(text) = given.text() {
        return Ok(vec![said(text)]);
    }
    let messages = given.array_mut().ok_or_else(|| invalid("messages", "expected a list"))?;
    match messages.iter().position(|message| !message.json().starts_with('{')) {
        Some(index) => Err(invalid(&format!("messages[{index}]"), "expected an object")),
        None => Ok(std::mem::take(messages)),
    }
}

/// `None` too if the conversation is invalid, which [`compose`] reports.
pub(super) fn latest_user_text(request: &Request) -> Option<String> {
    let messages = Node::Array(conversation(request).ok()?);
    Body::new(Api::Chat, Object::from([("messages".into(), messages)])).ok()?.latest_user_text()
}

/// Takes out the system messages that the format has no place for, and gives their text.
fn take_system_messages(
    api: Api,
    messages: &mut Vec<Node<'_>>,
    diagnostics: &mut Vec<Diagnostic>,
) -> String {
    let reach = match api {
        Api::Anthropic => messages.iter().take_while(|message| is_system(message)).count(),
        Api::Responses => 0,
        Api::Chat => messages.len(),
    };
    let taken = messages.extract_if(..reach, |message| is_system(message));
    let texts: Vec<String> = taken.filter_map(|message| text_of(&message)).collect();
    if !texts.is_empty() {
        let moved = counted(texts.len(), "system message");
        let message = format!("moved the conversation's {moved} to the end of the system text");
        diagnostics.push(Diagnostic::info(Code::SYSTEM_MESSAGE_MOVED, message));
    }
    texts.join(PARAGRAPH)
}

/// The request's tools in the API's shape, and those that `params` gives in that shape already.
fn tools<'a>(request: &'a Request, api: Api, native: Option<Node<'a>>) -> Result<Vec<Node<'a>>> {
    if native.as_ref().is_some_and(Node::is_text) {
        return Err(invalid("params.tools", "expected a list"));
    }
    let mut tools = native.map(|list| list.items().into_owned()).unwrap_or_default();
    for tool in &request.tools {
        tools.push(shaped(tool, api)?);
    }
    let mut names: Vec<String> = tools.iter().filter_map(|tool| tool_name(api, tool)).collect();
    names.sort_unstable();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => {
            let name = printable(&pair[0], 60);
            Err(invalid("params.tools", format_args!("the name `{name}` is given twice")))
        }
        None => Ok(tools),
    }
}

fn shaped(tool: &Tool, api: Api) -> Result<Node<'_>> {
    let kind = ("type", Node::string("function"));
    let mut shape = Node::object([]);
    if api == Api::Responses {
        shape.set(kind.0, kind.1.clone());
    }
    shape.set("name", Node::string(&tool.name));
    if let Some(description) = &tool.description {
        shape.set("description", Node::string(description));
    }
    let schema = tool.parameters.as_deref().map(|schema| shallow("tools", schema)).transpose()?;
    let schema_key = if api == Api::Anthropic { "input_schema" } else { "parameters" };
    shape.set(schema_key, schema.unwrap_or_else(|| NO_PARAMETERS.clone()));
    // Responses alone is strict unless it is told not to be.
    if let Some(strict) = tool.strict.or((api == Api::Responses).then_some(false)) {
        shape.set("strict", json!(strict).into());
    }
    Ok(if api == Api::Chat { Node::object([kind, ("function", shape)]) } else { shape })
}

/// The caller's key, within the limit. Responses always gets one, which does not depend on the
/// prompt's text: a new key would lose even the part of the cache before an edit.
fn cache_key(request: &Request, api: Api, params: &Object<'_>) -> Option<String> {
    let given = match (&request.cache_key, params.get(CACHE_KEY)) {
        (None, Some(own)) => Some(own.text()?),
        (key, _) => key.clone(),
    };
    match given {
        Some(key) if key.chars().count() <= LONGEST_CACHE_KEY => Some(key),
        Some(key) => Some(sha256_hex(key)),
        None => (api == Api::Responses).then(|| {
            let run = format!("{}\n{}", request.agent_name(), request.effective_mode());
            format!("prompt-host-{}", &sha256_hex(run)[..32])
        }),
    }
}
