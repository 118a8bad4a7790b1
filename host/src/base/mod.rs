//! What every other layer needs: diagnostics, text, files, model ids and globs.

pub(crate) mod bytes;
pub(crate) mod diagnostic;
pub(crate) mod digest;
pub(crate) mod effort;
pub(crate) mod files;
pub(crate) mod glob;
#[cfg(any(feature = "registry", feature = "server"))]
pub(crate) mod http;
pub(crate) mod keyword;
pub(crate) mod layered;
pub(crate) mod minisign;
pub(crate) mod model_id;
pub(crate) mod parse;
pub(crate) mod random;
pub(crate) mod suggest;
pub(crate) mod sync;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod text;
pub(crate) mod words;
