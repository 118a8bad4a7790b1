//! The model APIs: their requests, their replies and their caches.

pub(crate) mod api;
pub(crate) mod body;
pub(crate) mod cache;
pub(crate) mod json;
pub(crate) mod models;
pub(crate) mod system_text;
pub(crate) mod tokens;

pub use crate::engine::format::Placement;
pub(crate) use api::Api;
pub(crate) use body::{Body, unknown_hint};
pub(crate) use cache::{CacheChange, compare_bodies};
pub(crate) use models::{ModelOverrides, cache_minimum_warning};
