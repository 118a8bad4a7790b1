//! Cache breakpoints in a conversation: where one must go, and how many there may be.

use serde_json::json;

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::counted;
use crate::wire::api::{CACHE_BREAKPOINT, CACHE_CONTROL, has_breakpoint, is_thinking, message};
use crate::wire::document::{Fragment, Json, Splices};
use crate::wire::models::ModelFacts;

/// Of `cache_control` in one request.
const MAX_BREAKPOINTS: usize = 4;

pub(crate) fn openai_breakpoint() -> Fragment<'static> {
    json!({"mode": "explicit"}).into()
}

impl<'d> Body<'d> {
    /// Adds a message that no later request repeats. A breakpoint that the provider places would
    /// fall on it, and one after it would include it, so the message before it gets that one.
    pub(super) fn add_uncached(
        &self,
        splices: &mut Splices<'d>,
        added: Fragment<'_>,
        before: Option<Json<'d>>,
        facts: &ModelFacts,
    ) {
        let later = self.history().skip_while(|message| Some(*message) != before);
        let mut holders: Vec<Json<'d>> = later.flat_map(marked_within).collect();
        holders.extend(self.root.get(CACHE_CONTROL).is_set().then_some(self.root));
        let (key, mark) = match holders.first() {
            Some(holder) => (CACHE_CONTROL, holder.get(CACHE_CONTROL).into()),
            None if facts.takes_breakpoints(self.api) => (CACHE_BREAKPOINT, openai_breakpoint()),
            None => return self.insert_messages(splices, before, vec![added]),
        };
        let marked = |text: Json<'d>| {
            Fragment::Array(vec![self.api.text_part(text).with(key, mark.clone())])
        };
        let is_text = |content: Json<'_>| content.is_text() && !content.is("");
        let takes_one = |block: &Json<'_>| {
            block.get("type").is_text() && !is_thinking(*block) && !block.get("type").is("refusal")
        };

        let conversation = self.conversation();
        if is_text(conversation) {
            let list = vec![message("user", marked(conversation)), added];
            splices.replace(conversation, Fragment::Array(list));
        } else {
            self.insert_messages(splices, before, vec![added]);
            let earlier = self.history().take_while(|message| Some(*message) != before);
            let earlier = earlier.filter(|message| !self.is_moving(*message));
            let contents = earlier.filter_map(|it| self.api.requests().markable_content(it));
            let ends = contents.filter_map(|content| {
                content.items().filter(takes_one).last().or(is_text(content).then_some(content))
            });
            match ends.last() {
                None => return,
                Some(text) if text.is_text() => splices.replace(text, marked(text)),
                Some(block) if has_breakpoint(block) => {}
                Some(block) => splices.set(block, key, mark.clone()),
            }
        }
        holders.into_iter().for_each(|holder| splices.remove_field(holder, CACHE_CONTROL));
    }

    /// Has the history cached too, unless the caller has seen to that.
    pub fn cache_history(&self, splices: &mut Splices<'d>) {
        let is_seen_to =
            self.root.get(CACHE_CONTROL).is_present() || !marked_in(self.conversation()).is_empty();
        if self.history().next().is_some() && !is_seen_to {
            splices.set(self.root, CACHE_CONTROL, json!({"type": "ephemeral"}));
        }
    }

    /// Puts a `cache_control` on the first system block, and makes room for it.
    pub fn cache_stable_half(&self, splices: &mut Splices<'d>) -> Option<Diagnostic> {
        let automatic = self.root.get(CACHE_CONTROL).is_set().then_some(self.root);
        let marked = [self.root.get("tools"), self.conversation()].map(marked_in).concat();
        let room = MAX_BREAKPOINTS - 1 - usize::from(automatic.is_some());
        let (dropped, kept) = marked.split_at(marked.len().saturating_sub(room));
        dropped.iter().for_each(|holder| splices.remove_field(*holder, CACHE_CONTROL));

        // A longer lifetime must come before a shorter one.
        let mut later = kept.iter().chain(&automatic);
        let mark = if later.any(|holder| holder.at(&[CACHE_CONTROL, "ttl"]).is("1h")) {
            json!({"type": "ephemeral", "ttl": "1h"})
        } else {
            json!({"type": "ephemeral"})
        };
        splices.set(self.system_field?.items().next()?, CACHE_CONTROL, mark);

        (!dropped.is_empty()).then(|| {
            let dropped = counted(dropped.len(), "cache breakpoint");
            let message = format!("left out the earliest {dropped}, to stay within four");
            Diagnostic::warning(Code::BREAKPOINT_DROPPED, message)
        })
    }
}

/// Each tool, message or block in `list` that has a `cache_control`, in prefix order.
fn marked_in(list: Json<'_>) -> Vec<Json<'_>> {
    list.items().flat_map(marked_within).collect()
}

fn marked_within(item: Json<'_>) -> Vec<Json<'_>> {
    let mut marked = marked_in(item.get("content"));
    marked.extend(item.get(CACHE_CONTROL).is_set().then_some(item));
    marked
}
