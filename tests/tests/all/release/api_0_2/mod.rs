//! Uses every public item that release 0.2.0 added, with the macros of `api_0_1`. It is never edited.

mod codes;
mod library;
mod sdk;

use std::panic::{RefUnwindSafe, UnwindSafe};

trait ThreadSafe: Send + Sync + Unpin {}
impl<T: Send + Sync + Unpin> ThreadSafe for T {}

/// Has every auto trait.
trait Plain: ThreadSafe + UnwindSafe + RefUnwindSafe {}
impl<T: ThreadSafe + UnwindSafe + RefUnwindSafe> Plain for T {}

/// Only `impl Into<String>` takes this.
struct Text;

impl From<Text> for String {
    fn from(_: Text) -> Self {
        Self::new()
    }
}
