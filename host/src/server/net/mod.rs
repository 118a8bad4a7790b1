//! The port and its connections: how many there may be, how long each may stall, and how they end.

mod activity;
mod capacity;
mod connection;
mod listener;
mod repoll;

pub(super) use capacity::Capacity;
pub(super) use listener::{Listener, Routers, refuse_past_limit};
