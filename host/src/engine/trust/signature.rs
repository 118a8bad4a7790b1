//! Detached minisign signatures of plugin files.

use std::path::Path;

use minisign_verify::{Error as Mismatch, PublicKey, Signature};
use serde::Deserialize;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::decode_lossy;
use crate::engine::plugin::Plugin;

/// The last line of a `minisign.pub`, or the whole of it.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct TrustedKey(PublicKey);

impl TryFrom<String> for TrustedKey {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let line = text.trim().lines().next_back().unwrap_or_default();
        PublicKey::from_base64(line.trim()).map(Self).map_err(|_| {
            "not a minisign public key: give the last line of the .pub file, which starts with RW"
        })
    }
}

pub(super) fn check(
    keys: &[TrustedKey],
    path: &Path,
    plugin: &Plugin,
    signature_file: &Option<Result<Vec<u8>>>,
) -> Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let path = path.display();
    let refuse = |code, problem: &str| {
        Error::new(code, format!("is refused: {problem}")).with_hint(format!(
            "if this is a real upgrade, install the vendor's {path}.minisig with it, or review it and sign it with `minisign -Sm {path}`"
        ))
    };
    let bytes = match signature_file {
        Some(Ok(bytes)) => bytes,
        Some(Err(error)) if error.code() != Code::FILE_MISSING => return Err(error.clone()),
        _ => return Err(refuse(Code::SIGNATURE_MISSING, "it has no .minisig file")),
    };
    let signature = Signature::decode(decode_lossy(bytes).0.trim_start()).map_err(|_| {
        refuse(Code::SIGNATURE_INVALID, "its .minisig file is not a minisign signature")
    })?;
    let mut outcomes = keys.iter().map(|key| key.0.verify(plugin.bytes(), &signature, true));
    match outcomes.find(|outcome| !matches!(outcome, Err(Mismatch::UnexpectedKeyId))) {
        Some(Ok(())) => Ok(()),
        Some(Err(_)) => {
            Err(refuse(Code::SIGNATURE_INVALID, "it or its signature has changed since signing"))
        }
        None => Err(refuse(Code::SIGNATURE_INVALID, "it is signed by a key that is not trusted")
            .with_hint("if you trust its signer, add their public key to `keys` under `[trust]`")),
    }
}
