//! What the model said in a history, and the ids that the provider gave with it.

use std::borrow::Cow;

use crate::wire::api::has_role;
use crate::wire::document::Json;

/// An assistant's message, or an item of Responses that only a model writes.
pub(crate) fn is_from_model(item: Json<'_>) -> bool {
    let is_output = |kind: Cow<'_, str>| {
        kind == "reasoning" || kind == "item_reference" || kind.ends_with("_call")
    };
    has_role(item, "assistant") || item.get("type").text().is_some_and(is_output)
}

/// The id of the last tool call in an item that [is from the model](is_from_model).
pub(crate) fn last_call_id(item: Json<'_>) -> Option<Cow<'_, str>> {
    let blocks = item.get("content").items().filter(|block| block.get("type").is("tool_use"));
    let calls = item.get("tool_calls").items().chain(blocks);
    item.get("call_id").text().or_else(|| calls.last()?.get("id").text())
}

/// The ids of an item that [is from the model](is_from_model), and of its tool calls.
pub(crate) fn upstream_ids(item: Json<'_>) -> impl Iterator<Item = Cow<'_, str>> {
    let calls = item.get("tool_calls").items().chain(item.get("content").items());
    let ids = [item].into_iter().chain(calls).map(|it| it.get("call_id").or(it.get("id")));
    ids.filter_map(Json::text)
}
