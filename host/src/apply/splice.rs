//! From a call to the body to send: render, decide where each text goes, and splice once.

use serde::{Deserialize, Serialize};

use super::call::Call;
use crate::base::diagnostic::{Code, Diagnostic, Result};
use crate::engine::host::Host;
use crate::engine::prompt::{CallerOverlay, Prompt};
use crate::wire::body::{Body, Edits, HeaderItem, Placement, SystemEdits, Tail};
use crate::wire::digest::{Digest, chain, text_digest};

/// What the caller's store knows of a request's previous turn. The default knows nothing.
#[derive(Default)]
pub(crate) struct Found<'a> {
    /// The digest of each text of ours in a message that the provider has stored.
    pub stored_overlay: &'a [Digest],
    pub binding: Option<Binding>,
    /// The names of the plugins that it had.
    pub plugins: &'a [String],
    /// Whether append-only rewrites the result, and so sees to its thinking blocks.
    pub is_append_only: bool,
}

/// Which thinking blocks of a history our edits have parted from the prefix that they were signed
/// behind. The gateway's stores keep it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Binding {
    /// The digest of our text in the request, or `None` if its prefix went on as it came.
    overlay: Option<Digest>,
    /// How many of the history's first messages may hold such blocks.
    stale: usize,
}

impl Binding {
    /// For a request with so many `messages`. With no record, our text may have been any other.
    fn after(previous: Option<Self>, overlay: Option<Digest>, messages: usize) -> Self {
        let previous = previous.unwrap_or(Self { overlay: None, stale: 0 });
        let stale = if previous.overlay == overlay { previous.stale } else { usize::MAX };
        Self { overlay, stale: stale.min(messages) }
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
    pub prompt: Prompt,
    pub diagnostics: Vec<Diagnostic>,
    /// This field and the next are for the [`Found`] of the next turn.
    pub stored_overlay: Vec<Digest>,
    pub binding: Binding,
}

impl Spliced {
    /// As `name@version`.
    pub fn plugins(&self) -> Vec<String> {
        let applied = self.prompt.applied_plugins();
        applied.map(|plugin| format!("{}@{}", plugin.name(), plugin.manifest.version)).collect()
    }
}

impl Host {
    /// This host is the one that read `call`, or that one with the plugins of a lease.
    pub(crate) fn apply_call(&self, call: &Call<'_>, found: &Found<'_>) -> Result<Spliced> {
        let (prompt, body) = (self.render(&call.request)?, &call.body);
        self.expect_required(call, found, &prompt)?;
        let facts = self.model_facts(call.model(), &prompt, Some(body.api));
        let mut stored_overlay = match body.fields.stored_history() {
            Some(_) => found.stored_overlay.to_vec(),
            None => Vec::new(),
        };
        let mut edits = Edits::default();
        let mut overlay_digest = None;
        if let Some(mut overlay) = prompt.caller_overlay() {
            overlay_digest = Some(digest_of(&overlay));
            say_once(&mut overlay, call, &mut stored_overlay);
            edits = lay_out(overlay, body, call.placement);
            edits.hints = prompt.given_hints();
            edits.hints.retain(|hint| body.api.dialect().takes_hint(hint.key, call.purpose));
        }
        let mut binding = Binding::after(found.binding, overlay_digest, body.history().len());
        edits.stale_thinking = if found.is_append_only { 0 } else { binding.stale };

        let mut added = Vec::new();
        if edits.tail.is_some() {
            binding = binding.unrepeatable();
            added.extend(body.tail_warning().filter(|_| !facts.binds_thinking()));
        }
        let mut splices = body.fields.json.splices();
        let header = body.write(&mut splices, &edits, &facts, &mut added);
        self.enforce_strict(added.iter())?;
        let body = (!splices.is_empty()).then(|| splices.apply());
        let diagnostics = diagnostics_of(call, &prompt).chain(added).collect();
        Ok(Spliced { body, header, prompt, diagnostics, stored_overlay, binding })
    }
}

fn lay_out<'a, 'd>(
    overlay: CallerOverlay<'a>,
    body: &Body<'d>,
    placement: Placement,
) -> Edits<'a, 'd> {
    if body.fields.inherits_prompt() {
        return Edits::default();
    }
    let CallerOverlay { edits, own_block, stable_end, dynamic, suffixes } = overlay;
    let closing = body.closing(true);
    let has_history = body.history().next() != closing || body.plain_input().is_some();
    // A provider that stores the history would show each old tail on every later turn.
    let takes_tail = placement == Placement::Tail && has_history && !body.fields.keeps_messages();
    let tail = Tail::new(dynamic, closing).filter(|_| takes_tail);
    let system = SystemEdits {
        edits,
        own_block,
        moved_from: tail.is_some().then_some(stable_end),
        suffixes: if tail.is_some() { "" } else { suffixes },
        follows_dynamic_text: suffixes.len() < dynamic.len(),
    };
    Edits { system: Some(system), tail, sorts_tools: true, ..Edits::default() }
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
