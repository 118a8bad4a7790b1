//! How a plugin and its signature lie in a registry. The same file always gives the same manifest.

use std::collections::BTreeMap;

use serde_json::json;

use super::oci::{self, Descriptor, Manifest, ManifestOrIndex};
use super::repository::{Repository, from_json};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::digest::fingerprint;
use crate::base::text::printable;
use crate::engine::plugin::Plugin;

/// The CNCF Wasm layout has this config and one such layer.
const WASM_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const WASM: &str = "application/wasm";
/// What `wasm-to-oci` and the tools that follow it call a layer.
const WASM_TO_OCI: &str = "application/vnd.wasm.content.layer.v1+wasm";
const MARKDOWN: &str = "text/markdown";
const MARKDOWN_PLUGIN: &str = "application/vnd.prompt-host.plugin.v1";
const EMPTY_CONFIG: &str = "application/vnd.oci.empty.v1+json";
pub(super) const SIGNATURE: &str = "application/vnd.prompt-host.minisig.v1";

const TITLE: &str = "org.opencontainers.image.title";
const VERSION: &str = "org.opencontainers.image.version";
const DESCRIPTION: &str = "org.opencontainers.image.description";

/// A manifest with one layer, ready to push.
pub(super) struct Artifact<'a> {
    pub json: Vec<u8>,
    config: Vec<u8>,
    layer: &'a [u8],
}

impl<'a> Artifact<'a> {
    pub fn of_plugin(plugin: &'a Plugin) -> Self {
        let config = plugin.outline().map(|outline| {
            json!({
                "created": "1970-01-01T00:00:00Z",
                "architecture": "wasm",
                "os": "wasip2",
                "layerDigests": [fingerprint(plugin.bytes())],
                "component": { "exports": outline.exports, "imports": outline.imports },
            })
        });
        let about = [
            (VERSION.into(), plugin.manifest.version.to_string()),
            (DESCRIPTION.into(), plugin.manifest.description.clone()),
        ];
        let media_type = if config.is_some() { WASM } else { MARKDOWN };
        let manifest = Manifest {
            artifact_type: config.is_none().then(|| MARKDOWN_PLUGIN.into()),
            layers: vec![titled(media_type, plugin.bytes(), plain_file_name(plugin))],
            annotations: Some(about.into()),
            ..Manifest::default()
        };
        Self::new(manifest, config.map(|config| config.to_string()), plugin.bytes())
    }

    /// An artifact of its own, since readers of the Wasm layout refuse a second layer.
    pub fn of_signature(signature: &'a [u8], plugin: &Plugin, subject: &[u8]) -> Self {
        let manifest = Manifest {
            artifact_type: Some(SIGNATURE.into()),
            layers: vec![titled(SIGNATURE, signature, plain_file_name(plugin) + ".minisig")],
            subject: Some(descriptor(&media_type_of(subject), subject)),
            ..Manifest::default()
        };
        Self::new(manifest, None, signature)
    }

    fn new(mut manifest: Manifest, wasm_config: Option<String>, layer: &'a [u8]) -> Self {
        let (media_type, config) = match wasm_config {
            Some(config) => (WASM_CONFIG, config.into_bytes()),
            None => (EMPTY_CONFIG, b"{}".into()),
        };
        manifest.schema_version = 2;
        manifest.media_type = Some(oci::MANIFEST.into());
        manifest.config = descriptor(media_type, &config);
        Self { json: serde_json::to_vec(&manifest).expect("a manifest is JSON"), config, layer }
    }

    pub fn digest(&self) -> String {
        fingerprint(&self.json)
    }

    /// Stores it with no tag, and says whether the registry has listed it under its subject.
    pub fn upload(&self, repository: &Repository) -> Result<bool> {
        repository.put_blob(self.layer)?;
        repository.put_blob(&self.config)?;
        let reply = repository.put_manifest(&self.digest(), oci::MANIFEST, &self.json)?;
        Ok(reply.header("oci-subject").is_some())
    }
}

pub(super) fn extension_of(plugin: &Plugin) -> &'static str {
    if plugin.outline().is_some() { "wasm" } else { "md" }
}

fn plain_file_name(plugin: &Plugin) -> String {
    format!("{}.{}", plugin.name(), extension_of(plugin))
}

fn descriptor(media_type: &str, bytes: &[u8]) -> Descriptor {
    Descriptor {
        media_type: media_type.into(),
        digest: fingerprint(bytes),
        size: bytes.len() as i64,
        ..Descriptor::default()
    }
}

fn titled(media_type: &str, bytes: &[u8], title: String) -> Descriptor {
    let annotations = Some(BTreeMap::from([(TITLE.into(), title)]));
    Descriptor { annotations, ..descriptor(media_type, bytes) }
}

pub(super) fn media_type_of(manifest: &[u8]) -> String {
    let manifest = serde_json::from_slice::<Manifest>(manifest).ok();
    manifest.and_then(|it| it.media_type).unwrap_or_else(|| oci::MANIFEST.into())
}

/// Whether the manifest's plugin is this very file.
pub(super) fn holds(manifest: &[u8], plugin: &Plugin) -> bool {
    let layers = layers_of(manifest).unwrap_or_default();
    plugin_layer(&layers).is_ok_and(|layer| layer.digest == fingerprint(plugin.bytes()))
}

pub(super) fn layers_of(manifest: &[u8]) -> Result<Vec<Descriptor>> {
    match from_json(manifest, "manifest")? {
        ManifestOrIndex::Manifest(manifest) => Ok(manifest.layers),
        ManifestOrIndex::Index(_) => Err(no_plugin("it is an index of images".into())),
    }
}

/// The one component or, with none, the one Markdown file.
pub(super) fn plugin_layer(layers: &[Descriptor]) -> Result<&Descriptor> {
    let kinds = [(&[WASM, WASM_TO_OCI][..], ".wasm"), (&[MARKDOWN], ".md")];
    for (media_types, extension) in kinds {
        let found: Vec<_> = layers.iter().filter(|it| is_a(it, media_types, extension)).collect();
        match found[..] {
            [] => {}
            [layer] => return Ok(layer),
            _ => return Err(no_plugin(format!("it has {} {extension} files", found.len()))),
        }
    }
    let types: Vec<&str> = layers.iter().map(|layer| layer.media_type.as_str()).collect();
    Err(no_plugin(format!("its layers are [{}]", printable(&types.join(", "), 200))))
}

pub(super) fn signature_layer(layers: &[Descriptor]) -> Option<&Descriptor> {
    layers.iter().find(|layer| is_a(layer, &[SIGNATURE], ".minisig"))
}

/// Unless it is told a type, `oras` calls every file a tar. A title is never used as a path.
fn is_a(layer: &Descriptor, media_types: &[&str], extension: &str) -> bool {
    let title = layer.annotations.as_ref().and_then(|all| all.get(TITLE));
    let title = title.map(|it| it.to_ascii_lowercase());
    media_types.contains(&&*layer.media_type) || title.is_some_and(|it| it.ends_with(extension))
}

fn no_plugin(reason: String) -> Error {
    Error::new(Code::NOT_A_PLUGIN, format!("this image is not a plugin: {reason}"))
        .with_hint("check the repository and the tag; `host push` publishes a plugin")
}
