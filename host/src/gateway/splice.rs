//! The step that writes a prompt into the body that it was rendered from.

use super::read::Incoming;
use crate::base::diagnostic::Diagnostic;
use crate::engine::host::Host;
use crate::engine::prompt::Prompt;
use crate::wire::api::Purpose;
use crate::wire::body::Placement;
use crate::wire::body::overlay::Overlay;
use crate::wire::cache::digests::{Digest, text_digest};

pub(crate) struct Spliced {
    pub body: String,
    pub diagnostics: Vec<Diagnostic>,
}

/// `stored` has the digest of each text of ours that the provider's history holds already, and gains
/// those that this request adds to it.
pub(crate) fn splice(
    incoming: &Incoming<'_>,
    host: &Host,
    prompt: &Prompt,
    placement: Placement,
    purpose: Purpose,
    stored: &mut Vec<Digest>,
) -> Option<Spliced> {
    let Incoming { document, body, model, .. } = incoming;
    let mut overlay = prompt.overlay()?.for_endpoint(body.api(), purpose);
    say_once(&mut overlay, incoming, stored);
    let (mut splices, facts) =
        (document.splices(), host.model_facts(model, prompt, Some(body.api())));
    let diagnostics = body.overlay(&mut splices, &overlay, placement, &facts);
    Some(Spliced { body: splices.apply(), diagnostics })
}

/// A stored history keeps each request's system messages, though not its system field.
fn say_once(overlay: &mut Overlay<'_>, incoming: &Incoming<'_>, stored: &mut Vec<Digest>) {
    // A replacement is still made, or the caller's own section would stand.
    overlay.edits.retain(|(range, text)| !range.is_empty() || !stored.contains(&digest(text)));
    if stored.contains(&digest(overlay.own_block)) {
        overlay.own_block = "";
    }
    if !overlay.suffixes.is_empty() && stored.last() == Some(&digest(overlay.suffixes)) {
        overlay.dynamic = &overlay.dynamic[..overlay.dynamic.len() - overlay.suffixes.len()];
        overlay.suffixes = "";
    }

    let mut blocks = incoming.body.blocks().iter().zip(incoming.system.blocks());
    let has_field = incoming.body.api().layout().system.is_some();
    if let Some((_, first)) = blocks.find(|(block, _)| has_field && block.message.is_some()) {
        let edits = overlay.edits.iter().filter(|(range, _)| range.start >= first.start);
        for text in
            edits.map(|(_, text)| *text).chain([overlay.own_block]).filter(|it| !it.is_empty())
        {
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

/// The steps from reading to splicing, with no server around them.
#[cfg(any(test, fuzzing))]
pub(crate) fn overlaid<'d>(
    host: &Host,
    document: &'d crate::wire::document::Document<'d>,
    body: &crate::wire::body::Body<'d>,
    placement: Placement,
) -> Option<String> {
    let own = crate::wire::body::Body::new(body.api(), document.root()).ok()?;
    let incoming = Incoming::new(document, own, body.model()).ok()?;
    let prompt = host.render(&incoming.request()).ok()?;
    Some(splice(&incoming, host, &prompt, placement, Purpose::Turn, &mut Vec::new())?.body)
}
