//! What append-only is told of a request's past.

use std::sync::Arc;

use super::RebaseReason;
use super::record::{Head, Record};
use crate::wire::digest::Digest;

pub(crate) struct Lineage<'a> {
    /// The hash chain of the client's first N messages is at N.
    pub chains: &'a [Digest],
    pub origin: Origin<'a>,
}

pub(crate) enum Origin<'a> {
    Opening,
    Unproven,
    /// Its conversation may have had a head, which cannot be had.
    Lost(RebaseReason),
    Proven(Source<'a>),
}

/// The turn that a request is proved to go on from.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub head: &'a Arc<Head>,
    pub record: &'a Record,
    /// Whether the request has all of that turn's history, and at most its reply and what answers it.
    pub is_parent: bool,
    /// Whether it has that history and no more.
    pub is_asked_again: bool,
    /// Whether the lease that the turn held has not run out since.
    pub has_same_lease: bool,
}
