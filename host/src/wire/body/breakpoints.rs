//! Cache breakpoints in a conversation: where one must go, and how many there may be.

use serde_json::json;

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::counted;
use crate::wire::api::{Api, CACHE_BREAKPOINT, CACHE_CONTROL, has_breakpoint, has_role};
use crate::wire::json::Node;
use crate::wire::models::ModelFacts;

const MOST_ANTHROPIC_BREAKPOINTS: usize = 4;

pub(crate) fn openai_breakpoint() -> Node<'static> {
    json!({"mode": "explicit"}).into()
}

impl<'a> Body<'a> {
    /// A breakpoint that the provider places would fall on the tail, which no later request
    /// repeats. So the message before the tail gets one.
    pub(crate) fn end_cache_before(&mut self, tail: usize, facts: &ModelFacts) {
        let api = self.api;
        let (key, mark) = match self.get(&[CACHE_CONTROL]) {
            Some(automatic) => (CACHE_CONTROL, automatic),
            None if facts.takes_breakpoints(api) => (CACHE_BREAKPOINT, openai_breakpoint()),
            None => return,
        };
        let mut earlier = self.messages_mut()[..tail].iter_mut().rev();
        if earlier.any(|message| mark_end(api, message, key, &mark).is_some()) {
            self.fields.shift_remove(CACHE_CONTROL);
        }
    }

    /// For Anthropic: has the history cached too, unless the caller has seen to that.
    pub(crate) fn cache_history(&mut self) {
        let mut marks = Vec::new();
        self.fields.get_mut("messages").into_iter().for_each(|list| visit(list, 0, &mut marks));
        if !self.history().is_empty() && marks.is_empty() {
            let automatic = || json!({"type": "ephemeral"}).into();
            self.fields.entry(CACHE_CONTROL.into()).or_insert_with(automatic);
        }
    }

    /// For Anthropic: puts a breakpoint on the first system block, and makes room for it.
    pub(crate) fn cache_stable_half(&mut self, diagnostics: &mut Vec<Diagnostic>) {
        let automatic = self.get(&[CACHE_CONTROL]);
        let room = MOST_ANTHROPIC_BREAKPOINTS - 1 - usize::from(automatic.is_some());
        let excess = self.marks(0).len().saturating_sub(room);
        let marks = self.marks(excess);
        if excess > 0 {
            let dropped = counted(excess, "cache breakpoint");
            let message = format!("left out the earliest {dropped}, to stay within four");
            diagnostics.push(Diagnostic::warning(Code::BREAKPOINT_DROPPED, message));
        }
        // A longer lifetime must come before a shorter one.
        let later = marks[excess..].iter().chain(&automatic);
        let mark = if later.filter_map(|mark| mark.text_at(&["ttl"])).any(|ttl| ttl == "1h") {
            json!({"type": "ephemeral", "ttl": "1h"})
        } else {
            json!({"type": "ephemeral"})
        };
        let system = self.fields.get_mut("system").and_then(Node::array_mut);
        if let Some(stable) = system.and_then(|blocks| blocks.first_mut()) {
            stable.set(CACHE_CONTROL, mark.into());
        }
    }

    /// Each `cache_control` on a tool or in the conversation, in prefix order. The first `dropped`
    /// are taken out of the body.
    fn marks(&mut self, dropped: usize) -> Vec<Node<'a>> {
        let mut marks = Vec::new();
        for key in ["tools", "messages"] {
            self.fields.get_mut(key).into_iter().for_each(|list| visit(list, dropped, &mut marks));
        }
        marks
    }
}

fn visit<'a>(list: &mut Node<'a>, dropped: usize, marks: &mut Vec<Node<'a>>) {
    let items = list.array_mut().into_iter().flatten();
    for item in items.filter(|item| item.mentions(CACHE_CONTROL)) {
        item.field_mut("content").into_iter().for_each(|inner| visit(inner, dropped, marks));
        if let Some(mark) = item.get(&[CACHE_CONTROL]) {
            if marks.len() < dropped {
                item.take(CACHE_CONTROL);
            }
            marks.push(mark);
        }
    }
}

/// `None` if the message has no block that can take a breakpoint.
fn mark_end<'a>(api: Api, message: &mut Node<'a>, key: &str, mark: &Node<'a>) -> Option<()> {
    let field = match message.text_at(&["type"]).as_deref() {
        Some("function_call_output") => "output",
        None | Some("message") if api != Api::Responses || !has_role(message, &["assistant"]) => {
            "content"
        }
        _ => return None,
    };
    let content = message.field_mut(field)?;
    if content.is_text() && content.json() != "\"\"" {
        *content = Node::Array(vec![api.text_part(content.clone())]);
    }
    let takes_one = |block: &&mut Node<'_>| {
        block
            .text_at(&["type"])
            .is_some_and(|kind| !kind.ends_with("thinking") && kind != "refusal")
    };
    let last = content.array_mut()?.iter_mut().rev().find(takes_one)?;
    if !has_breakpoint(last) {
        last.set(key, mark.clone());
    }
    Some(())
}
