//! A body's tools: their names, and one order for them.

use super::Body;
use crate::wire::api::{CACHE_CONTROL, is_namespace};
use crate::wire::document::{Json, Splices};

impl<'d> Body<'d> {
    /// Those that come before the history, with each namespace followed by its members. Tools that
    /// a later item adds are part of the history, so they change neither the overlay nor the prefix.
    pub fn tools(&self) -> impl Iterator<Item = Json<'d>> + Clone + use<'d> {
        let (api, root) = (self.api, self.root);
        let in_items = self.opening().filter_map(move |item| api.requests().tools_in(item));
        // `functions` is the older form of Chat Completions' tools.
        let lists = [root.get("tools"), root.get("functions")].into_iter().chain(in_items);
        lists.flat_map(Json::items).flat_map(|tool| {
            let members = is_namespace(tool).then(|| tool.get("tools").items());
            std::iter::once(tool).chain(members.into_iter().flatten())
        })
    }

    /// Those that are in the cached prefix.
    pub fn loaded_tools(&self) -> impl Iterator<Item = Json<'d>> {
        self.tools().filter(|tool| !is_deferred(*tool))
    }

    /// Sorted, each once. A provider's own tools that have no name are left out.
    pub fn tool_names(&self) -> Vec<std::borrow::Cow<'d, str>> {
        let callable = self.tools().filter(|tool| !is_namespace(*tool));
        let mut names: Vec<_> =
            callable.filter_map(|tool| self.api.requests().tool_name(tool)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Whether the model may call a tool: there is one, and `tool_choice` does not forbid it.
    pub fn offers_tools(&self) -> bool {
        let choice = self.root.get("tool_choice").or(self.root.get("function_call"));
        let added = self.history().filter_map(|item| self.api.requests().tools_in(item));
        self.tools().chain(added.flat_map(Json::items)).next().is_some()
            && !choice.get("type").or(choice).is("none")
    }

    /// Sorts by name. A breakpoint goes on covering the tools that it covered, so no tool crosses one.
    pub fn sort_tools(&self, splices: &mut Splices<'d>) {
        let list = self.root.get("tools");

        let mut tools: Vec<Json<'d>> = list.items().collect();
        for run in tools.split_inclusive_mut(|tool| tool.get(CACHE_CONTROL).is_set()) {
            let marked = run[run.len() - 1];
            run.sort_by_cached_key(|tool| {
                self.api.requests().tool_name(*tool).ok_or_else(|| tool.to_value().to_string())
            });
            let last = run.iter().rfind(|tool| !is_deferred(**tool));
            if let Some(mark) = marked.get(CACHE_CONTROL).if_set()
                && let Some(&last) = last.filter(|last| **last != marked)
            {
                splices.remove_field(marked, CACHE_CONTROL);
                splices.set(last, CACHE_CONTROL, mark);
            }
        }
        splices.reorder(list, tools);
    }
}

/// It enters the history when it is found, so it is not in the prefix and takes no breakpoint.
fn is_deferred(tool: Json<'_>) -> bool {
    tool.get("defer_loading").is_true()
}
