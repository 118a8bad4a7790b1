//! Uses every public item of release 0.1.0 with its exact type, so that this no longer compiles if
//! one goes or changes. It is never edited. A later release gets a folder for what it added.

/// `TYPES: BOUNDS` compiles only if each type meets the bounds.
macro_rules! implement {
    ($($type:ty),+: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            $(check::<$type>();)+
        };
    };
}

/// `TYPE { FIELD: TYPE, ... }` compiles only if each field is public and has that type.
macro_rules! fields {
    ($owner:ty { $($field:ident: $type:ty),+ $(,)? }) => {
        $(const _: fn($owner) -> $type = |owner| {
            // In an `Option`, no coercion can hide another type.
            let field = Some(owner.$field);
            let exact: Option<$type> = field;
            exact.unwrap()
        };)+
    };
}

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
