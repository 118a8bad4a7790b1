//! Why a store could not do what it was asked.

pub(super) type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Failure {
    pub kind: Kind,
    /// It holds no password, and no text of a conversation.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(any(feature = "sqlite", feature = "redis")), expect(dead_code))]
pub(super) enum Kind {
    Down,
    Slow,
    Full,
    /// As a whole, so that only the operator can mend it.
    Damaged,
    /// Its bookkeeping, so that nothing in it can be accounted for, and it is emptied.
    DamagedIndex,
    /// One turn or a part of it, whose conversation is forgotten.
    DamagedEntry,
    Newer,
}

impl Failure {
    pub fn new(kind: Kind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn damaged_index() -> Self {
        Self::new(Kind::DamagedIndex, "its index is damaged, so it is emptied")
    }
}
