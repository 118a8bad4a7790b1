//! A whole request body for a provider, from a prompt and the caller's conversation.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde_json::json;
use serde_json::value::RawValue;

use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::digest::sha256_hex;
use crate::base::text::{PARAGRAPH, counted, printable};
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::engine::request::{self, Request};
use crate::wire::api::{
    Api, Breakpoint, Caching, Fields, Message, MisplacedSystem, Role, Tool, ToolDefinition,
    object_schema,
};
use crate::wire::body::{Body, Edits, Insertion, Placement, Timeline};
use crate::wire::document::{Document, Fragment, Json, Splices};
use crate::wire::models::ModelFacts;

const MAX_CACHE_KEY_CHARS: usize = 64;
/// The longest that every provider takes.
const MAX_TOOL_NAME_CHARS: usize = 64;

/// The body, indented, with a final line end. It starts as a client would write it, and then goes
/// through the writer that a client's body does.
pub(super) fn compose(
    host: &Host,
    request: &Request,
    prompt: &Prompt,
    api: Api,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<String> {
    let (wire, model, layout) = (&request.wire, &*request.stable.model, api.layout());
    let facts = &host.model_facts(model, prompt, Some(api));
    let schemas = wire.tools.iter().map(|tool| checked_schema(tool, diagnostics));
    let schemas: Vec<String> = schemas.collect::<Result<_>>()?;
    let params = parse("params", wire.params.as_deref().map_or("{}", RawValue::get))?;
    let params = check_params(Fields { api, json: params.root() })?;
    let latest = request.turn.message.as_ref().map(|text| json!(text).to_string());
    let given = wire.messages.as_deref().map(RawValue::get).or(latest.as_deref());
    let given = parse("messages", given.unwrap_or("[]"))?;
    let mut messages = messages_of(api, given.root())?;

    let inherits_prompt = params.inherits_prompt();
    let (stable, own_tools, moved) = match inherits_prompt {
        true => ("", &[][..], String::new()),
        false => {
            (prompt.stable(), &*wire.tools, take_misplaced(&mut messages, api, facts, diagnostics))
        }
    };
    let timeline = Timeline::of_messages(&messages);
    let has_place = timeline.place(timeline.end, facts).is_some();
    let in_tail = wire.placement == Some(Placement::Tail) && has_place;
    diagnostics.extend(remarks(&messages, params, in_tail));

    let mut fields = IndexMap::from([(Fields::MODEL.into(), model.into())]);
    let tools = tools(own_tools, &schemas, params)?;
    if !tools.is_empty() {
        fields.insert(Fields::TOOLS.into(), Fragment::Array(tools));
    }
    let entries = messages.iter().map(|it| match it.json.is_text() {
        true => api.message(Role::User, it.json),
        false => it.json.into(),
    });
    let mut conversation: Vec<Fragment<'_>> = entries.collect();
    // The caller's system messages stay out of a tail, where they might have the user's role.
    let dynamic = prompt.dynamic().trim_start_matches(['\r', '\n']);
    let after_stable = paragraphs([if in_tail || inherits_prompt { "" } else { dynamic }, &moved]);
    let slot = api.dialect().system_slot(params.json, facts.takes_breakpoints(api));
    match (system_content(api, facts, [stable, &after_stable], slot.in_parts), layout.system) {
        (Some(content), _) if slot.in_message => {
            conversation.insert(0, api.message(Role::System, content));
        }
        (Some(content), Some(key)) => drop(fields.insert(key.into(), content)),
        _ => {}
    }
    fields.insert(layout.conversation.into(), Fragment::Array(conversation));
    add_params(&mut fields, params, cache_key(host, request, params));

    let is_explicit = layout.caching == Caching::Explicit;
    let text = edited(api, &format!("{:#}\n", Fragment::Object(fields)), |body, splices| {
        if is_explicit {
            body.cache_history(splices);
        }
        diagnostics.extend(body.fit_effort_to_tools(splices, facts));
    })?;

    let document = Document::parse_wrapped(&text)?;
    let body = Body::new(api, document.root())?;
    let timeline = Timeline::of(&body);
    let place = timeline.place(timeline.end, facts).filter(|_| in_tail);
    let tail = place.and_then(|place| Insertion::tail(dynamic, place));
    diagnostics.extend(tail.as_ref().and_then(|_| body.tail_warning()));
    let (insertions, hints) = (Vec::from_iter(tail), prompt.given_hints());
    let (tools, rules) = (host.edit_tools(prompt, &body, diagnostics)?, &prompt.given_rules(api));
    let edits = Edits { insertions, sorts_tools: true, tools, hints, rules, ..Edits::default() };
    let mut splices = document.splices().indented();
    body.write(&mut splices, &edits, facts, diagnostics);
    let mut text = Some(splices.apply());
    body.repair(&mut text, rules, facts, diagnostics)?;
    let text = text.unwrap_or_default();
    if !is_explicit || stable.trim().is_empty() {
        return Ok(text);
    }
    edited(api, &text, |body, splices| diagnostics.extend(body.cache_stable_half(splices)))
}

impl Host {
    /// What the plugins of `prompt` add to each tool of `request` and give as its schema, by name.
    #[cfg(feature = "cli")]
    pub(crate) fn tool_edits_for(
        &self,
        request: &Request,
        prompt: &Prompt,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<std::collections::BTreeMap<String, String>> {
        let (api, own, no_params) =
            (Api::OpenAiResponses, &request.wire.tools, parse("params", "{}")?);
        let schemas = own.iter().map(|tool| checked_schema(tool, &mut Vec::new()));
        let schemas: Vec<String> = schemas.collect::<Result<_>>()?;
        let tools = Fragment::Array(tools(own, &schemas, Fields { api, json: no_params.root() })?);
        let text = Fragment::object([(Fields::TOOLS, tools)]).to_string();
        let document = Document::parse_wrapped(&text)?;
        let changes = self.edit_tools(prompt, &Body::new(api, document.root())?, diagnostics)?;
        let each = changes.into_iter().map(|it| {
            (it.tool.name().into(), paragraphs([&it.addition, it.schema.as_deref().unwrap_or("")]))
        });
        Ok(each.collect())
    }
}

/// What the caller should know about this conversation before it sends the body.
fn remarks(messages: &[Message<'_>], params: Fields<'_>, in_tail: bool) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    if messages.iter().all(|it| it.role() == Role::System) && params.stored_history().is_none() {
        let message = "the conversation is empty, so the body needs a message before it is sent";
        found.push(Diagnostic::info(Code::CONVERSATION_EMPTY, message));
    }
    if in_tail && params.keeps_messages() {
        let message =
            "the provider stores this conversation, so each tail stays in view on later turns";
        found.push(Diagnostic::info(Code::TAIL_UNSAFE, message));
    }
    if params.inherits_prompt() {
        let message = "a continued thread keeps the system text and the tools of its first turn";
        found.push(Diagnostic::info(Code::FIELD_NOT_SENT, message));
    }
    found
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
    api: Api,
    facts: &ModelFacts,
    halves: [&str; 2],
    in_parts: bool,
) -> Option<Fragment<'static>> {
    let joined = Some(paragraphs(halves)).filter(|text| !text.is_empty())?;
    if !in_parts {
        return Some(joined.into());
    }
    let [mut stable, after] =
        halves.map(|half| (!half.trim().is_empty()).then(|| api.text_part(half)));
    if facts.takes_breakpoints(api) {
        stable = stable.map(|part| part.with(Breakpoint::OpenAi.key(), Breakpoint::OpenAi.mark()));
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
fn parse<'a>(field: &str, json: &'a str) -> Result<Document<'a>> {
    Document::parse(json).map_err(|error| invalid(field, error))
}

fn check_params(params: Fields<'_>) -> Result<Fields<'_>> {
    params.json.expect_object().map_err(|error| invalid("params", error))?;
    let layout = params.api.layout();
    let ours = [(Fields::MODEL, "`model`"), (layout.conversation, "`messages`")];
    let mut ours = ours.into_iter().chain(layout.system.map(|key| (key, "`core`")));
    match ours.find(|(key, _)| params.json.get(key).is_present()) {
        Some((key, home)) => Err(invalid("params", format_args!("the host writes `{key}` itself"))
            .with_hint(format!("give it as the request's {home}"))),
        None => Ok(params),
    }
}

fn add_params<'a>(
    fields: &mut IndexMap<Cow<'a, str>, Fragment<'a>>,
    params: Fields<'a>,
    cache_key: Option<String>,
) {
    for (key, value) in params.json.fields().filter(|(key, _)| !key.is(Fields::TOOLS)) {
        fields.insert(key.text().unwrap_or_default(), value.into());
    }
    for (key, value) in params.api.dialect().required_fields(params.json) {
        fields.entry(key.into()).or_insert(value.into());
    }
    if let Some(key) = cache_key {
        fields.insert(Fields::CACHE_KEY.into(), key.into());
    }
}

/// The caller's key within the limit, or ours for an API that always gets one.
fn cache_key(host: &Host, request: &Request, params: Fields<'_>) -> Option<String> {
    let Caching::Automatic { always_keyed } = params.api.layout().caching else {
        return None;
    };
    let given = match request.wire.cache_key.as_deref() {
        None if params.cache_key().is_present() => Some(params.cache_key().text()?),
        key => key.map(Cow::from),
    };
    // Our key must not depend on the prompt's text: a new key would lose even the part of the cache
    // before an edit.
    let ours = || {
        let agent = host.agent_name(request.stable.agent.as_deref());
        let run = format!("{agent}\n{}", request.stable.effective_mode());
        format!("prompt-host-{}", &sha256_hex(run)[..32])
    };
    match given {
        Some(key) if key.chars().count() <= MAX_CACHE_KEY_CHARS => Some(key.into()),
        Some(key) => Some(sha256_hex(&*key)),
        None => always_keyed.then(ours),
    }
}

fn messages_of(api: Api, given: Json<'_>) -> Result<Vec<Message<'_>>> {
    if given.is_text() {
        Ok(vec![Message { api, json: given }])
    } else if !given.is_array() {
        Err(invalid("messages", "expected a list"))
    } else if let Some(index) = given.items().position(|message| !message.is_object()) {
        Err(invalid(&format!("messages[{index}]"), "expected an object"))
    } else {
        Ok(given.items().map(|json| Message { api, json }).collect())
    }
}

/// Takes out the system messages that the API or the model has no place for, and gives their text.
fn take_misplaced(
    messages: &mut Vec<Message<'_>>,
    api: Api,
    facts: &ModelFacts,
    diagnostics: &mut Vec<Diagnostic>,
) -> String {
    let takes_late = facts.takes_late_system(api);
    let reach = match (api.layout().misplaced_system, takes_late) {
        (_, Some(false)) | (MisplacedSystem::All, None) => messages.len(),
        (MisplacedSystem::None, _) => 0,
        _ => messages.iter().take_while(|it| it.role() == Role::System).count(),
    };
    let mut texts = Vec::new();
    let mut index = 0;
    messages.retain(|message| {
        let place = format!("`messages[{index}]`");
        index += 1;
        if index > reach || message.role() != Role::System {
            return true;
        }
        let text = message.text().filter(|text| !text.trim().is_empty());
        let (more, has_text) = (message.more_than_text(), text.is_some());
        texts.extend(text);
        let Some(more) = more.map(|name| printable(&name, 60)) else {
            return false;
        };
        if has_text {
            let problem = format!("only the text of {place} is moved; its `{more}` is not sent");
            diagnostics.push(Diagnostic::warning(Code::SYSTEM_MESSAGE_UNFIT, problem));
        } else if takes_late == Some(false) {
            let problem =
                format!("{place} has only `{more}`, and this model refuses a system message there");
            diagnostics.push(Diagnostic::warning(Code::SYSTEM_MESSAGE_UNFIT, problem));
        }
        !has_text
    });
    if !texts.is_empty() {
        let moved = counted(texts.len(), "system message");
        let message = format!("moved the conversation's {moved} to the end of the system text");
        diagnostics.push(Diagnostic::info(Code::SYSTEM_MESSAGE_MOVED, message));
    }
    texts.join(PARAGRAPH)
}

/// The request's tools in the API's shape, after those that `params` gives in that shape already.
fn tools<'a>(
    own: &'a [request::Tool],
    schemas: &'a [String],
    params: Fields<'a>,
) -> Result<Vec<Fragment<'a>>> {
    let (api, native) = (params.api, params.tools());
    if native.is_set() && !native.is_array() {
        return Err(invalid("params.tools", "expected a list"));
    }
    let names = native.items().filter_map(|json| Tool { api, json }.name());
    let mut names: Vec<Cow<'_, str>> = names.chain(own.iter().map(|it| it.name().into())).collect();
    names.sort_unstable();
    if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
        let name = printable(&pair[0], 60);
        return Err(invalid("params.tools", format_args!("the name `{name}` is given twice")));
    }
    let shaped = own.iter().zip(schemas).map(|(tool, schema)| {
        api.dialect().new_tool(ToolDefinition {
            name: tool.name(),
            description: tool.description(),
            schema: Fragment::Raw(schema),
            strict: tool.strict,
        })
    });
    Ok(native.items().map(Fragment::from).chain(shaped).collect())
}

/// The tool's schema in a form that providers take. Warns of what they would still refuse.
fn checked_schema(tool: &request::Tool, diagnostics: &mut Vec<Diagnostic>) -> Result<String> {
    let mut warn = |problem: &str| {
        let message = format!("tool `{}`: {problem}", printable(&tool.name, 80));
        diagnostics.push(Diagnostic::warning(Code::TOOL_REFUSED, message));
    };
    if !tool.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
        warn("providers accept only letters, digits, `_` and `-` in a name");
    } else if tool.name.len() > MAX_TOOL_NAME_CHARS {
        warn(&format!(
            "not every provider accepts a name of over {MAX_TOOL_NAME_CHARS} characters"
        ));
    }
    let given = tool.schema().unwrap_or("{}");
    let schema = object_schema(parse("tools", given)?.root(), tool.strict == Some(true));
    Ok(schema.unwrap_or_else(|| {
        warn("providers accept only a schema of type `object`");
        given.into()
    }))
}
