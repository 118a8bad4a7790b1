//! A body's tools: their names, and one order for them.

use super::Body;
use crate::wire::api::CACHE_CONTROL;
use crate::wire::document::{Json, Splices};

/// More than any provider takes. Sorting a list of millions would cost many times its size.
const MAX_SORTED_TOOLS: usize = 10_000;

impl<'d> Body<'d> {
    pub fn tools(&self) -> impl Iterator<Item = Json<'d>> + Clone + use<'d> {
        self.root.get("tools").items()
    }

    /// Sorted, each once. A provider's own tools that have no name are left out.
    #[cfg(feature = "server")]
    pub fn tool_names(&self) -> Vec<std::borrow::Cow<'d, str>> {
        let mut names: Vec<_> =
            self.tools().filter_map(|tool| self.api.requests().tool_name(tool)).collect();
        names.sort_unstable();
        names.dedup();
        names
    }

    /// Whether the model may call a tool: there is one, and `tool_choice` does not forbid it.
    #[cfg(feature = "server")]
    pub fn offers_tools(&self) -> bool {
        let choice = self.root.get("tool_choice");
        self.tools().next().is_some() && !choice.get("type").or(choice).is("none")
    }

    /// Sorts by name. A breakpoint goes on covering the tools that it covered, so no tool crosses one.
    pub fn sort_tools(&self, splices: &mut Splices<'d>) {
        if self.tools().nth(MAX_SORTED_TOOLS).is_some() {
            return;
        }
        let mut tools: Vec<Json<'d>> = self.tools().collect();
        for run in tools.split_inclusive_mut(|tool| tool.get(CACHE_CONTROL).is_set()) {
            let marked = run[run.len() - 1];
            run.sort_by_cached_key(|tool| {
                self.api.requests().tool_name(*tool).ok_or_else(|| tool.to_value().to_string())
            });
            // A deferred tool is not in the prefix, and takes no breakpoint.
            let last = run.iter().rfind(|tool| !tool.get("defer_loading").is_true());
            if let Some(mark) = marked.get(CACHE_CONTROL).if_set()
                && let Some(&last) = last.filter(|last| **last != marked)
            {
                splices.remove_field(marked, CACHE_CONTROL);
                splices.set(last, CACHE_CONTROL, mark);
            }
        }
        splices.reorder(self.root.get("tools"), tools);
    }
}
