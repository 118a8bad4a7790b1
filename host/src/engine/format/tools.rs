//! A request's tools, in a form that providers take.

use std::borrow::Cow;

use serde_json::json;

use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::base::text::printable;
use crate::engine::request::Tool;
use crate::wire::api::ToolDefinition;
use crate::wire::compose;
use crate::wire::document::Fragment;

/// The longest that every provider takes.
const MAX_NAME_CHARS: usize = 64;

pub(super) fn definition<'a>(tool: &'a Tool, schema: &'a str) -> ToolDefinition<'a> {
    let (description, schema) = (tool.description.as_deref(), Fragment::Raw(schema));
    ToolDefinition { name: &tool.name, description, schema, strict: tool.strict }
}

/// The tool's schema, with the `type` that providers require. Warns of what they would still refuse.
pub(super) fn checked_schema<'a>(
    tool: &'a Tool,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<Cow<'a, str>> {
    let mut warn = |problem: &str| {
        let message = format!("tool `{}`: {problem}", printable(&tool.name, 80));
        diagnostics.push(Diagnostic::warning(Code::TOOL_REFUSED, message));
    };
    if !tool.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
        warn("providers accept only letters, digits, `_` and `-` in a name");
    } else if tool.name.len() > MAX_NAME_CHARS {
        warn(&format!("not every provider accepts a name of over {MAX_NAME_CHARS} characters"));
    }

    let given = tool.schema().unwrap_or("{}");
    let document = compose::parse("tools", given)?;
    let (schema, mut splices) = (document.root(), document.splices());
    if schema.fields().next().is_none() {
        let mut empty = json!({"type": "object", "properties": {}});
        if tool.strict == Some(true) {
            (empty["required"], empty["additionalProperties"]) = (json!([]), false.into());
        }
        return Ok(empty.to_string().into());
    } else if !schema.get("type").is_set() {
        splices.set(schema, "type", "object");
        return Ok(splices.apply().into());
    } else if !schema.get("type").is("object") {
        warn("providers accept only a schema of type `object`");
    }
    Ok(given.into())
}
