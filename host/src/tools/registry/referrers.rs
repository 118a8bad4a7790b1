//! Signatures as artifacts that refer to a plugin's. A registry that does not list referrers has
//! their index under a tag, which clients keep.

use serde_json::json;

use super::artifact::{Artifact, SIGNATURE, layers_of, signature_layer};
use super::oci::{self, Descriptor, Index};
use super::repository::{Repository, checked, from_json, if_published};
use crate::base::diagnostic::Result;
use crate::base::minisign::SIGNATURE_BYTES;

/// A publisher who changes keys signs again, but not often.
const MAX_SIGNATURES: usize = 8;

/// Those of the manifest with this digest, the last listed first.
pub(super) fn signatures(repository: &Repository, subject: &str) -> Result<Vec<Vec<u8>>> {
    let listed = repository.referrers(subject)?;
    let listed = listed.map_or_else(|| listed_under_tag(repository, subject), Ok)?;
    let entries = listed.iter().rev();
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
    let others = listed_under_tag(repository, subject)?;
    // A tag that cannot be moved refuses even the same contents.
    if others.iter().any(|entry| entry.digest == signature.digest()) {
        return Ok(());
    }
    let own = json!({
        "mediaType": oci::MANIFEST,
        "digest": signature.digest(),
        "size": signature.json.len(),
        "artifactType": SIGNATURE,
    });
    let entries: Vec<_> = others.iter().map(|entry| json!(entry)).chain([own]).collect();
    let index = json!({ "schemaVersion": 2, "mediaType": oci::INDEX, "manifests": entries });
    let (tag, index) = (index_tag(subject), index.to_string());
    repository.put_manifest(&tag, oci::INDEX, index.as_bytes()).map(drop)
}

fn listed_under_tag(repository: &Repository, subject: &str) -> Result<Vec<Descriptor>> {
    let json = if_published(repository.manifest(&index_tag(subject)))?;
    json.map_or(Ok(Vec::new()), |json| Ok(from_json::<Index>(&json, "index")?.manifests))
}

fn index_tag(subject: &str) -> String {
    subject.replace(':', "-")
}
