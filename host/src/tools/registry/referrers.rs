//! Signatures as artifacts that refer to a plugin's. A registry that does not list referrers has
//! their index under a tag, which clients keep.

use serde_json::json;

use super::artifact::{Artifact, SIGNATURE, layers_of, signature_layer};
use super::oci::{self, Index};
use super::repository::{Repository, checked, from_json, if_published};
use crate::base::diagnostic::Result;
use crate::base::minisign::SIGNATURE_BYTES;

/// A publisher who changes keys signs again, but not often.
const MAX_SIGNATURES: usize = 8;

/// Those of the manifest with this digest, the last listed first.
pub(super) fn signatures(repository: &Repository, subject: &str) -> Result<Vec<Vec<u8>>> {
    let index = match repository.referrers(subject)? {
        None => tagged_index(repository, subject)?,
        Some(json) => Some(from_json(&json, "index")?),
    };
    let entries = index.iter().flat_map(|index: &Index| index.manifests.iter().rev());
    let entries = entries.filter(|entry| entry.artifact_type.as_deref() == Some(SIGNATURE));
    let mut found = Vec::new();
    for entry in entries.take(MAX_SIGNATURES) {
        // An index that clients keep may list what has been deleted.
        if let Some(manifest) = if_published(repository.manifest(checked(&entry.digest)?))?
            && let Some(layer) = signature_layer(&layers_of(&manifest)?)
        {
            found.push(repository.blob(layer, SIGNATURE_BYTES)?);
        }
    }
    Ok(found)
}

pub(super) fn attach(
    repository: &Repository,
    signature: &Artifact<'_>,
    subject: &str,
) -> Result<()> {
    if signature.upload(repository)? {
        return Ok(());
    }
    let others = tagged_index(repository, subject)?.into_iter().flat_map(|index| index.manifests);
    let others = others.filter(|entry| entry.digest != signature.digest());
    let own = json!({
        "mediaType": oci::MANIFEST,
        "digest": signature.digest(),
        "size": signature.json.len(),
        "artifactType": SIGNATURE,
    });
    let entries: Vec<_> = others.map(|entry| json!(entry)).chain([own]).collect();
    let index = json!({ "schemaVersion": 2, "mediaType": oci::INDEX, "manifests": entries });
    let (tag, index) = (index_tag(subject), index.to_string());
    repository.put_manifest(&tag, oci::INDEX, index.as_bytes()).map(drop)
}

fn tagged_index(repository: &Repository, subject: &str) -> Result<Option<Index>> {
    let json = if_published(repository.manifest(&index_tag(subject)))?;
    json.map(|json| from_json(&json, "index")).transpose()
}

fn index_tag(subject: &str) -> String {
    subject.replace(':', "-")
}
