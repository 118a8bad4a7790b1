//! The first step: what a request's body and headers ask to be rendered.

use std::borrow::Cow;
use std::str::FromStr;

use axum::http::HeaderMap;

use super::trace::VARIANT_HEADER;
use crate::base::diagnostic::{Code, Error, Result};
use crate::engine::request::{Request, Tool, check_name};
use crate::wire::body::Body;
use crate::wire::document::Document;
use crate::wire::system_text::SystemText;

/// A body that takes about a millisecond to read.
pub(super) const LARGE_BODY_BYTES: usize = 2 << 20;

/// A body that we can overlay.
pub(crate) struct Incoming<'d> {
    pub document: &'d Document<'d>,
    pub body: Body<'d>,
    pub model: Cow<'d, str>,
    pub system: SystemText,
    tools: Vec<Cow<'d, str>>,
}

impl<'d> Incoming<'d> {
    /// The error says why the body cannot be overlaid.
    pub fn new(document: &'d Document<'d>, body: Body<'d>, model: Cow<'d, str>) -> Result<Self> {
        if model.trim().is_empty() {
            return Err(Error::new(Code::INVALID_BODY, "it names no `model`"));
        }
        let (system, tools) = (body.system_text()?, body.tool_names());
        // A render would refuse these, and the upstream might not.
        check_name("model", model.trim())?;
        tools.iter().try_for_each(|name| check_name("tools", name))?;
        Ok(Self { document, body, model, system, tools })
    }

    /// Its model, its tools' names, and its system text as `core`.
    pub fn request(&self) -> Request {
        let tools = self.tools.iter().map(|name| Tool::new(&**name));
        Request::new(&*self.model).tools(tools).system_text(self.system.clone())
    }
}

pub(super) fn asked_variant(headers: &HeaderMap) -> Option<Cow<'_, str>> {
    let value = headers.get(VARIANT_HEADER).filter(|value| !value.is_empty())?;
    Some(String::from_utf8_lossy(value.as_bytes()))
}

/// Adds what the other `X-Prompt-Host-` headers say.
pub(super) fn with_facts(mut request: Request, headers: &HeaderMap) -> Result<Request> {
    fn read<T: FromStr<Err: std::fmt::Display>>(
        headers: &HeaderMap,
        name: &str,
    ) -> Result<Option<T>> {
        let text = headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let parsed = text.filter(|text| !text.is_empty()).map(|text| text.parse::<T>()).transpose();
        parsed.map_err(|error| {
            Error::new(Code::INVALID_REQUEST, format!("the header {name}: {error}"))
        })
    }
    let text = |name| read::<String>(headers, name);
    request = text("x-prompt-host-agent")?.into_iter().fold(request, Request::agent);
    request = read(headers, "x-prompt-host-mode")?.into_iter().fold(request, Request::mode);
    request = text("x-prompt-host-channel")?.into_iter().fold(request, Request::channel);
    request = read(headers, "x-prompt-host-phase")?.into_iter().fold(request, Request::phase);
    Ok(text("x-prompt-host-date")?.into_iter().fold(request, Request::date))
}
