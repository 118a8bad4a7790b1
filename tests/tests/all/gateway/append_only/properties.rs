//! Random conversations of several users on one key, against the real binary.

use std::cell::RefCell;
use std::collections::BTreeSet;

use prompt_host_tests::{Script, seeded};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::reader::{Knowledge, take_updates};
use super::talk::{PLAIN_MODEL, SESSION, Sent, Talk, fresh_id, padded};
use crate::gateway::Rig;
use crate::gateway::apis::Api;

const NAMES: [&str; 4] = ["Annika", "Bogdan", "Carmen", "Dmitri"];
const COMMANDS: [&str; 3] = ["- ls", "- rm", "- git"];

/// What a user's system text is made from. With so few values, lines often change back.
#[derive(Clone, Debug, Default)]
struct Facts {
    hour: u8,
    notes: usize,
    is_forbidden: [bool; 3],
}

#[derive(Clone, Debug)]
enum Change {
    Hour(u8),
    AddNote,
    DropNote,
    Move(usize),
}

#[derive(Clone, Debug)]
enum Move {
    Say,
    CallTool,
    /// The request fails, and is sent again.
    Fail,
    Regenerate,
    /// The history goes back by this many turns, and on with other words.
    Edit(usize),
    Compact,
}

struct User<'r> {
    name: &'static str,
    talk: Talk<'r>,
    facts: Facts,
    /// The history's length at each request.
    lengths: Vec<usize>,
    last: Option<Sent>,
}

fn steps() -> impl Strategy<Value = Vec<(usize, Vec<Change>, Move)>> {
    let change = prop_oneof![
        4 => (0..3u8).prop_map(Change::Hour),
        2 => Just(Change::AddNote),
        1 => Just(Change::DropNote),
        1 => (0..3usize).prop_map(Change::Move),
    ];
    let next = prop_oneof![
        5 => Just(Move::Say),
        5 => Just(Move::CallTool),
        1 => Just(Move::Fail),
        1 => Just(Move::Regenerate),
        1 => (1..4usize).prop_map(Move::Edit),
        1 => Just(Move::Compact),
    ];
    prop::collection::vec((0..NAMES.len(), prop::collection::vec(change, 0..3), next), 30..50)
}

impl User<'_> {
    fn lines(&self) -> String {
        let Facts { hour, notes, is_forbidden } = self.facts;
        let list = |forbidden| {
            let own = COMMANDS.iter().zip(is_forbidden).filter(|(_, it)| *it == forbidden);
            own.map(|(command, _)| format!("{command}\n")).collect::<String>()
        };
        let (name, allowed, forbidden) = (self.name, list(false), list(true));
        let notes: String =
            (1..=notes).map(|it| format!("- {name} said {}\n", "o".repeat(it))).collect();
        format!(
            "Time: {hour}:00\nUser: {name}\n# Allowed\n{allowed}# Forbidden\n{forbidden}# Notes\n{notes}"
        )
    }

    fn change(&mut self, change: &Change) {
        let facts = &mut self.facts;
        match change {
            Change::Hour(hour) => facts.hour = *hour,
            Change::AddNote => facts.notes += 1,
            Change::DropNote => facts.notes = facts.notes.saturating_sub(1),
            Change::Move(command) => facts.is_forbidden[*command] ^= true,
        }
        let lines = self.lines();
        self.talk.system(&lines);
    }

    /// Gives what append-only did.
    fn play(&mut self, next: &Move) -> String {
        let opening = usize::from(self.talk.api == Api::Chat);
        let back_to = |turns| self.lengths.len().checked_sub(turns);
        let mut extends = true;
        match *next {
            Move::Regenerate | Move::Edit(_) => {
                let turns = if let Move::Edit(turns) = next { turns + 1 } else { 1 };
                if let Some(turn) = back_to(turns) {
                    self.talk.messages().truncate(self.lengths[turn]);
                    self.lengths.truncate(turn + usize::from(turns > 1));
                    if turns > 1 {
                        self.talk.say(&format!("Put it as {}.", fresh_id()));
                    }
                    extends = false;
                }
            }
            Move::Compact if self.lengths.len() > 2 => {
                let latest = self.lengths[self.lengths.len() - 1];
                let summary =
                    json!({"role": "user", "content": format!("Summary {}.", fresh_id())});
                self.talk.messages().splice(opening..latest, [summary]);
                (self.lengths, extends) = (Vec::new(), false);
            }
            Move::Fail => drop(self.talk.send_for(Script::json(529, &json!({})))),
            _ => {}
        }
        let mut own = self.talk.messages().clone();
        self.lengths.push(own.len());
        let sent = match next {
            Move::CallTool => self.talk.call(&fresh_id()),
            _ => {
                let sent = self.talk.send();
                self.talk.say("More.");
                sent
            }
        };
        self.check(&sent, &own.split_off(opening), extends);
        self.last.insert(sent).cache.clone()
    }

    fn check(&self, sent: &Sent, own: &[serde_json::Value], extends: bool) {
        let body = &sent.request.body;
        assert!(NAMES.iter().all(|name| body.contains(name) == (*name == self.name)), "{body}");
        let is_kept = ["extended", "updated"].contains(&&*sent.cache);
        if let Some(last) = self.last.as_ref().filter(|_| extends && is_kept) {
            assert!(sent.extends(last), "{body}\ndoes not extend\n{}", last.request.body);
        }

        let mut messages = sent.messages.clone();
        let updates = take_updates(&mut messages);
        assert_eq!(messages, own);
        assert!(is_kept || updates.is_empty());
        let (mut told, current) =
            (Knowledge::of(&sent.system), Knowledge::of(&padded(&self.lines())));
        updates.iter().for_each(|update| told.read(update));
        assert_eq!(told.lines, current.lines, "{body}");
        let may_wait = sent.last()["role"] == "tool";
        assert!(may_wait || told.values == current.values, "{body}");
    }
}

fn play(api: Api, model: &str) {
    let (rig, seen) = (Rig::start("--append-only"), RefCell::new(BTreeSet::new()));
    let played = TestRunner::new(seeded(12)).run(&(steps(), any::<bool>()), |(steps, stream)| {
        // All open with "hi". Two have sessions, and two are agents with only their call ids.
        let key = fresh_id();
        let mut users = NAMES.map(|name| {
            let session = format!("{name}-{key}");
            let proof = if name < "C" { (SESSION, &*session) } else { ("user-agent", "pi/1.0") };
            let mut talk = rig.talk(api, model, "").with_headers(&[proof, ("x-api-key", &key)]);
            talk.body["stream"] = stream.into();
            User { name, talk, facts: Facts::default(), lengths: Vec::new(), last: None }
        });
        users.iter_mut().for_each(|user| user.change(&Change::Hour(0)));
        for (user, changes, next) in steps {
            changes.iter().for_each(|change| users[user].change(change));
            seen.borrow_mut().insert(users[user].play(&next));
        }
        Ok(())
    });
    played.unwrap();
    let outcomes = ["extended", "new", "rebased", "unproven", "updated"];
    assert_eq!(Vec::from_iter(seen.into_inner()), outcomes);
}

#[test]
fn on_chat() {
    play(Api::Chat, PLAIN_MODEL);
}

#[test]
fn on_responses() {
    play(Api::Responses, PLAIN_MODEL);
}

#[test]
fn on_anthropic_in_the_users_role() {
    play(Api::Anthropic, PLAIN_MODEL);
}

#[test]
fn on_anthropic_in_the_system_role() {
    play(Api::Anthropic, "claude-opus-5");
}
