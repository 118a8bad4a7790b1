//! The cache breakpoints that a body of ours gets, and how many there may be.

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::counted;
use crate::wire::api::Breakpoint;
use crate::wire::document::{Json, Splices};

/// The most that Anthropic takes in one request.
const MAX_BREAKPOINTS: usize = 4;
const KIND: Breakpoint = Breakpoint::Anthropic;

impl<'d> Body<'d> {
    /// Has the history cached too, unless the caller has seen to that.
    pub fn cache_history(&self, splices: &mut Splices<'d>) {
        let root = self.fields.json;
        let is_seen_to =
            root.get(KIND.key()).is_present() || !marked_in(self.conversation).is_empty();
        if self.history().next().is_some() && !is_seen_to {
            KIND.set(splices, root, KIND.mark());
        }
    }

    /// Puts a breakpoint on the first system block, and makes room for it.
    pub fn cache_stable_half(&self, splices: &mut Splices<'d>) -> Option<Diagnostic> {
        let automatic = KIND.on(self.fields.json).map(|_| self.fields.json);
        let marked = [self.fields.tools(), self.conversation].map(marked_in).concat();
        let room = MAX_BREAKPOINTS - 1 - usize::from(automatic.is_some());
        let (dropped, kept) = marked.split_at(marked.len().saturating_sub(room));
        dropped.iter().for_each(|holder| KIND.remove(splices, *holder));

        let mark = Breakpoint::mark_before(kept.iter().copied().chain(automatic));
        KIND.set(splices, self.system_field?.parts().next()?.json, mark);
        (!dropped.is_empty()).then(|| {
            let dropped = counted(dropped.len(), "cache breakpoint");
            let message = format!("left out the earliest {dropped}, to stay within four");
            Diagnostic::warning(Code::BREAKPOINT_DROPPED, message)
        })
    }
}

/// Each tool, message or part in `list` that has a breakpoint, in prefix order.
fn marked_in(list: Json<'_>) -> Vec<Json<'_>> {
    list.items().flat_map(|item| KIND.holders_in(item)).collect()
}
