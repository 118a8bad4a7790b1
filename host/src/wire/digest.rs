//! Short digests of texts, and of messages and tools as a model reads them. Stores keep them, so
//! they must not change.

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::api::reading::Reader;
use super::api::{Message, Tool};
use super::document::Json;

/// The same in every process, so that replicas agree. It tells texts apart, and proves nothing.
pub(crate) type Digest = u64;

pub(crate) fn text_digest(text: &str) -> Digest {
    xxh3_64(text.as_bytes())
}

/// The digest of a sequence, from the digest of its start and that of one more item.
pub(crate) fn chain(start: Digest, next: Digest) -> Digest {
    xxh3_64_with_seed(&next.to_le_bytes(), start)
}

pub(crate) fn message_digest(message: Message<'_>) -> Digest {
    message.json.digest(|| message.pieces().fold(0, chain))
}

pub(crate) fn tool_digest(tool: Tool<'_>) -> Digest {
    tool.json.digest(|| tool.read())
}

impl Reader for Digest {
    fn scalar(json: Json<'_>) -> Self {
        match json.is_respellable() {
            true => text_digest(&json.to_value().to_string()),
            false => text_digest(json.raw()),
        }
    }

    fn list(items: impl Iterator<Item = Self>) -> Self {
        items.fold(1, chain)
    }

    fn object<'d>(fields: impl Iterator<Item = (Json<'d>, Self)>, is_ordered: bool) -> Self {
        let fields = fields.map(|(key, value)| (Self::scalar(key), value));
        match is_ordered {
            true => fields.fold(2, |all, (key, value)| chain(chain(all, key), value)),
            false => fields.fold(0, |all, (key, value)| all.wrapping_add(chain(key, value))),
        }
    }

    fn tool(own: Self, _: &str, inner: Self) -> Self {
        chain(own, inner)
    }
}
