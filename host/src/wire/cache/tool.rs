//! A tool as a model reads it: without breakpoints, or defaults that are written out.

use serde_json::Value;

use crate::wire::api::{BREAKPOINT_KEYS, is_namespace};
use crate::wire::document::Json;

/// The keys and values of `holder`, which is the tool or Chat's `function` in it. A namespace's
/// members are tools of their own.
pub(super) fn tool_fields<'d>(
    tool: Json<'d>,
    holder: Json<'d>,
) -> impl Iterator<Item = (Json<'d>, Json<'d>)> {
    let (is_group, is_anthropic) = (is_namespace(tool), tool.get("input_schema").is_set());
    // Responses alone is strict by default.
    let is_lax = is_anthropic || holder != tool;
    holder.fields().filter(move |(key, value)| {
        let is_false = value.raw() == "false";
        value.is_set()
            && match key.text().as_deref().unwrap_or_default() {
                "tools" => !is_group,
                "defer_loading" => !is_false,
                "strict" => !(is_lax && is_false),
                "type" => !(is_anthropic && value.is("custom")),
                key => !BREAKPOINT_KEYS.contains(&key),
            }
    })
}

pub(super) fn tool_value(tool: Json<'_>) -> Value {
    value_of(tool, tool)
}

fn value_of<'d>(tool: Json<'d>, holder: Json<'d>) -> Value {
    if !holder.is_object() {
        return holder.to_value();
    }
    let read = |(key, value): (Json<'d>, Json<'d>)| {
        let value = if key.is("function") { value_of(tool, value) } else { value.to_value() };
        (key.text().unwrap_or_default(), value)
    };
    tool_fields(tool, holder).map(read).collect()
}
