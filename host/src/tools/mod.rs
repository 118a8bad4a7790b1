//! What the commands do, apart from rendering and serving.

pub(crate) mod build;
pub(crate) mod check;
pub(crate) mod context;
pub(crate) mod lock;
pub(crate) mod vendor;
