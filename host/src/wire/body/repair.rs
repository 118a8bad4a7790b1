//! Repairs: changes to the shape of a history, for a server or a template that would refuse it or
//! lose a part of it. They come after all other edits, so they mend what we added too.
//!
//! None loses text, and each decides only by what comes before, so the repaired history of one turn
//! is a prefix of the next, but for its last message, which may grow.

use std::borrow::Cow;
use std::collections::{BTreeMap, VecDeque};

use foldhash::{HashMap, HashMapExt};

use super::Body;
use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::wire::api::{Message, PartKind, Role};
use crate::wire::digest::{chain, text_digest};
use crate::wire::document::{Fragment, Json, Reread, Splices};
use crate::wire::models::ModelFacts;
use crate::wire::rule::{GivenRules, Repair};

/// The model's turn between a tool's result and the user's next message. Servers refuse an empty one.
const FILLER: &str = "Noted.";
const SHORT_ID_LENGTH: usize = 9;
const ID_REPAIRS: [Repair; 2] = [Repair::ShortCallIds, Repair::CountedCallIds];

type Step = for<'d> fn(&Body<'d>, &mut Splices<'d>);

impl Repair {
    /// Reading never sees a splice, so a step that builds on another is one of its own.
    fn steps(self) -> &'static [Step] {
        match self {
            Self::SingleSystem => &[join_leading_system, demote_late_system],
            Self::NoSystem => &[demote_late_system, demote_leading_system],
            Self::NoDeveloper => &[relabel_developer],
            Self::AlternateRoles => &[split_results_from_words, alternate_roles],
            Self::ShortCallIds => &[|body, splices| rewrite_ids(body, splices, short_id)],
            Self::CountedCallIds => &[|body, splices| rewrite_ids(body, splices, counted_id)],
            Self::PadReasoning => &[pad_reasoning],
        }
    }
}

impl Body<'_> {
    /// Makes the repairs that `given` asks for. `edited` is this body's new text, if it has one, and
    /// becomes the repaired text. Gives the repairs that changed something.
    pub fn repair(
        &self,
        edited: &mut Option<String>,
        given: &[GivenRules<'_>],
        facts: &ModelFacts,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<Vec<Repair>> {
        let wanted = self.wanted_repairs(given, facts);
        let each = wanted.keys().flat_map(|it| it.steps().iter().map(move |step| (*it, step)));
        let (mut steps, mut made) = (each.peekable(), Vec::new());
        let mut reread: Option<Reread> = None;
        while steps.peek().is_some() {
            if let Some(text) = edited.take() {
                reread = Some(match &reread {
                    Some(source) => source.document().reread(text)?,
                    None => self.fields.json.document().reread(text)?,
                });
            }
            let document = reread.as_ref().map(Reread::document);
            let later = document.as_ref().map(|it| Body::new(self.api, it.root())).transpose()?;
            let body = later.as_ref().unwrap_or(self);
            let mut splices = body.fields.json.splices();
            // A message that a repair adds has no calls, so ids need not wait for it to be written.
            while let Some((repair, step)) = steps.next_if(|(repair, _)| {
                splices.is_empty() || ID_REPAIRS.contains(repair) && splices.only_inserts()
            }) {
                let before = splices.len();
                step(body, &mut splices);
                made.extend((splices.len() > before).then_some(repair));
            }
            *edited = (!splices.is_empty()).then(|| splices.apply());
        }
        *edited = edited.take().or(reread.map(Reread::into_text));
        made.dedup();
        diagnostics.extend(made.iter().map(|repair| {
            let plugin = wanted[repair];
            let message = format!("{plugin}: the repair `{repair}` changes the history");
            Diagnostic::info(Code::HISTORY_REPAIRED, message).about(plugin)
        }));
        Ok(made)
    }

    /// Each with the first plugin that asks for it.
    fn wanted_repairs<'a>(
        &self,
        given: &[GivenRules<'a>],
        facts: &ModelFacts,
    ) -> BTreeMap<Repair, &'a str> {
        let mut wanted = BTreeMap::new();
        for GivenRules { plugin, rules, .. } in given {
            for repair in rules.iter().flat_map(|rule| &rule.repair) {
                let is_idle = match repair {
                    _ if self.fields.stores_history() => true,
                    Repair::SingleSystem => facts.takes_late_system(self.api) == Some(true),
                    _ => {
                        ID_REPAIRS.contains(repair)
                            && ID_REPAIRS.iter().any(|it| wanted.contains_key(it))
                    }
                };
                if !is_idle {
                    wanted.entry(*repair).or_insert(*plugin);
                }
            }
        }
        wanted
    }
}

fn holds_results(message: Message<'_>) -> bool {
    message.role() == Role::Tool
        || message.content().parts().any(|part| part.kind() == PartKind::ToolResult)
}

fn join_leading_system<'d>(body: &Body<'d>, splices: &mut Splices<'d>) {
    let (api, leading) = (body.api, Vec::from_iter(body.leading()));
    let Some(first) = leading.first() else { return };
    let content = api.joined_content(&Vec::from_iter(body.system_contents()), true);
    // Some templates show only the first part of a system message, so plain parts are joined too.
    let stays = body.blocks.len() <= 1 || matches!(content, Fragment::Array(_));
    let is_alone = leading.len() == 1 && body.system_field.is_none();
    if is_alone && stays && first.label().is_some_and(|role| role == Message::SYSTEM) {
        return;
    }
    let mut removed = &leading[..];
    match body.system_field {
        Some(field) if api.layout().takes_system_parts => splices.replace(field.json, content),
        // A field that takes only a string could lose a part, and the provider would not store it.
        _ => {
            body.remove_system_field(splices);
            splices.replace(first.json, api.joined_message(Message::SYSTEM, content, &leading));
            removed = &leading[1..];
        }
    }
    removed.iter().for_each(|message| splices.remove_item(body.conversation, message.json));
}

fn demote_late_system<'d>(body: &Body<'d>, splices: &mut Splices<'d>) {
    let is_system = |message: &Message<'_>| body.api.dialect().is_system_text(message.json);
    let is_empty = |it: &Message<'_>| {
        it.more_than_text().is_none()
            && it.content().stray().is_none()
            && it.text().is_none_or(|text| text.is_empty())
    };
    if !body.history().any(|message| is_system(&message)) {
        return;
    }
    // A user's message must not stand between a call and its result, so such a one waits.
    let (mut ordered, mut waiting, mut has_called) = (Vec::new(), Vec::new(), false);
    for message in body.history() {
        if is_system(&message) {
            waiting.push(message);
            continue;
        }
        let calls = !message.calls().is_empty();
        if !(holds_results(message) || has_called && calls) {
            ordered.append(&mut waiting);
        }
        ordered.push(message);
        has_called = calls;
    }
    ordered.append(&mut waiting);

    let mut rest = &ordered[..];
    while let Some(found) = rest.iter().position(is_system) {
        let is_user = |it: &Message<'_>| it.role() == Role::User && it.can_be_joined();
        let start = found - usize::from(rest[..found].last().is_some_and(is_user));
        let speaker = Some(rest[start]).filter(|_| start < found);
        let joins = |pair: &[Message<'_>]| {
            let is_same = is_user(&pair[1]) && speaker.is_none_or(|it| it.has_speaker_of(pair[1]));
            is_system(&pair[1]) || is_system(&pair[0]) && is_same
        };
        let end = found + 1 + rest[found..].windows(2).take_while(|pair| joins(pair)).count();
        let run = &rest[start..end];
        run.iter().for_each(|message| splices.remove_item(body.conversation, message.json));
        if run.iter().any(|it| !is_system(it) || !is_empty(it)) {
            let next = rest.get(end).map(|message| message.json);
            splices.insert(body.conversation, next, &joined(Message::USER, run));
        }
        rest = &rest[end..];
    }
}

fn demote_leading_system<'d>(body: &Body<'d>, splices: &mut Splices<'d>) {
    let (api, mut contents) = (body.api, Vec::from_iter(body.system_contents()));
    if contents.iter().all(|content| content.strings().all(|text| text.is(""))) {
        return;
    }
    let is_user = |it: &Message<'_>| it.role() == Role::User && !holds_results(*it);
    let first = body.all_messages().next().filter(is_user);
    contents.extend(first.map(Message::content));
    let content = api.joined_content(&contents, true);
    let message = api.joined_message(Message::USER, content, first.as_slice());
    body.remove_system_field(splices);
    body.leading().for_each(|own| body.remove_system_message(splices, own));
    match first {
        Some(plain) if plain.json.is_text() => {
            splices.replace(plain.json, Fragment::Array(vec![message]))
        }
        Some(first) => splices.replace(first.json, message),
        None => body.insert_messages(splices, body.history().next(), vec![message]),
    }
}

fn relabel_developer<'d>(body: &Body<'d>, splices: &mut Splices<'d>) {
    let all = body.leading().chain(body.history());
    all.filter(|it| it.is_developers()).for_each(|it| it.set_role(Message::SYSTEM, splices));
}

fn joined<'d>(role: &str, run: &[Message<'d>]) -> Fragment<'d> {
    let api = run[0].api;
    let contents = Vec::from_iter(run.iter().map(|message| message.content()));
    api.joined_message(role, api.joined_content(&contents, false), run)
}

/// For the APIs on which a tool's result is a part of a user's message.
fn split_results_from_words<'d>(body: &Body<'d>, splices: &mut Splices<'d>) {
    for message in body.history().filter(|message| message.role() == Role::User) {
        let content = message.content();
        let (results, words): (Vec<_>, Vec<_>) =
            content.parts().partition(|part| part.kind() == PartKind::ToolResult);
        if !results.is_empty() && !words.is_empty() {
            results.iter().for_each(|part| splices.remove_item(content.json, part.json));
            let results = Fragment::Array(results.iter().map(|part| part.json.into()).collect());
            splices.insert(body.conversation, Some(message.json), &message.sibling(results));
        }
    }
}

fn alternate_roles<'d>(body: &Body<'d>, splices: &mut Splices<'d>) {
    let history = Vec::from_iter(body.history().map(|it| (it, it.role(), holds_results(it))));
    let runs = history.chunk_by(|(a, role, has_results), (b, next_role, next_has_results)| {
        (role, has_results) == (next_role, next_has_results)
            && (*role == Role::Assistant || *role == Role::User && a.has_speaker_of(*b))
            && a.can_be_continued()
            && b.can_be_joined()
    });
    let (mut previous, filler) =
        (Role::Other, body.api.message(Role::Assistant, FILLER).to_string());
    for run in runs {
        let (first, role, has_results) = run[0];
        // Two users' messages that are not joined have different speakers.
        if role == Role::User && !has_results && matches!(previous, Role::Tool | Role::User) {
            splices.insert(body.conversation, Some(first.json), &Fragment::Raw(&filler));
        }
        previous = role;
        if run.len() > 1 {
            let run = Vec::from_iter(run.iter().map(|(message, ..)| *message));
            splices.replace(first.json, joined(&first.label().unwrap_or_default(), &run));
            run[1..]
                .iter()
                .for_each(|message| splices.remove_item(body.conversation, message.json));
        }
    }
}

/// A call whose id is to be rewritten.
struct ToolCall<'a> {
    id: &'a str,
    tool: &'a str,
    /// How many calls came before it, and how many of those had its id.
    number: usize,
    repeats: u64,
}

/// Some servers give every call the same id, so a result answers the latest round of calls that
/// has its id.
#[derive(Default)]
struct SameId<'d> {
    count: u64,
    round: usize,
    /// The tool and the new id of each call in that round. One that is answered leaves, but for the last.
    open: VecDeque<(Cow<'d, str>, String)>,
}

/// A result whose call is not in the history keeps its id.
fn rewrite_ids<'d>(body: &Body<'d>, splices: &mut Splices<'d>, new_id: fn(ToolCall<'_>) -> String) {
    /// So many calls of one id are searched for the tool that a result names.
    const MAX_SEARCHED: usize = 128;
    let mut by_id = HashMap::<_, SameId<'d>>::with_capacity(body.history().len() / 2);
    let (mut number, mut round) = (0, 0);
    let mut rewrite = |id: Json<'d>, new: &str| {
        if !id.is(new) {
            splices.edit_text(id, [(0..usize::MAX, new)]);
        }
    };
    for message in body.history() {
        round += usize::from(message.role() != Role::Assistant);
        for (id, name) in message.calls() {
            let (Some(old), tool) = (id.text(), name.text().unwrap_or_default()) else { continue };
            let same = by_id.entry(old.clone()).or_default();
            let new = new_id(ToolCall { id: &old, tool: &tool, number, repeats: same.count });
            rewrite(id, &new);
            if same.round != round {
                same.open.clear();
            }
            same.open.push_back((tool, new));
            (number, same.count, same.round) = (number + 1, same.count + 1, round);
        }
        for id in message.result_ids() {
            let Some(SameId { open, .. }) = id.text().and_then(|old| by_id.get_mut(&old)) else {
                continue;
            };
            if open.len() == 1 {
                rewrite(id, &open[0].1);
                continue;
            }
            let name = message.speaker();
            let named = open.iter().take(MAX_SEARCHED).position(|(tool, _)| name.is(tool));
            if let Some((_, new)) = open.remove(named.unwrap_or(0)) {
                rewrite(id, &new);
            }
        }
    }
}

/// Mistral refuses two calls with one id.
fn short_id(ToolCall { id: old, repeats, .. }: ToolCall<'_>) -> String {
    const DIGITS: &[u8] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    const BASE: u64 = DIGITS.len() as u64;
    let fits = old.len() == SHORT_ID_LENGTH && old.bytes().all(|it| it.is_ascii_alphanumeric());
    let digest = match repeats {
        0 if fits => return old.into(),
        0 => text_digest(old),
        _ => chain(text_digest(old), repeats),
    };
    let rests = std::iter::successors(Some(digest), |rest| Some(rest / BASE));
    let mut id = String::with_capacity(SHORT_ID_LENGTH);
    id.extend(rests.take(SHORT_ID_LENGTH).map(|rest| char::from(DIGITS[(rest % BASE) as usize])));
    id
}

fn counted_id(call: ToolCall<'_>) -> String {
    format!("functions.{}:{}", call.tool, call.number)
}

fn pad_reasoning<'d>(body: &Body<'d>, splices: &mut Splices<'d>) {
    for message in body.history().filter(|message| message.role() == Role::Assistant) {
        body.api.dialect().pad_reasoning(message.json, splices);
    }
}
