//! A streamed reply's events, split as they arrive and kept as the bytes that they came in.

use std::borrow::Cow;

use bytes::{Bytes, BytesMut};

use super::document::Document;

const LARGE_EVENT_BYTES: usize = 64 << 10;

/// How a stream sets its events apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Framing {
    /// Server-sent events.
    Events,
    /// One JSON object on each line.
    Lines,
    /// The objects of one JSON array.
    Array,
}

impl Framing {
    /// A server-sent error event, in this framing. An array is left open, since some clients skip an
    /// object that they do not know, and would take the reply as whole.
    pub fn error(self, event: Event, is_first: bool) -> Event {
        let json = event.data().unwrap_or_default().into_owned();
        match self {
            Self::Events => event,
            Self::Lines => Event(format!("{json}\n").into()),
            Self::Array => Event(format!("{}{json}", if is_first { '[' } else { ',' }).into()),
        }
    }

    /// Whether a whole stream can end with `rest`, which follows its last split event.
    pub fn may_end_with(self, rest: Option<&Event>) -> bool {
        match self {
            Self::Array => rest.is_some_and(|rest| rest.0.trim_ascii() == b"]"),
            // The last event may lack the line ends after it.
            Self::Events | Self::Lines => rest
                .and_then(Event::data)
                .is_none_or(|data| data == "[DONE]" || Document::parse(&data).is_ok()),
        }
    }
}

/// One event, with the line ends after it, or in an array with the `[` or `,` before it.
#[derive(Clone, Debug)]
pub(crate) struct Event(pub Bytes);

impl Event {
    pub fn new(name: Option<&str>, json: &str) -> Self {
        let name = name.map(|name| format!("event: {name}\n")).unwrap_or_default();
        // JSON that was indented has line ends, though none inside a string.
        Self(format!("{name}data: {}\n\n", json.replace(['\r', '\n'], " ")).into())
    }

    fn without_bom(&self) -> &[u8] {
        self.0.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&self.0)
    }

    fn field<'a>(&'a self, name: &'a str) -> impl Iterator<Item = Cow<'a, str>> {
        self.without_bom().split(|byte| matches!(byte, b'\r' | b'\n')).filter_map(move |line| {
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

    /// `None` for a comment. A bare object counts in any framing, since Google sends an error so.
    pub fn data(&self) -> Option<Cow<'_, str>> {
        let bytes = self.without_bom().trim_ascii();
        let bare =
            bytes.strip_prefix(b"[").or(bytes.strip_prefix(b",")).unwrap_or(bytes).trim_ascii();
        if bare.starts_with(b"{") {
            return Some(String::from_utf8_lossy(bare));
        }
        self.field("data").reduce(|joined, line| joined + "\n" + line)
    }
}

/// Holds the start of an event until its end arrives.
pub(crate) struct Splitter {
    pub framing: Framing,
    pending: BytesMut,
    /// No event ends before this, so a long one is scanned only once.
    scanned: usize,
    nesting: Nesting,
}

/// Where a scan of a JSON array stands.
#[derive(Default)]
struct Nesting {
    is_array: bool,
    depth: usize,
    in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    /// Takes the next byte, and says whether an object of the array ends with it.
    fn ends_item(&mut self, byte: u8) -> bool {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = self.in_string,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => {}
            b'[' | b'{' => {
                self.is_array |= self.depth == 0 && byte == b'[';
                self.depth += 1;
            }
            b']' | b'}' => {
                self.depth = self.depth.saturating_sub(1);
                return self.is_array && self.depth == 1;
            }
            _ => {}
        }
        false
    }
}

impl Splitter {
    pub fn new(framing: Framing) -> Self {
        Self { framing, pending: BytesMut::new(), scanned: 0, nesting: Nesting::default() }
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.pending.extend_from_slice(chunk);
    }

    /// An array's `]` is no event. It is left for [`Self::finish`], so it can be kept from the client.
    pub fn next_event(&mut self) -> Option<Event> {
        let (start, bytes) = (self.scanned, &self.pending[self.scanned..]);
        let end = match self.framing {
            // A line may end in LF, CRLF or CR. The LF of a CRLF that comes late opens the next event.
            Framing::Events => {
                memchr::memchr2_iter(b'\r', b'\n', bytes).find_map(|at| match bytes[at..] {
                    [b'\n' | b'\r', b'\r', b'\n', ..] => Some(at + 3),
                    [b'\n', b'\n' | b'\r', ..] | [b'\r', b'\r', ..] => Some(at + 2),
                    _ => None,
                })
            }
            Framing::Lines => memchr::memchr(b'\n', bytes).map(|at| at + 1),
            Framing::Array => {
                bytes.iter().position(|it| self.nesting.ends_item(*it)).map(|at| at + 1)
            }
        };
        // The last byte may be the first of a blank line's two.
        let undecided = usize::from(self.framing == Framing::Events);
        self.scanned = end.map_or(self.pending.len().saturating_sub(undecided), |_| 0);
        let event = Event(self.pending.split_to(start + end?).freeze());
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
            let (mut splitter, mut events) = (Splitter::new(Framing::Events), Vec::new());
            for chunk in stream.as_bytes().chunks(chunk_size) {
                splitter.push(chunk);
                events.extend(std::iter::from_fn(|| splitter.next_event()).map(|event| String::from_utf8(event.0.into()).unwrap()));
            }
            prop_assert_eq!(events.iter().map(|event| event.trim_matches(['\r', '\n'])).collect::<Vec<_>>(), lines);
            let rest = splitter.finish().map(|rest| String::from_utf8(rest.0.into()).unwrap());
            prop_assert_eq!(events.concat() + &rest.unwrap_or_default(), stream);
        }

        #[test]
        fn objects_are_the_same_wherever_the_chunks_end_and_half_of_one_is_no_end(
            texts in prop::collection::vec(r#"[\[\]{},"\\\né]{0,6}"#, 1..6),
            framing in prop::sample::select(&[Framing::Lines, Framing::Array][..]),
            chunk_size in 1..20_usize,
        ) {
            let objects = Vec::from_iter(texts.iter().map(|it| serde_json::json!({"a": [{"b": it}]}).to_string()));
            let stream = match framing {
                Framing::Array => format!(" [{}\n]\n", objects.join("\n,\r\n")),
                _ => objects.join("\r\n") + "\n",
            };
            let read = |bytes: &[u8]| {
                let (mut splitter, mut data) = (Splitter::new(framing), Vec::new());
                for chunk in bytes.chunks(chunk_size) {
                    splitter.push(chunk);
                    data.extend(std::iter::from_fn(|| splitter.next_event()).map(|it| it.data().unwrap().into_owned()));
                }
                (data, framing.may_end_with(splitter.finish().as_ref()))
            };
            prop_assert_eq!(read(stream.as_bytes()), (objects, true));
            prop_assert!(!read(&stream.as_bytes()[..stream.len() - 2]).1);
        }
    }
}
