//! From a call to the body to send: render, decide where each text goes, and splice once.

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::history::Keys;
use super::layout::{Appended, Earlier, Laid, Merged, lay_out};
use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::engine::host::Host;
use crate::engine::prompt::{CallerOverlay, Prompt};
use crate::wire::api::Purpose;
use crate::wire::body::{
    Body, Edits, HeaderItem, Insertion, Place, Placement, SystemEdits, Timeline, ToolChange,
    Written,
};
use crate::wire::digest::{Digest, chain, text_digest};
use crate::wire::models::ModelFacts;

/// What the caller's store knows of a request's previous turn. The default knows nothing.
#[derive(Default)]
pub(crate) struct Found<'a> {
    /// The digest of each text of ours in a message that the provider has stored.
    pub stored_overlay: &'a [Digest],
    pub binding: Option<Binding>,
    /// The names of the plugins that it had.
    pub plugins: &'a [String],
    /// Under append-only: the request's keys, and the layout that they led to.
    pub append_only: Option<(&'a Keys, Earlier<'a>)>,
    /// Whether append-only is only being tried. Where it would change nothing, no body is written.
    pub is_trial: bool,
}

impl Found<'_> {
    /// What to splice with again, for a request to send if `first` gets a 400. With no record, a plugin
    /// that no longer applies may have been in the prefix of the history's thinking. Far more often
    /// none was, so that thinking is given up only after a refusal.
    pub fn after_refusal(&self, call: &Call<'_>, first: &Spliced) -> Option<Self> {
        let may_be_stale = self.binding.is_none() && first.facts.binds_thinking();
        (may_be_stale && !first.drops_thinking() && call.body.has_thinking())
            .then(|| Self { binding: Some(first.binding.unrepeatable()), ..*self })
    }
}

/// Which thinking blocks of a history our edits have parted from the prefix that they were signed
/// behind. The gateway's stores keep it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Binding {
    /// The digest of our text in the request, or `None` if its prefix went on as it came.
    overlay: Option<Digest>,
    /// The digest of our edits to its tools, or 0 if there are none.
    #[serde(default)]
    tools: Digest,
    /// How many of the history's first messages may hold such blocks.
    stale: usize,
}

impl Binding {
    /// For a request with so many `messages`. With no record, our text may have been any other.
    fn after(
        previous: Option<Self>,
        overlay: Option<Digest>,
        tools: Digest,
        messages: usize,
    ) -> Self {
        let previous = previous.unwrap_or(Self { overlay: None, tools: 0, stale: 0 });
        let is_same = previous.overlay == overlay && previous.tools == tools;
        let stale = if is_same { previous.stale } else { usize::MAX };
        Self { overlay, tools, stale: stale.min(messages) }
    }

    /// The same under append-only, where the layout says whether the prefix has changed.
    fn after_layout(self, previous: Option<Self>, laid: &Laid<'_>, messages: usize) -> Self {
        let kept = previous
            .filter(|it| !laid.changes_prefix && it.tools == self.tools)
            .map(|it| it.stale.min(messages));
        Self { stale: kept.unwrap_or(messages), ..self }
    }

    /// For a turn in which the model saw text of ours that no later request repeats.
    pub fn unrepeatable(self) -> Self {
        Self { stale: usize::MAX, ..self }
    }
}

/// What became of a call.
pub(crate) struct Spliced {
    /// `None` if the body goes on as it came.
    pub body: Option<String>,
    pub header: Option<HeaderItem>,
    /// The caller's fields that rules changed, then the repairs that changed its history.
    pub changed: Vec<String>,
    pub prompt: Prompt,
    pub facts: ModelFacts,
    pub diagnostics: Vec<Diagnostic>,
    /// This field and the next are for the [`Found`] of the next turn.
    pub stored_overlay: Vec<Digest>,
    pub binding: Binding,
    pub appended: Option<Appended>,
    /// Whether the request could take nothing of the plugins that applied.
    pub is_closed: bool,
}

impl Spliced {
    fn unchanged(prompt: Prompt, facts: ModelFacts) -> Self {
        Self {
            body: None,
            header: None,
            changed: Vec::new(),
            prompt,
            facts,
            diagnostics: Vec::new(),
            stored_overlay: Vec::new(),
            binding: Binding::after(None, None, 0, 0),
            appended: None,
            is_closed: false,
        }
    }

    pub fn drops_thinking(&self) -> bool {
        self.diagnostics.iter().any(|it| it.code == Code::THINKING_DROPPED)
    }

    /// As `name@version`.
    pub fn plugins(&self) -> Vec<String> {
        let applied = self.prompt.applied_plugins().filter(|_| !self.is_closed);
        applied.map(|plugin| format!("{}@{}", plugin.name(), plugin.manifest.version)).collect()
    }
}

impl Host {
    /// This host is the one that read `call`, or that one with the plugins of a lease.
    pub(crate) fn apply_call(&self, call: &Call<'_>, found: &Found<'_>) -> Result<Spliced> {
        self.splice_call(call, found, self.render(&call.request)?)
    }

    /// The same, where the call has been rendered as `prompt`.
    pub(crate) fn splice_call(
        &self,
        call: &Call<'_>,
        found: &Found<'_>,
        prompt: Prompt,
    ) -> Result<Spliced> {
        let body = &call.body;
        self.expect_required(call, found, &prompt)?;
        if let Some(why) = call.why_closed() {
            return self.leave_closed(call, prompt, why);
        }
        let facts = self.model_facts(call.model(), &prompt, Some(body.api));
        let mut stored_overlay = match body.fields.stored_history() {
            Some(_) => found.stored_overlay.to_vec(),
            None => Vec::new(),
        };
        // A tail is gone by the next turn, so where a layout can keep the dynamic half, it does.
        let laying = found.append_only.filter(|_| !body.fields.keeps_messages());
        let has_tail = call.placement == Placement::Tail
            && (laying.is_none() || body.fields.may_drop_messages());
        let mut edits = Edits::default();
        let mut overlay_digest = None;
        if let Some(mut overlay) = prompt.caller_overlay() {
            overlay_digest = Some(digest_of(&overlay));
            say_once(&mut overlay, call, &mut stored_overlay);
            edits = edits_for(overlay, body, has_tail.then(|| tail_place(body, &facts)).flatten());
            edits.hints = prompt.given_hints();
            edits.hints.retain(|hint| body.api.dialect().takes_hint(hint.key, call.purpose));
        }
        let (messages, has_tail) = (body.history().len(), !edits.insertions.is_empty());
        let mut laying = laying.filter(|_| !has_tail).and_then(|(keys, earlier)| {
            let fixed = self.fixed_length(call.client, call.system_text());
            let merged =
                Merged::new(call.system_text(), fixed, edits.system.get_or_insert_default());
            Some((lay_out(call, &facts, &merged, keys, earlier)?, merged))
        });
        // Beside its layout, append-only sorts tools, adds breakpoints and spares thinking blocks.
        if let Some((laid, _)) = laying.as_ref().filter(|_| found.is_trial)
            && laid.is_as_merged()
            && edits.sorts_tools
            && call.placement != Placement::Tail
            && !(body.lacks_breakpoints(&facts) || facts.binds_thinking())
        {
            let appended = Some(laid.appended.clone());
            return Ok(Spliced { appended, ..Spliced::unchanged(prompt, facts) });
        }

        let mut added = Vec::new();
        edits.tools = self.edit_tools(&prompt, body, &mut added)?;
        let mut binding =
            Binding::after(found.binding, overlay_digest, digest_of_tools(&edits.tools), messages);
        let mut appended = None;
        if let Some((laid, merged)) = &mut laying {
            binding = binding.after_layout(found.binding, laid, messages);
            edits.insertions = std::mem::take(&mut laid.insertions);
            edits.adds_breakpoints = body.lacks_breakpoints(&facts);
            edits.system =
                edits.system.map(|it| merged.edits_for(call.system_text(), it, &laid.head));
            appended = Some((laid.appended.clone(), laid.has_other_replies));
        }
        edits.sorts_tools |= found.append_only.is_some() && !body.fields.inherits_prompt();
        edits.is_required = self.applied_required(&prompt).next().is_some();
        edits.stale_thinking = binding.stale;
        let rules = prompt.given_rules(body.api);
        (edits.rules, edits.purpose) = (&rules, call.purpose);

        if has_tail {
            added.extend(body.tail_warning().filter(|_| !facts.binds_thinking()));
        }
        let (appended, has_other_replies) = appended.unzip();
        if has_tail || has_other_replies == Some(true) {
            binding = binding.unrepeatable();
        }
        let mut splices = body.fields.json.splices();
        let Written { header, mut changed } = body.write(&mut splices, &edits, &facts, &mut added);
        let mut text = (!splices.is_empty()).then(|| splices.apply());
        let repairs = body.repair(&mut text, &rules, &facts, &mut added)?;
        changed.extend(repairs.iter().map(ToString::to_string));
        self.enforce_strict(added.iter())?;
        let diagnostics = diagnostics_of(call, &prompt).chain(added).collect();
        Ok(Spliced {
            body: text,
            header,
            changed,
            prompt,
            facts,
            diagnostics,
            stored_overlay,
            binding,
            appended,
            is_closed: false,
        })
    }

    fn leave_closed(&self, call: &Call<'_>, prompt: Prompt, why: &str) -> Result<Spliced> {
        // A count puts nothing before the model.
        let report =
            if call.purpose == Purpose::Turn { Diagnostic::warning } else { Diagnostic::info };
        let is_closed = prompt.applied_plugins().next().is_some();
        let message = format!("the request goes without its overlay: {why}");
        let added = is_closed.then(|| report(Code::OVERLAY_NOT_SENT, message));
        self.enforce_strict(added.iter())?;
        let facts = self.model_facts(call.model(), &prompt, Some(call.body.api));
        let diagnostics = diagnostics_of(call, &prompt).chain(added).collect();
        Ok(Spliced { diagnostics, is_closed, ..Spliced::unchanged(prompt, facts) })
    }
}

/// A provider that stores the history would show each old tail on every later turn.
fn tail_place<'d>(body: &Body<'d>, facts: &ModelFacts) -> Option<Place<'d>> {
    let timeline = Timeline::of(body);
    let place = timeline.place(timeline.end, facts)?;
    (!body.fields.keeps_messages() && body.can_cache_before(place, facts)).then_some(place)
}

/// The dynamic half goes to `tail`, if that is given.
fn edits_for<'a, 'd>(
    overlay: CallerOverlay<'a>,
    body: &Body<'d>,
    tail: Option<Place<'d>>,
) -> Edits<'a, 'd> {
    if body.fields.inherits_prompt() {
        return Edits::default();
    }
    let CallerOverlay { edits, own_block, stable_end, dynamic, suffixes } = overlay;
    let tail = tail.and_then(|place| Insertion::tail(dynamic, place));
    let system = SystemEdits {
        edits,
        own_block,
        withheld: Vec::new(),
        moved_from: tail.is_some().then_some(stable_end),
        suffixes: if tail.is_some() { "" } else { suffixes },
        follows_dynamic_text: suffixes.len() < dynamic.len(),
    };
    Edits {
        system: Some(system),
        insertions: Vec::from_iter(tail),
        sorts_tools: true,
        ..Edits::default()
    }
}

/// Leaves out the texts that a stored history holds already, and adds those that it is about to hold
/// to `stored`. Such a history keeps each request's system messages, though not its system field.
fn say_once(overlay: &mut CallerOverlay<'_>, call: &Call<'_>, stored: &mut Vec<Digest>) {
    // A replacement is still made, or the caller's own section would stand.
    overlay.edits.retain(|(range, text)| !range.is_empty() || !stored.contains(&digest(text)));
    if stored.contains(&digest(overlay.own_block)) {
        overlay.own_block = "";
    }
    if !overlay.suffixes.is_empty() && stored.last() == Some(&digest(overlay.suffixes)) {
        overlay.dynamic = &overlay.dynamic[..overlay.dynamic.len() - overlay.suffixes.len()];
        overlay.suffixes = "";
    }

    let mut blocks = call.body.blocks().iter().zip(call.system_text().blocks());
    let has_field = call.body.api.layout().system.is_some();
    if let Some((_, first)) = blocks.find(|(block, _)| has_field && block.message.is_some()) {
        let edits = overlay.edits.iter().filter(|(range, _)| range.start >= first.start);
        let texts = edits.map(|(_, text)| *text).chain([overlay.own_block]);
        for text in texts.filter(|text| !text.is_empty()) {
            stored.retain(|known| *known != digest(text));
            stored.insert(0, digest(text));
        }
        // Only the latest suffix is still true, so it stays last.
        stored.extend((!overlay.suffixes.is_empty()).then(|| digest(overlay.suffixes)));
    }
}

/// A section gets our heading or the caller's, so its heading does not count.
fn digest(text: &str) -> Digest {
    let text = text.trim();
    let headed = text.split_once('\n').filter(|_| text.starts_with("## "));
    text_digest(headed.map_or(text, |(_, body)| body.trim()))
}

fn digest_of(overlay: &CallerOverlay<'_>) -> Digest {
    let texts = overlay.edits.iter().map(|(_, text)| *text);
    texts.chain([overlay.own_block, overlay.suffixes]).map(text_digest).fold(0, chain)
}

/// A sum, since the tools are sorted on their way out.
fn digest_of_tools(changes: &[ToolChange<'_>]) -> Digest {
    let each = changes.iter().map(|ToolChange { tool, addition, schema }| {
        let name = tool.name();
        let texts = [&*name, addition, schema.as_deref().unwrap_or_default()];
        texts.map(text_digest).into_iter().fold(0, chain)
    });
    each.fold(0, Digest::wrapping_add)
}

/// The render's diagnostics, with those that only the call can explain.
fn diagnostics_of(call: &Call<'_>, prompt: &Prompt) -> impl Iterator<Item = Diagnostic> {
    let is_side_call = call.request.stable.is_side_call;
    let side_call = is_side_call.then(|| {
        Diagnostic::info(Code::SIDE_CALL, "this is a side call, so it gets only required plugins")
    });
    let own =
        prompt.diagnostics().filter(move |it| !is_side_call || it.code != Code::NO_PLUGIN_APPLIED);
    let wants_date = prompt.applied_plugins().any(|plugin| plugin.is_turn_aware());
    side_call
        .into_iter()
        .chain(own.cloned())
        .chain(call.zone_problem.clone().filter(|_| wants_date))
}
