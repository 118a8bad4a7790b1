//! What a turn would have used as it was received, and with append-only while that is off.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::apply::key::Key;
use crate::apply::{Call, Earlier, Layout};
use crate::conversation::Position;
use crate::engine::memo::{Memo, Weigh};
use crate::wire::api::reply::Usage;
use crate::wire::cache::forecast::{Cached, Forecast, Grain, Shape};
use crate::wire::digest::text_digest;
use crate::wire::models::ModelFacts;

const MEMO_BYTES: usize = 32 << 20;
/// For an upstream that reports no usage.
pub(super) const BYTES_PER_TOKEN: usize = 4;

/// One request in its three forms, in this order. The last is as sent while append-only is on.
pub(super) type Forms<T> = [T; 3];
pub(super) const SENT: usize = 0;
pub(super) const RECEIVED: usize = 1;
pub(super) const TRIAL: usize = 2;

/// What the provider's cache holds after recent turns, and would hold had they gone in another form.
pub(crate) struct Caches(Memo<Key, Arc<Left>>);

/// What one turn left.
struct Left {
    forms: Forms<Cached>,
    at: Instant,
    /// How long the provider keeps it, if that is known.
    lifetime: Option<Duration>,
    /// What append-only would have made of it.
    layout: Option<Arc<Layout>>,
    reads_tools_last: bool,
    /// The fewest tokens to a byte that its branch has had.
    per_byte: f64,
}

impl Weigh for Arc<Left> {
    fn weight(&self) -> usize {
        let sent = &self.forms[SENT].shape;
        let own = self.forms.iter().filter(|it| !Arc::ptr_eq(&it.shape, sent));
        let shapes = own.map(|it| it.shape.weight()).sum::<usize>() + sent.weight();
        let layout = self.layout.as_ref().map_or(0, |layout| layout.size());
        shapes + layout + self.forms.iter().map(Cached::weight).sum::<usize>()
    }
}

/// A turn's estimate, from its arrival to its reply.
pub(crate) struct Estimate {
    /// Of the turn's branch, of the conversations that open alike, and of its credential and model.
    keys: [Option<Key>; 3],
    earlier: [Option<Arc<Left>>; 3],
    at: Instant,
    pub layout: Option<Arc<Layout>>,
}

/// What an estimate comes to.
pub(super) struct Estimated {
    /// The usage as received, and then with append-only. `None` if the reply does not say enough.
    pub instead: Option<[Usage; 2]>,
    pub lasting_and_passing: [u64; 2],
}

impl Caches {
    pub fn new() -> Self {
        Self(Memo::new(MEMO_BYTES))
    }

    pub fn begin(&self, call: &Call<'_>, position: &Position) -> Estimate {
        let model = position.keys.scope.with_digest("model", text_digest(call.model()));
        let alike = position.previous.is_none().then(|| {
            let system = || model.with_digest("system", position.keys.history.system);
            call.clockless_key(model).unwrap_or_else(system)
        });
        let earlier = [position.previous.as_ref().map(|it| it.line), alike, Some(model)];
        Estimate {
            keys: [Some(position.line), alike, Some(model)],
            earlier: earlier.map(|key| self.0.get(&key?).map(Arc::unwrap_or_clone)),
            at: Instant::now(),
            layout: None,
        }
    }

    /// For a turn that the upstream accepted.
    pub(super) fn conclude(
        &self,
        estimate: &Estimate,
        shapes: Forms<Arc<Shape>>,
        usage: Option<Usage>,
        facts: &ModelFacts,
        lifetime: Option<Duration>,
    ) -> Estimated {
        let Estimate { keys, earlier, at, layout } = estimate;
        let is_warm = |it: &&Arc<Left>| it.lifetime.is_none_or(|kept| *at - it.at < kept);
        let previous = earlier[0].as_deref();
        // Append-only gives many conversations one head, so any of them may have cached a new one.
        let head = shapes[TRIAL].new_head(previous.map(|it| &*it.forms[TRIAL].shape));
        let head = head.zip(keys[2]).map(|(head, model)| model.with_digest("head", head));
        let same_head = head.and_then(|key| self.0.get(&key));
        let size = shapes[SENT].size() as f64;
        let input = usage.map_or(size / BYTES_PER_TOKEN as f64, |it| it.input as f64);
        // The forms differ in prose, which has fewer tokens to a byte than tool results or images.
        let per_byte = previous.map_or(1.0, |it| it.per_byte).min(input / size).max(0.125);
        let grain = Grain::of(facts, usage.and_then(|it| it.cached).unwrap_or(0));
        let mut forecasts = [SENT, RECEIVED, TRIAL].map(|form| {
            let warm = same_head.as_deref().into_iter().chain(earlier.iter().flatten());
            let warm = warm.filter(is_warm).map(|it| &it.forms[form]);
            let input = (input + (shapes[form].size() as f64 - size) * per_byte).max(0.0);
            Arc::clone(&shapes[form]).forecast(input, &Vec::from_iter(warm), grain)
        });
        let shown = usage.and_then(|it| forecasts[SENT].shows_tools_last(it.cached?));
        let reads_tools_last =
            shown.unwrap_or_else(|| earlier.iter().flatten().any(|it| it.reads_tools_last));
        if reads_tools_last {
            forecasts.iter_mut().for_each(Forecast::put_tools_last);
        }
        let instead = usage.filter(|it| it.cached.is_some()).map(|usage| {
            [RECEIVED, TRIAL].map(|form| forecasts[form].instead_of(&forecasts[SENT], usage))
        });

        let forms = forecasts.map(|forecast| forecast.left);
        let lasting_and_passing = forms[SENT].lasting_and_passing();
        let (layout, per_byte) = (layout.clone(), usage.map_or(1.0, |_| per_byte));
        let left = Arc::new(Left { forms, at: *at, lifetime, layout, reads_tools_last, per_byte });
        for key in keys.iter().flatten().chain(&head) {
            self.0.insert(*key, Arc::clone(&left));
        }
        Estimated { instead, lasting_and_passing }
    }
}

impl Estimate {
    /// What append-only would know of the request at `position`.
    pub fn earlier_layout<'a>(&'a self, position: &'a Position) -> Earlier<'a> {
        let [previous, alike, _] =
            self.earlier.each_ref().map(|it| it.as_ref().and_then(|it| it.layout.as_deref()));
        previous.map_or(Earlier::None { alike, reason: position.lost }, Earlier::Turn)
    }

    /// Shapes that most likely share pieces with this turn's in that form.
    pub(super) fn shapes(&self, form: usize) -> impl Iterator<Item = &Shape> {
        self.earlier.iter().flatten().map(move |it| &*it.forms[form].shape)
    }
}
