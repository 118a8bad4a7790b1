//! A request's body, and what it holds under its `Content-Encoding`.

use std::io::Read;

use axum::http::{HeaderMap, header};
use bytes::Bytes;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::text::{byte_size, printable};

/// Each costs up to the whole limit in work, and no client needs more.
const MAX_CODINGS: usize = 2;
/// A frame costs work even if it is empty.
const MAX_ZSTD_FRAMES: usize = 10_000;

/// A client's body.
pub(crate) struct Payload {
    /// As it arrived. This is what goes on if we change nothing.
    pub original: Bytes,
    /// An error says why it cannot be read. One that is too large has been refused before.
    pub decoded: Result<Bytes>,
}

impl From<Bytes> for Payload {
    fn from(plain: Bytes) -> Self {
        Self { original: plain.clone(), decoded: Ok(plain) }
    }
}

/// The content codings of a message, in the order in which they were applied.
pub(crate) struct Codings(Vec<String>);

impl Codings {
    /// `None` for a plain body.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let lists = headers.get_all(header::CONTENT_ENCODING).iter();
        let names = lists.flat_map(|list| list.as_bytes().split(|byte| *byte == b','));
        let names = names.map(|name| String::from_utf8_lossy(name).trim().to_ascii_lowercase());
        let names: Vec<_> = names.filter(|name| !matches!(&**name, "" | "identity")).collect();
        (!names.is_empty()).then_some(Self(names))
    }

    /// Fails with `request-too-large` as soon as more than `limit` bytes come out, and with
    /// `undecodable-body` for all else.
    pub fn decode(&self, body: &[u8], limit: usize) -> Result<Vec<u8>> {
        if self.0.len() > MAX_CODINGS {
            let message = format!("the body has more than {MAX_CODINGS} encodings");
            return Err(Error::new(Code::UNDECODABLE_BODY, message));
        }
        let mut decoded: Option<Vec<u8>> = None;
        for name in self.0.iter().rev() {
            decoded = Some(undo(name, decoded.as_deref().unwrap_or(body), limit)?);
        }
        Ok(decoded.unwrap_or_default())
    }
}

fn undo(coding: &str, body: &[u8], limit: usize) -> Result<Vec<u8>> {
    let undecodable = |message: String| Error::new(Code::UNDECODABLE_BODY, message);
    let outcome = match coding {
        "gzip" | "x-gzip" => read_within(MultiGzDecoder::new(body), limit),
        "deflate" => read_within(ZlibDecoder::new(body), limit),
        "zstd" => read_zstd(body, limit),
        _ => {
            let name = printable(coding, 40);
            return Err(undecodable(format!("the body's encoding `{name}` is not supported")));
        }
    };
    outcome.map_err(|fault| match fault {
        Fault::Damaged => undecodable(format!("the body is not valid {coding}")),
        Fault::TooLarge => Error::new(
            Code::REQUEST_TOO_LARGE,
            format!("the decoded body is larger than the limit of {}", byte_size(limit)),
        ),
    })
}

enum Fault {
    Damaged,
    TooLarge,
}

fn read_within(decoder: impl Read, limit: usize) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    let mut bounded = decoder.take((limit as u64).saturating_add(1));
    bounded.read_to_end(&mut plain).map_err(|_| Fault::Damaged)?;
    if plain.len() > limit { Err(Fault::TooLarge) } else { Ok(plain) }
}

/// Not through `Read`, which would fill a window of the sender's choice before it gave a byte.
fn read_zstd(mut rest: &[u8], limit: usize) -> Result<Vec<u8>, Fault> {
    let mut plain = Vec::new();
    for _ in 0..MAX_ZSTD_FRAMES {
        let mut frame = FrameDecoder::new();
        // A new decoder sets no memory aside for its window.
        frame.set_max_window_size(u64::MAX);
        match frame.init(&mut rest) {
            Ok(()) => plain.extend(read_zstd_frame(frame, &mut rest, limit - plain.len())?),
            Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                length,
                ..
            })) => rest = rest.get(length as usize..).ok_or(Fault::Damaged)?,
            Err(_) => return Err(Fault::Damaged),
        }
        if rest.is_empty() {
            return Ok(plain);
        }
    }
    Err(Fault::Damaged)
}

fn read_zstd_frame(
    mut frame: FrameDecoder,
    rest: &mut &[u8],
    room: usize,
) -> Result<Vec<u8>, Fault> {
    let enough = BlockDecodingStrategy::UptoBytes(room.saturating_add(1));
    let is_finished = frame.decode_blocks(rest, enough).map_err(|_| Fault::Damaged)?;
    if !is_finished || frame.can_collect() > room {
        return Err(Fault::TooLarge);
    }
    let plain = frame.collect().unwrap_or_default();
    let given = frame.get_checksum_from_data();
    if given.is_some() && given != frame.get_calculated_checksum() {
        return Err(Fault::Damaged);
    }
    Ok(plain)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use ruzstd::encoding::{CompressionLevel, compress_to_vec};

    use super::*;
    use crate::base::testing::seeded;

    const SKIPPABLE: &[u8] = b"\x50\x2a\x4d\x18\x02\0\0\0ab";

    fn zstd(plain: &[u8]) -> Vec<u8> {
        compress_to_vec(plain, CompressionLevel::Fastest)
    }

    fn code_of(body: &[u8], limit: usize) -> Code {
        undo("zstd", body, limit).unwrap_err().code()
    }

    #[test]
    fn zstd_frames_are_joined_and_share_the_limit() {
        let body = [&zstd(b"one "), SKIPPABLE, &zstd(b"two")].concat();
        assert_eq!(undo("zstd", &body, 7).unwrap(), b"one two");
        assert_eq!(code_of(&body, 6), Code::REQUEST_TOO_LARGE);
        assert!(undo("zstd", &SKIPPABLE.repeat(MAX_ZSTD_FRAMES), 7).is_ok());
        assert_eq!(code_of(&SKIPPABLE.repeat(MAX_ZSTD_FRAMES + 1), 7), Code::UNDECODABLE_BODY);
    }

    #[test]
    fn a_wrong_checksum_is_damage() {
        let mut body = zstd(b"one");
        *body.last_mut().unwrap() ^= 1;
        assert_eq!(code_of(&body, 100), Code::UNDECODABLE_BODY);
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_damaged_body_gives_an_error_or_its_own_text(at: prop::sample::Index, byte: u8) {
            let plain = b"Export the rows. Export the rest of the rows. ".repeat(40);
            let mut body = zstd(&plain);
            *at.get_mut(&mut body) = byte;
            prop_assert!(undo("zstd", &body, 4000).ok().is_none_or(|text| text == plain));
        }
    }
}
