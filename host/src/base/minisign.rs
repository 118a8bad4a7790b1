//! Minisign's public keys and signature files. They are read as bytes, since a signed comment is
//! in whatever encoding its author's shell had.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cryptoxide::ed25519;
use cryptoxide::hashing::blake2b_512;
use encoding_rs::{Encoding, UTF_8};

/// Four lines, of which two are comments.
pub(crate) const SIGNATURE_BYTES: usize = 32 << 10;

/// Ed25519 of the file itself, as early releases of minisign signed.
const OF_FILE: &[u8; 2] = b"Ed";
/// Ed25519 of the file's BLAKE2b-512.
const OF_DIGEST: &[u8; 2] = b"ED";
const SIGNED_COMMENT: &[u8] = b"trusted comment: ";

type KeyId = [u8; 8];

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PublicKey {
    id: KeyId,
    key: [u8; 32],
}

pub(crate) struct Signature {
    algorithm: [u8; 2],
    key_id: KeyId,
    of_contents: [u8; 64],
    comment: Vec<u8>,
    /// Of `of_contents` and `comment`.
    of_comment: [u8; 64],
}

impl PublicKey {
    /// From a `.pub` file, or its last line.
    pub fn parse(text: &str) -> Option<Self> {
        let (_, id, key) = fields(text.trim().rsplit(['\n', '\r']).next()?.as_bytes())?;
        Some(Self { id, key })
    }

    /// Whether the signature claims to be by this key, which proves nothing.
    pub fn is_named_by(&self, signature: &Signature) -> bool {
        self.id == signature.key_id
    }

    pub fn verifies(&self, contents: &[u8], signature: &Signature) -> bool {
        let digest = (signature.algorithm == *OF_DIGEST).then(|| blake2b_512(contents));
        let message = digest.as_ref().map_or(contents, |digest| digest);
        let with_comment = [&signature.of_contents[..], &signature.comment].concat();
        self.is_named_by(signature)
            && ed25519::verify(message, &self.key, &signature.of_contents)
            && ed25519::verify(&with_comment, &self.key, &signature.of_comment)
    }
}

impl Signature {
    /// From a whole `.minisig` file.
    pub fn parse(file: &[u8]) -> Option<Self> {
        let decoded = Encoding::for_bom(file).map(|_| UTF_8.decode(file).0);
        let file = decoded.as_ref().map_or(file, |text| text.as_bytes());
        let lines = file.trim_ascii_start().split(|byte| *byte == b'\n');
        let mut lines = lines.map(|line| line.strip_suffix(b"\r").unwrap_or(line)).skip(1);
        let (algorithm, key_id, of_contents) = fields(lines.next()?)?;
        let comment = lines.next()?.strip_prefix(SIGNED_COMMENT)?.into();
        let of_comment = from_base64(lines.next()?)?.try_into().ok()?;
        Some(Self { algorithm, key_id, of_contents, comment, of_comment })
    }

    /// The name that the file had, which minisign signs unless it is given another comment.
    pub fn file_name(&self) -> Option<String> {
        let comment = String::from_utf8_lossy(&self.comment);
        comment.split('\t').find_map(|field| field.strip_prefix("file:")).map(String::from)
    }
}

/// A key and a signature both start with an algorithm and a key's id.
fn fields<const N: usize>(line: &[u8]) -> Option<([u8; 2], KeyId, [u8; N])> {
    let bytes = from_base64(line)?;
    let (algorithm, rest) = bytes.split_first_chunk()?;
    let (id, rest) = rest.split_first_chunk()?;
    [OF_FILE, OF_DIGEST].contains(&algorithm).then_some((*algorithm, *id, rest.try_into().ok()?))
}

fn from_base64(line: &[u8]) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(line.trim_ascii()).ok()
}
