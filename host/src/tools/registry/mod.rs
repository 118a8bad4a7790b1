//! `host push`, `host add` and `host update`: the only code that reaches a registry.

mod artifact;
mod auth;
mod fetch;
mod http;
mod install;
mod oci;
mod push;
mod referrers;
mod repository;
mod source;
mod transaction;

pub(crate) use http::{Network, ProgressWatcher};
pub(crate) use install::{Installer, Offer, Update};
pub(crate) use push::push;
