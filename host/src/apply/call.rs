//! A request as it came: its body, its client, and what it asks to have rendered.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::clock::clocks;
use super::history::{Keys, Scope, has_answer};
use super::key::Key;
use super::options::{ApplyOptions, VARIANT_HEADER};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::text::printable;
use crate::engine::config::clients::ClientProfile;
use crate::engine::host::Host;
use crate::engine::request::{Request, Tool, check_name};
use crate::wire::api::Purpose;
use crate::wire::body::{Body, Placement};
use crate::wire::digest::text_digest;
use crate::wire::document::Document;
use crate::wire::system_text::SystemText;

/// The headers in which any client may name its session.
const SESSION_HEADERS: [&str; 4] =
    ["x-session-id", "x-session-affinity", "x-affinity", "x-litellm-session-id"];

/// A request that can take an overlay. It borrows the host that read it, so that its profile and its
/// render come from one generation.
pub(crate) struct Call<'a> {
    host: &'a Host,
    options: &'a ApplyOptions,
    pub body: Body<'a>,
    pub client: &'a ClientProfile,
    pub purpose: Purpose,
    pub placement: Placement,
    /// What to render. Its `core` is the body's system text.
    pub request: Request,
    /// Why the request has no date, although the operator gave a time zone.
    pub(super) zone_problem: Option<Diagnostic>,
}

impl<'a> Call<'a> {
    /// An error has the code `invalid-body` if the body cannot take an overlay. Any other is about
    /// the options.
    pub fn read(
        host: &'a Host,
        document: &'a Document<'a>,
        options: &'a ApplyOptions,
    ) -> Result<Self> {
        let mut body = Body::new(options.api, document.root())?;
        body.path_model.clone_from(&options.model);
        let model = body.model();
        if model.trim().is_empty() {
            return Err(Error::new(Code::INVALID_BODY, "it names no `model`")
                .with_hint("where only the path names the model, give it too, as with `--model`"));
        }
        let (system, tools) = (body.system_text()?, body.tool_names());
        // A render would refuse these names, and the upstream might not.
        check_name("model", model.trim())
            .and_then(|()| tools.iter().try_for_each(|name| check_name("tools", name)))
            .map_err(|error| Error::new(Code::INVALID_BODY, error.to_string()))?;

        let user_agent = options.header_value("user-agent").unwrap_or_default();
        let client = match &options.client {
            Some(name) => host.client_named(name)?,
            // A user could have written a preface, so it says nothing of the client.
            None if body.blocks().is_empty() => host.client_for(user_agent, ""),
            None => host.client_for(user_agent, system.as_str()),
        };
        body.moving_message.clone_from(&client.moving_message);

        let defaults = host.gateway_config();
        let provider = options.provider.as_ref().or(defaults.provider.as_ref());
        let request = Request::new(&*model)
            .provider(provider.cloned().unwrap_or_default())
            .client(&client.name)
            .tools(tools.into_iter().map(Tool::new))
            .system_text(system);
        let mut call = Self {
            host,
            options,
            body,
            client,
            purpose: options.purpose,
            placement: options.placement.or(defaults.placement).unwrap_or_default(),
            request,
            zone_problem: None,
        };
        call.request.stable.is_side_call = call.is_aside() && !has_answer(&call.body);
        call.read_facts()?;
        Ok(call)
    }

    /// Takes what a body cannot say from the headers, and the date from the clock.
    fn read_facts(&mut self) -> Result<()> {
        let Self { host, options, request, .. } = self;
        let text = |name| options.header_value(name).map(String::from);
        request.variant = text(VARIANT_HEADER);
        request.stable.agent = text("x-prompt-host-agent");
        request.stable.mode = options.parsed_header("x-prompt-host-mode")?;
        request.turn.channel = text("x-prompt-host-channel");
        request.turn.phase = options.parsed_header("x-prompt-host-phase")?;
        request.turn.api = Some(options.api);
        request.turn.thinking = self.body.fields.thinking_mode().map(|on| Some(on).into());
        request.turn.date = text("x-prompt-host-date");
        if request.turn.date.is_none() {
            match today(host.time_zone(request.stable.agent.as_deref()), options.has_local_date) {
                Ok(date) => request.turn.date = date,
                Err(problem) => self.zone_problem = Some(problem),
            }
        }
        if host.in_each_variant().any(|host| host.may_read_message()) {
            request.turn.message = self.body.latest_user_text().map(String::from);
        }
        Ok(())
    }

    pub fn model(&self) -> &str {
        &self.request.stable.model
    }

    /// The models beside its own that may answer it: the one that its path names, and its fallbacks.
    pub(super) fn other_models(&self) -> impl Iterator<Item = Cow<'a, str>> {
        let named = self.options.model.as_deref().map(Cow::from).into_iter();
        named.chain(self.body.fields.fallback_models()).filter(|model| !model.trim().is_empty())
    }

    /// Why it must go as it came, if it must.
    pub fn why_closed(&self) -> Option<&'static str> {
        self.body.why_closed(self.purpose)
    }

    pub fn system_text(&self) -> &SystemText {
        self.request.core.as_ref().expect("a call is read with its system text")
    }

    /// Whether a coding agent makes this request beside its work, as for a title or a summary.
    pub fn is_aside(&self) -> bool {
        self.client.is_coding_agent
            && self.purpose == Purpose::Turn
            && self.body.tools().next().is_none()
            && self.body.fields.stored_history().is_none()
    }

    /// What the request's conversation may be found by. `None` for a history that is too long to follow.
    pub fn keys(&self, scope: Scope) -> Option<Keys> {
        let names = self.client.session_headers.iter().map(String::as_str);
        let mut names =
            ["x-prompt-host-conversation"].into_iter().chain(names).chain(SESSION_HEADERS);
        let session = names.find_map(|name| self.options.header_value(name));
        let stable = self.host.stable_text(self.client, self.system_text());
        Keys::of(scope, session, &self.body, &stable)
    }

    /// The key of the requests in `scope` whose system text differs from this one's at most in a
    /// clock. `None` if it has no clock.
    pub fn clockless_key(&self, scope: Key) -> Option<Key> {
        let system = self.system_text();
        let text = system.as_str()[self.host.fixed_length(self.client, system)..].trim();
        let [first, last] = Some(clocks(text)).filter(|it| *it != [None; 2])?;
        let rest = first.and_then(|clock| text.strip_prefix(clock)).unwrap_or(text);
        let rest = last.and_then(|clock| rest.strip_suffix(clock)).unwrap_or(rest);
        Some(scope.with_digest("clockless", text_digest(rest)))
    }
}

/// The date in `zone`, or with none, if `is_local`, in this machine's.
pub(crate) fn today(zone: Option<&str>, is_local: bool) -> Result<Option<String>, Diagnostic> {
    let named = zone.map(|zone| {
        TimeZone::get(zone.trim()).map_err(|_| {
            let message =
                format!("`{}` is not a time zone, so plugins get no date", printable(zone, 80));
            Diagnostic::warning(Code::UNKNOWN_TIME_ZONE, message)
        })
    });
    let zone = named.transpose()?.or_else(|| is_local.then(TimeZone::system));
    Ok(zone.map(|zone| zone.to_datetime(Timestamp::now()).date().to_string()))
}
