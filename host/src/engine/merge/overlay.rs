//! Rules 2 to 5: from each plugin's contribution to the one overlay that lands.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Source;
use crate::base::diagnostic::{Code, Diagnostic};
use crate::base::text::printable;
use crate::engine::plugin::{Contribution, Part};

/// One plugin's part in a prompt.
pub(crate) struct Share {
    pub plugin: String,
    pub priority: i32,
    pub contribution: Contribution,
}

/// Rule 2. The other functions here take shares in this order.
pub(crate) fn put_in_order<T>(items: &mut [T], share: impl Fn(&T) -> &Share) {
    items.sort_by(|a, b| {
        let (a, b) = (share(a), share(b));
        (Reverse(a.priority), &a.plugin).cmp(&(Reverse(b.priority), &b.plugin))
    });
}

/// Rule 5, and the operator's `deny`: takes out each part given, and reports it with its reason.
pub(crate) fn withhold<'a>(
    plugin: &str,
    contribution: &mut Contribution,
    parts: impl IntoIterator<Item = (Part, &'a str)>,
) -> Vec<Diagnostic> {
    let removed = parts.into_iter().filter(|(part, _)| contribution.remove(*part));
    let reports = removed.map(|(part, reason)| {
        Diagnostic::info(Code::TEXT_WITHHELD, format!("{plugin}: `{part}` is left out: {reason}"))
            .about(plugin)
    });
    reports.collect()
}

/// Text, and the plugin that gave it.
#[derive(Clone, Copy)]
pub(crate) struct Credited<'a> {
    pub plugin: &'a str,
    pub text: &'a str,
}

impl Credited<'_> {
    pub fn source(&self) -> Source {
        ["plugin:", self.plugin].concat().into()
    }
}

/// What lands in the stable half.
#[derive(Default)]
pub(crate) struct Overlay<'a> {
    pub prefixes: Vec<Credited<'a>>,
    sections: BTreeMap<Part, Credited<'a>>,
    pub conflicts: Vec<Diagnostic>,
}

impl<'a> Overlay<'a> {
    pub fn of(shares: impl Iterator<Item = &'a Share>) -> Self {
        let mut overlay = Self::default();
        for share in shares {
            for (part, text) in share.contribution.texts() {
                let claim = Credited { plugin: &share.plugin, text };
                match part {
                    Part::StablePrefix => push_once(&mut overlay.prefixes, claim),
                    Part::DynamicSuffix | Part::RequestHints => {}
                    section => overlay.claim(section, claim),
                }
            }
        }
        overlay
    }

    fn claim(&mut self, section: Part, claim: Credited<'a>) {
        let winner = self.sections.entry(section).or_insert(claim).plugin;
        let loser = claim.plugin;
        if winner != loser {
            let message = format!("{winner} and {loser} both override `{section}`; {winner} wins");
            let hint = format!(
                "to settle it, add `deny = [\"{section}\"]` under `[plugins.{loser}]`, or pass `--disable {loser}`"
            );
            let conflict = Diagnostic::warning(Code::SECTION_CONFLICT, message);
            self.conflicts.push(conflict.with_hint(hint).about(loser));
        }
    }

    pub fn section(&self, part: Part) -> Option<Credited<'a>> {
        self.sections.get(&part).copied()
    }

    pub fn text_bytes(&self) -> usize {
        let texts = self.prefixes.iter().chain(self.sections.values());
        texts.map(|credited| credited.text.len() + 32).sum()
    }
}

/// The dynamic suffixes, each once: a plugin's own, then the one for this turn.
pub(crate) fn suffixes<'a>(
    shares: impl Iterator<Item = (&'a Share, Option<&'a Contribution>)>,
) -> Vec<Credited<'a>> {
    let mut suffixes = Vec::new();
    for (share, turn) in shares {
        for contribution in [&share.contribution].into_iter().chain(turn) {
            if let Some(text) = contribution.text(Part::DynamicSuffix) {
                push_once(&mut suffixes, Credited { plugin: &share.plugin, text });
            }
        }
    }
    suffixes
}

fn push_once<'a>(list: &mut Vec<Credited<'a>>, new: Credited<'a>) {
    if list.iter().all(|known| known.text != new.text) {
        list.push(new);
    }
}

/// The request hints that won.
#[derive(Clone, Debug, Default)]
pub(crate) struct Hints {
    pub values: BTreeMap<String, String>,
    /// The plugin behind each value.
    pub plugins: BTreeMap<String, String>,
    pub conflicts: Vec<Diagnostic>,
}

impl Hints {
    /// For each key the first plugin wins, and its turn hint beats its stable one.
    pub fn of<'a>(shares: impl Iterator<Item = (&'a Share, Option<&'a Contribution>)>) -> Self {
        let mut hints = Self::default();
        for (share, turn) in shares {
            for (key, value) in
                turn.into_iter().chain([&share.contribution]).flat_map(Contribution::hints)
            {
                hints.claim(&share.plugin, key, value);
            }
        }
        hints
    }

    fn claim(&mut self, plugin: &str, key: &str, value: &str) {
        let winner = self.plugins.entry(key.into()).or_insert_with(|| plugin.into());
        let won = self.values.entry(key.into()).or_insert_with(|| value.into());
        if winner != plugin && won != value {
            let message =
                format!("hint `{key}` is {won:?} from {winner}, not {value:?} from {plugin}");
            self.conflicts.push(
                Diagnostic::info(Code::HINT_CONFLICT, printable(&message, 400)).about(plugin),
            );
        }
    }
}
