//! The model APIs: their requests, their replies and their caches.

pub(crate) mod api;
pub(crate) mod body;
pub(crate) mod cache;
pub(crate) mod digest;
pub(crate) mod document;
pub(crate) mod hint;
pub(crate) mod models;
pub(crate) mod prices;
pub(crate) mod rule;
pub(crate) mod stream;
pub(crate) mod system_text;
#[cfg(feature = "cli")]
pub(crate) mod tokens;
