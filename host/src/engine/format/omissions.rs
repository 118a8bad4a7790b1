//! What a request gives that its format leaves out.

use super::body::latest_message;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::engine::request::{Format, Request, Tool};

pub(super) fn of(request: &Request, format: Format) -> Vec<Diagnostic> {
    let is_body = !matches!(format, Format::Text | Format::Json);
    let is_openai = is_body && format != Format::Anthropic;
    let fields = [
        ("messages", request.wire.messages.is_some() && !is_body),
        ("params", request.wire.params.is_some() && !is_body),
        ("placement", request.wire.placement.is_some() && !is_body),
        ("cache-key", request.wire.cache_key.is_some() && !is_openai),
    ];
    let unused = fields.into_iter().filter(|(_, is_unused)| *is_unused).map(|(field, _)| {
        let message = format!("`{field}` has no place in the `{format}` format");
        Diagnostic::info(Code::FIELD_NOT_SENT, message)
    });
    let mut found: Vec<Diagnostic> = unused.collect();
    if is_body {
        found.extend(unsent_message(request));
        found.extend(request.wire.tools.iter().filter_map(Tool::dropped_keys_warning));
    }
    found
}

fn unsent_message(request: &Request) -> Option<Diagnostic> {
    let given = request.turn.message.as_ref().filter(|_| request.wire.messages.is_some())?;
    let is_sent = latest_message(request).is_some_and(|latest| latest.trim() == given.trim());
    let message = "`turn.message` is not the last user message of `messages`, and the body has only `messages`";
    (!is_sent).then(|| Diagnostic::warning(Code::MESSAGE_NOT_SENT, message))
}
