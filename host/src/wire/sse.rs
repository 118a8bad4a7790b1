//! Server-sent events, split as they arrive and kept as the bytes that they came in.

use std::borrow::Cow;

use bytes::{Bytes, BytesMut};

const LARGE_EVENT_BYTES: usize = 64 << 10;

/// One event, with the blank line that ends it.
#[derive(Clone, Debug)]
pub(crate) struct Event(pub Bytes);

impl Event {
    pub fn new(name: Option<&str>, json: &str) -> Self {
        let name = name.map(|name| format!("event: {name}\n")).unwrap_or_default();
        // JSON that was indented has line ends, though none inside a string.
        Self(format!("{name}data: {}\n\n", json.replace(['\r', '\n'], " ")).into())
    }

    fn field<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
        let bytes = self.0.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&self.0);
        bytes.split(|byte| matches!(byte, b'\r' | b'\n')).filter_map(move |line| {
            let value = line.strip_prefix(name.as_bytes())?.strip_prefix(b":")?;
            Some(String::from_utf8_lossy(value.strip_prefix(b" ").unwrap_or(value)))
        })
    }

    /// Whether it takes more memory than a connection's own buffers do.
    pub fn is_large(&self) -> bool {
        self.0.len() > LARGE_EVENT_BYTES
    }

    pub fn name(&self) -> Option<Cow<'_, str>> {
        self.field("event").last()
    }

    /// Whether it has ended, and has only comments and blank lines.
    pub fn is_comment(&self) -> bool {
        let mut lines = self.0.split(|byte| matches!(byte, b'\r' | b'\n'));
        let endings: [&[u8]; 3] = [b"\n\n", b"\r\r", b"\n\r\n"];
        endings.iter().any(|ending| self.0.ends_with(ending))
            && lines.all(|line| line.first().is_none_or(|first| *first == b':'))
    }

    /// `None` for a comment.
    pub fn data(&self) -> Option<Cow<'_, str>> {
        self.field("data").reduce(|joined, line| joined + "\n" + line)
    }
}

/// Holds the start of an event until its end arrives.
#[derive(Default)]
pub(crate) struct Splitter {
    pending: BytesMut,
    /// No event ends before this, so a long one is scanned only once.
    scanned: usize,
}

impl Splitter {
    pub fn push(&mut self, chunk: &[u8]) {
        self.pending.extend_from_slice(chunk);
    }

    pub fn next_event(&mut self) -> Option<Event> {
        let bytes = &self.pending[..];
        let line_ends = memchr::memchr2_iter(b'\r', b'\n', &bytes[self.scanned..]);
        // A line may end in LF, CRLF or CR. The LF of a CRLF that comes late opens the next event.
        let end = line_ends.map(|found| self.scanned + found).find_map(|at| match bytes[at..] {
            [b'\n' | b'\r', b'\r', b'\n', ..] => Some(at + 3),
            [b'\n', b'\n' | b'\r', ..] | [b'\r', b'\r', ..] => Some(at + 2),
            _ => None,
        });
        self.scanned = end.map_or(bytes.len().saturating_sub(1), |_| 0);
        let event = Event(self.pending.split_to(end?).freeze());
        if event.is_large() {
            // Or the rest of the stream would keep that whole buffer.
            self.pending = BytesMut::from(&self.pending[..]);
        }
        Some(event)
    }

    pub fn pending_bytes(&self) -> usize {
        self.pending.len()
    }

    /// What is left when the stream has ended.
    pub fn finish(&mut self) -> Option<Event> {
        self.scanned = 0;
        Some(Event(self.pending.split().freeze())).filter(|rest| !rest.0.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::testing::seeded;

    proptest! {
        #![proptest_config(seeded(500))]

        #[test]
        fn events_are_the_same_wherever_the_chunks_end(
            lines in prop::collection::vec("data: [a-z]{0,5}", 1..6),
            line_end in prop::sample::select(&["\n", "\r\n", "\r"][..]),
            chunk_size in 1..20_usize,
        ) {
            let stream: String = lines.iter().map(|line| format!("{line}{line_end}{line_end}")).collect();
            let (mut splitter, mut events) = (Splitter::default(), Vec::new());
            for chunk in stream.as_bytes().chunks(chunk_size) {
                splitter.push(chunk);
                events.extend(std::iter::from_fn(|| splitter.next_event()).map(|event| String::from_utf8(event.0.into()).unwrap()));
            }
            prop_assert_eq!(events.iter().map(|event| event.trim_matches(['\r', '\n'])).collect::<Vec<_>>(), lines);
            let rest = splitter.finish().map(|rest| String::from_utf8(rest.0.into()).unwrap());
            prop_assert_eq!(events.concat() + &rest.unwrap_or_default(), stream);
        }
    }
}
