//! The step that decides between the stored head and the request's own text, and writes the result.

use std::sync::Arc;

use super::basis::{Basis, PluginBasis};
use super::difference::{Difference, Line, with_leased_lines};
use super::lineage::{Lineage, Origin, Source};
use super::record::{Content, Head, Insertion, Record};
use super::{CacheOutcome, RebaseReason};
use crate::base::diagnostic::Diagnostic;
use crate::engine::config::clients::ClientProfile;
use crate::engine::host::Host;
use crate::engine::live::LiveHost;
use crate::engine::prompt::Prompt;
use crate::gateway::append::head::SystemHolder;
use crate::gateway::append::timeline::{Slot, Timeline};
use crate::wire::api::{Api, Purpose};
use crate::wire::body::{Body, Edits, HeaderItem};
use crate::wire::digest::{chain, text_digest, tool_digest};
use crate::wire::document::Indexed;
use crate::wire::models::ModelFacts;

/// An update may be this fraction of the system text, and all of them this fraction of the request.
const MAX_SHARE_DIVISOR: usize = 4;

/// What is known of a request when its overlay has been spliced in.
pub(crate) struct Appender<'a> {
    pub live: &'a LiveHost,
    /// The one that rendered `prompt`.
    pub host: &'a Host,
    pub prompt: &'a Prompt,
    pub client: &'a ClientProfile,
    pub lineage: Lineage<'a>,
    pub api: Api,
    pub purpose: Purpose,
    pub model: &'a str,
}

/// What append-only did with a request.
pub(crate) struct Appended {
    pub outcome: CacheOutcome,
    pub rebase: Option<RebaseReason>,
    pub head: Arc<Head>,
    pub record: Record,
    /// The share of the request's bytes whose cache its own text would have lost.
    pub spared_share: f64,
    /// This field and the next are set where thinking blocks that no longer fit are dropped.
    pub header: Option<HeaderItem>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Appended {
    /// The memory of a head that no store has yet.
    pub fn own_bytes(&self) -> usize {
        match self.outcome {
            CacheOutcome::Extended | CacheOutcome::Updated => 0,
            _ => self.head.size(),
        }
    }
}

/// The overlaid request.
struct Current<'b, 'd> {
    body: &'b Body<'d>,
    timeline: Timeline<'b, 'd>,
    holders: Vec<SystemHolder<'b>>,
    /// Without its fixed blocks.
    text: &'b str,
    basis: Basis,
    facts: ModelFacts,
}

impl Appender<'_> {
    /// Gives the body to send too, if that is not `overlaid`. `None` if that cannot be read.
    pub fn append(&self, overlaid: &Indexed) -> Option<(Appended, Option<String>)> {
        let document = overlaid.document();
        let mut body = Body::new(self.api, document.root()).ok()?;
        body.moving_message.clone_from(&self.client.moving_message);
        let system = body.system_text().ok()?;
        let fixed = self.host.fixed_length(self.client, &system);
        let current = Current {
            body: &body,
            timeline: Timeline::of(&body),
            holders: body.system_holders(fixed),
            text: &system.as_str()[fixed..],
            basis: Basis {
                model: text_digest(&format!("{} {}", self.api, self.model)),
                tools: body.loaded_tools().map(tool_digest).fold(0, chain),
                first_message: self.lineage.chains.get(1).copied(),
                policy: text_digest(&self.host.policy()),
            },
            facts: self.host.model_facts(self.model, self.prompt, Some(self.api)),
        };
        let mut appended = self.decide(&current);

        let mut splices = document.splices();
        body.restore_system(&mut splices, fixed, &appended.head.holders);
        for insertion in &appended.record.insertions {
            insertion.write(&current.timeline, &mut splices);
        }
        if appended.record.may_unbind_thinking {
            let edits = Edits { stale_thinking: usize::MAX, ..Edits::default() };
            appended.header =
                body.write(&mut splices, &edits, &current.facts, &mut appended.diagnostics);
        }
        Some((appended, (!splices.is_empty()).then(|| splices.apply())))
    }

    fn decide(&self, current: &Current<'_, '_>) -> Appended {
        let continued = match &self.lineage.origin {
            Origin::Opening => return self.start(current, CacheOutcome::New, None),
            Origin::Unproven => return self.start(current, CacheOutcome::Unproven, None),
            Origin::Lost(reason) => Err(*reason),
            Origin::Proven(source) => self.continue_from(source, current),
        };
        continued.unwrap_or_else(|why| self.start(current, CacheOutcome::Rebased, Some(why)))
    }

    /// With the request's own text as the head.
    fn start(
        &self,
        current: &Current<'_, '_>,
        outcome: CacheOutcome,
        rebase: Option<RebaseReason>,
    ) -> Appended {
        let head = Head::new(&current.holders, PluginBasis::all_in(self.prompt, self.host));
        let record = Record {
            basis: current.basis,
            seen: text_digest(current.text),
            insertions: Vec::new(),
            may_unbind_thinking: outcome != CacheOutcome::New,
        };
        let head = Arc::new(head);
        Appended {
            outcome,
            rebase,
            head,
            record,
            spared_share: 0.0,
            header: None,
            diagnostics: Vec::new(),
        }
    }

    fn continue_from(
        &self,
        source: &Source<'_>,
        current: &Current<'_, '_>,
    ) -> Result<Appended, RebaseReason> {
        let Source { head, record: earlier, .. } = *source;
        let mut basis = current.basis;
        if self.purpose != Purpose::Turn {
            // Clients leave the tools out of a count or a compaction.
            basis.tools = earlier.basis.tools;
        }
        // Plugins come first, since the tools are no longer sorted once the last one goes.
        let may_lack = source.has_same_lease.then_some(self.live);
        let substitutes = PluginBasis::check_all(&head.plugins, self.prompt, self.host, may_lack)?;
        earlier.basis.check(&basis)?;
        if !head.holders.iter().map(|it| &it.role).eq(current.holders.iter().map(|it| &it.role)) {
            return Err(RebaseReason::SystemMessagesChanged);
        }

        let (kept, dropped) = earlier.insertions.split_at(self.count_kept(earlier, current));
        let told = head.told(kept).ok_or(RebaseReason::NoRecord)?;
        let lines = with_leased_lines(&told, Line::all_in(&current.holders), &substitutes)?;
        let update = self.update(&told, &lines, current)?;

        let seen = text_digest(current.text);
        // The client may yet go on from a reply to this turn's earlier form, or from before an edit.
        let Source { is_parent, is_asked_again, .. } = *source;
        let has_other_prefix =
            !is_parent || !dropped.is_empty() || (is_asked_again && update.is_some());
        let outcome = if update.is_some() { CacheOutcome::Updated } else { CacheOutcome::Extended };
        let record = Record {
            basis,
            seen,
            insertions: kept.iter().cloned().chain(update.map(Arc::new)).collect(),
            may_unbind_thinking: earlier.may_unbind_thinking || has_other_prefix,
        };
        let request_bytes = current.body.fields.json.raw().len();
        let updates = record.insertions.iter().filter_map(|it| it.update_text()).map(str::len);
        if outcome == CacheOutcome::Updated
            && updates.sum::<usize>() > request_bytes / MAX_SHARE_DIVISOR
        {
            return Err(RebaseReason::UpdatesTooLarge);
        }
        let spared_share =
            if seen == earlier.seen { 0.0 } else { share_behind_change(&told, &lines, current) };
        let head = Arc::clone(head);
        Ok(Appended {
            outcome,
            rebase: None,
            head,
            record,
            spared_share,
            header: None,
            diagnostics: Vec::new(),
        })
    }

    /// How many of the insertions stand before any edit of the history, and before its latest turn.
    /// That turn's own are made anew, since it is being asked again.
    fn count_kept(&self, earlier: &Record, current: &Current<'_, '_>) -> usize {
        let place = current.timeline.update_place(&current.facts);
        let end = place.map_or(usize::MAX, |place| place.after);
        let stands = |insertion: &&Arc<Insertion>| {
            insertion.after < end
                && self.lineage.chains.get(insertion.after) == Some(&insertion.anchor)
                && insertion.fits(&current.timeline)
        };
        earlier.insertions.iter().take_while(stands).count()
    }

    /// `None` if there is nothing to tell, or only values that can wait.
    fn update(
        &self,
        told: &[Line<'_>],
        lines: &[Line<'_>],
        current: &Current<'_, '_>,
    ) -> Result<Option<Insertion>, RebaseReason> {
        let max_bytes = current.text.len() / MAX_SHARE_DIVISOR;
        let Some(difference) = Difference::between(told, lines, max_bytes)? else {
            return Ok(None);
        };
        let place = current.timeline.update_place(&current.facts);
        let slot = place.as_ref().map(|place| place.slot);
        // A user's message in the middle of a tool loop would read as the user's next turn.
        let is_in_tool_loop = current.timeline.ends_with_tool_result();
        if self.api == Api::OpenAiChat && is_in_tool_loop && difference.has_only_values() {
            return Ok(None);
        }
        if difference.withdraws() && (slot != Some(Slot::Instruction) || difference.is_unclear()) {
            return Err(RebaseReason::Withdrawal);
        }
        let place = place.ok_or(RebaseReason::NoPlace)?;
        let text = difference.update(max_bytes).ok_or(RebaseReason::UpdateTooLarge)?;
        Ok(Some(Insertion {
            after: place.after,
            anchor: *self.lineage.chains.get(place.after).ok_or(RebaseReason::NoPlace)?,
            content: Content::Update { slot: place.slot, text, edits: difference.edits() },
        }))
    }
}

/// The share of the request's bytes that follow the first line that differs.
fn share_behind_change(told: &[Line<'_>], lines: &[Line<'_>], current: &Current<'_, '_>) -> f64 {
    let same = told.iter().zip(lines).take_while(|(told, line)| told.text == line.text);
    let before = same.map(|(line, _)| line.text.len() + 1).sum::<usize>()
        + current.body.tools().map(|tool| tool.json.raw().len()).sum::<usize>();
    (1.0 - before as f64 / current.body.fields.json.raw().len() as f64).max(0.0)
}
