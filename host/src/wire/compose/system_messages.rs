//! A conversation's system messages: which stay where they are, and which join the system text.

use std::borrow::Cow;

use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::{PARAGRAPH, counted, printable};
use crate::wire::api::{Api, BREAKPOINT_KEYS, MisplacedSystem, is_system, text_of};
use crate::wire::document::Json;
use crate::wire::models::ModelFacts;

/// Keys that only describe a message.
const PLAIN_KEYS: [&str; 6] = ["role", "content", "type", "name", "id", "status"];

/// Takes out the system messages that the API or the model has no place for, and gives their text.
pub(super) fn take_misplaced(
    messages: &mut Vec<Json<'_>>,
    api: Api,
    facts: &ModelFacts,
    diagnostics: &mut Vec<Diagnostic>,
) -> String {
    let takes_late = facts.takes_late_system(api);
    let reach = match (api.layout().misplaced_system, takes_late) {
        (_, Some(false)) | (MisplacedSystem::All, None) => messages.len(),
        (MisplacedSystem::None, _) => 0,
        _ => messages.iter().take_while(|it| is_system(**it)).count(),
    };
    let mut texts = Vec::new();
    let mut index = 0;
    messages.retain(|message| {
        let place = format!("`messages[{index}]`");
        index += 1;
        if index > reach || !is_system(*message) {
            return true;
        }
        let text = text_of(*message).filter(|text| !text.trim().is_empty());
        let (more, has_text) = (more_than_text(*message), text.is_some());
        texts.extend(text);
        let Some(more) = more.map(|name| printable(&name, 60)) else {
            return false;
        };
        if has_text {
            let problem = format!("only the text of {place} is moved; its `{more}` is not sent");
            diagnostics.push(Diagnostic::warning(Code::SYSTEM_MESSAGE_UNFIT, problem));
        } else if takes_late == Some(false) {
            let problem =
                format!("{place} has only `{more}`, and this model refuses a system message there");
            diagnostics.push(Diagnostic::warning(Code::SYSTEM_MESSAGE_UNFIT, problem));
        }
        !has_text
    });
    if !texts.is_empty() {
        let moved = counted(texts.len(), "system message");
        let message = format!("moved the conversation's {moved} to the end of the system text");
        diagnostics.push(Diagnostic::info(Code::SYSTEM_MESSAGE_MOVED, message));
    }
    texts.join(PARAGRAPH)
}

/// The first key or kind of block in a message that system text cannot carry.
fn more_than_text(message: Json<'_>) -> Option<Cow<'_, str>> {
    let is_plain = |key: Json<'_>| key.is_any_of(&PLAIN_KEYS) || key.is_any_of(&BREAKPOINT_KEYS);
    let key = message.fields().find(|(key, value)| value.is_set() && !is_plain(*key));
    let block = || message.get("content").items().find(|block| !block.get("text").is_text());
    let kind = || block().map(|block| block.get("type").text().unwrap_or("content".into()));
    key.and_then(|(key, _)| key.text()).or_else(kind)
}
