//! Detached minisign signatures of plugin files.

use std::path::Path;

use minisign_verify::{Error as Mismatch, Signature};

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::decode_lossy;
use crate::engine::config::TrustedKey;
use crate::engine::plugin::Plugin;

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
