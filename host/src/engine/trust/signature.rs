//! Detached minisign signatures of plugin files.

use std::path::Path;

use crate::base::diagnostic::{Code, Error, Result};
use crate::base::minisign::Signature;
use crate::base::text::printable;
use crate::engine::config::TrustConfig;
use crate::engine::plugin::{Plugin, default_name};

/// The name that counts is the one that the plugin is loaded under, which for Markdown may be its
/// file's. Renaming a file must gain nothing, such as another plugin's place or grants.
pub(crate) fn check(
    trust: &TrustConfig,
    path: &Path,
    plugin: &Plugin,
    signature_file: &Option<Result<Vec<u8>>>,
) -> Result<()> {
    if !trust.needs_signatures() {
        return Ok(());
    }
    let path = path.display();
    let refuse = |code, problem: &str| {
        Error::new(code, format!("is refused: {problem}")).with_hint(format!(
            "if this is a real upgrade, install the vendor's {path}.minisig with it, or review it and sign it with `minisign -Sm {path}`"
        ))
    };
    let invalid = |problem: &str| refuse(Code::SIGNATURE_INVALID, problem);
    let bytes = match signature_file {
        Some(Ok(bytes)) => bytes,
        Some(Err(error)) if error.code() != Code::FILE_MISSING => return Err(error.clone()),
        _ => return Err(refuse(Code::SIGNATURE_MISSING, "it has no .minisig file")),
    };
    let signature = Signature::parse(bytes)
        .ok_or_else(|| invalid("its .minisig file is not a minisign signature"))?;
    // Anyone can give a key another's id, so each key with that id is tried.
    let mut named = trust.all_keys().filter(|key| key.is_named_by(&signature)).peekable();
    if named.peek().is_none() {
        return Err(invalid("it is signed by a key that is not trusted").with_hint(
            "if you trust its signer, add their public key to `keys` under `[trust]` or `[trust.publishers.NAME]`",
        ));
    }
    let signer = named
        .find(|key| key.verifies(plugin.bytes(), &signature))
        .ok_or_else(|| invalid("it or its signature has changed since signing"))?;
    if let Some(signed) = signature.file_name()
        && default_name(Path::new(&signed)) != plugin.name()
        && plugin.is_named_by_file()
    {
        let problem = format!("it has no `name`, and was signed as {}", printable(&signed, 255));
        return Err(invalid(&problem).with_hint("give the file that name, or sign it again"));
    }
    trust.objection(signer, plugin.name()).map_or(Ok(()), |objection| {
        Err(invalid(&printable(&objection, 400)).with_hint(
            "get the plugin from its own publisher, or correct `plugins` under `[trust.publishers.NAME]`",
        ))
    })
}
