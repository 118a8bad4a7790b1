//! Compares a request, as it is sent, with the turn before it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::task::block_in_place;

use super::budget::Charge;
use super::diagnosis::{Authors, CacheMiss};
use super::savings::{Estimate, Forms, RECEIVED, SENT, TRIAL};
use crate::apply::key::Key;
use crate::conversation::Turn;
use crate::conversation::bodies::{CACHE_BYTES, LARGE_BODY_BYTES, SampledBodies};
use crate::engine::config::clients::ClientProfile;
use crate::engine::memo::{Memo, Weigh};
use crate::wire::api::{Api, Breakpoint};
use crate::wire::body::Body;
use crate::wire::cache::digests::PrefixDigests;
use crate::wire::cache::forecast::Shape;
use crate::wire::cache::{Break, Comparison, Prefix};
use crate::wire::document::{Document, Indexed};
use crate::wire::models::ModelFacts;

/// Runs `work` on `body`. For a large one, this thread first hands its other requests to another.
pub(super) fn unblocked<T>(body: &[u8], work: impl FnOnce() -> T) -> T {
    if body.len() > LARGE_BODY_BYTES { block_in_place(work) } else { work() }
}

/// Bodies that were received and sent lately.
pub(crate) struct RecentBodies {
    /// The last turn of each branch, whose text adds the byte and a surer cause to a break.
    by_turn: Memo<Key, BranchEnd>,
    pub received: SampledBodies,
}

struct BranchEnd {
    api: Api,
    path_model: Option<String>,
    body: Indexed,
}

impl BranchEnd {
    /// `document` is any form of this request.
    fn read<'d>(&self, document: &'d Document<'d>, client: &ClientProfile) -> Option<Body<'d>> {
        let mut body = Body::new(self.api, document.root()).ok()?;
        body.moving_message.clone_from(&client.moving_message);
        body.path_model.clone_from(&self.path_model);
        Some(body)
    }

    /// The same comparison, with this as its earlier text.
    fn explain(&self, comparison: Comparison<'_, '_>, client: &ClientProfile) -> Option<Break> {
        unblocked(self.body.bytes(), || {
            let document = self.body.document();
            let text =
                Prefix::of_body(&self.read(&document, client)?, comparison.later_text.is_stored);
            Comparison { earlier_text: Some(&text), ..comparison }.find_break()
        })
    }
}

impl Weigh for BranchEnd {
    fn weight(&self) -> usize {
        self.body.weight()
    }
}

/// A request as the upstream gets it.
pub(crate) struct Sent {
    pub api: Api,
    pub path_model: Option<String>,
    pub body: Bytes,
    /// What `body` was spliced from.
    pub source: Indexed,
    /// What append-only would have sent, while it is off and if that is not `body`.
    pub trial: Option<Bytes>,
    pub authors: Authors,
    /// The budget for its indexes and its texts.
    pub _charges: [Charge; 2],
}

/// What is known of a request's cache before its reply.
pub(crate) struct Compared {
    pub digests: PrefixDigests,
    pub finding: Option<Finding>,
    pub shapes: Option<Forms<Arc<Shape>>>,
    /// How long the provider keeps its cache, if that is known.
    pub lifetime: Option<Duration>,
}

/// A break that the reply's usage has yet to bear out.
pub(crate) struct Finding {
    pub(super) miss: CacheMiss,
    pub(super) lost_bytes: usize,
    pub(super) cached_bytes: usize,
}

impl RecentBodies {
    pub fn new() -> Self {
        Self { by_turn: Memo::new(CACHE_BYTES), received: SampledBodies::new() }
    }

    /// Compares `sent` with the `previous` turn, and keeps it as `turn`. `None` if our splices have
    /// put it past a limit.
    pub fn compare(
        &self,
        sent: &Sent,
        facts: &ModelFacts,
        estimate: Option<&Estimate>,
        previous: Option<&Turn>,
        turn: Key,
    ) -> Option<Compared> {
        let last = previous.and_then(|it| self.by_turn.get(&it.id));
        // It has our edits too, which its source lacks.
        let earlier =
            last.as_ref().filter(|it| it.api == sent.api).map_or(&sent.source, |it| &it.body);
        let indexed = Indexed::new(sent.body.clone(), Some(earlier)).ok()?;
        let end =
            BranchEnd { api: sent.api, path_model: sent.path_model.clone(), body: indexed.clone() };
        let document = indexed.document();
        let body = end.read(&document, &sent.authors.client)?;
        let prefix = Prefix::of_body(&body, body.fields.stored_history().is_some());
        let digests = PrefixDigests::of_body(&body, &prefix, previous.map(|turn| &*turn.sent));
        // A request that inherits its prompt cannot change it.
        let finding = previous.filter(|_| !body.fields.inherits_prompt()).and_then(|previous| {
            let (earlier, later) = (&*previous.sent, &digests);
            let comparison = Comparison { earlier, earlier_text: None, later, later_text: &prefix };
            let found = comparison.find_break()?;
            let explained = last.and_then(|it| it.explain(comparison, &sent.authors.client));
            let Break { change, lost_bytes, cached_bytes } = explained.unwrap_or(found);
            Some(Finding {
                miss: CacheMiss::of(&change, &prefix, &sent.authors),
                lost_bytes,
                cached_bytes,
            })
        });

        let shapes = estimate.and_then(|estimate| {
            let own = Shape::of(&body, &prefix, facts, &Vec::from_iter(estimate.shapes(SENT)));
            let own = Arc::new(own);
            let shape = |form, indexed: &Indexed| {
                let (document, known) = (indexed.document(), estimate.shapes(form).chain([&*own]));
                let body = end.read(&document, &sent.authors.client)?;
                let prefix = Prefix::of_body(&body, false);
                Some(Arc::new(Shape::of(&body, &prefix, facts, &Vec::from_iter(known))))
            };
            let received = match sent.source.document().text() == document.text() {
                true => Arc::clone(&own),
                false => shape(RECEIVED, &sent.source)?,
            };
            let trial = match &sent.trial {
                Some(trial) => shape(TRIAL, &Indexed::new(trial.clone(), Some(&indexed)).ok()?)?,
                None => Arc::clone(&own),
            };
            Some([own, received, trial])
        });
        let marked =
            facts.is_claude().then(|| body.history().rfind(|it| Breakpoint::any_within(it.json)));
        let asked = body.fields.cache_lifetime(marked.flatten().map(|it| it.json));
        let lifetime = asked.or(facts.cache_lifetime());

        self.by_turn.insert(turn, end);
        Some(Compared { digests, finding, shapes, lifetime })
    }

    /// For a turn that failed, or that another has followed. Until then a retry may need it.
    pub fn forget(&self, turn: Key) {
        self.by_turn.remove(&turn);
    }
}
