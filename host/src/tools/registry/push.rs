//! `host push`: validates a plugin, and publishes it with its signature.

use std::path::Path;

use super::artifact::{Artifact, holds, media_type_of};
use super::fetch::{Download, from_file};
use super::http::Network;
use super::referrers;
use super::repository::{Access, Repository, if_published};
use super::source::{Address, tag_of, version_of};
use crate::base::diagnostic::{Code, Diagnostic, Error, Result};
use crate::base::digest::fingerprint;
use crate::base::minisign::Signature;
use crate::engine::host::HostBuilder;
use crate::engine::plugin::Plugin;
use crate::engine::trust::signature;
use crate::tools::vendor::PluginTester;

pub(crate) struct Pushed {
    /// As `NAME VERSION`.
    pub plugin: String,
    /// With the tag.
    pub address: String,
    /// Of the OCI manifest.
    pub digest: String,
    pub is_signed: bool,
    /// Whether the registry had this file already.
    pub was_published: bool,
    pub warnings: Vec<Diagnostic>,
}

pub(crate) fn push(
    builder: &HostBuilder,
    network: &Network,
    file: &Path,
    destination: &str,
) -> Result<Pushed> {
    let (address, tester) = (Address::from_url(destination)?, PluginTester::new(builder)?);
    let Download { plugin, mut signatures } = from_file(file, tester.limits().plugin_bytes, None)?;
    let (tag, minisig) = (tag_for(&address, &plugin)?, signatures.pop());
    let in_file = |error: Error| error.at(file.display());
    let mut warnings = Vec::new();
    if let Some(minisig) = &minisig {
        if Signature::parse(minisig).is_none() {
            let message = "its .minisig file is not a minisign signature";
            let error = in_file(Error::new(Code::SIGNATURE_INVALID, message));
            return Err(error.with_hint("sign it again with `minisign -Sm FILE`"));
        }
        let (trust, read) = (builder.load_config()?.trust, Some(Ok(minisig.clone())));
        signature::check(&trust, file, &plugin, &read).map_err(in_file)?;
        warnings.extend(stale_signature(file).filter(|_| !trust.needs_signatures()));
    }
    let faults = tester.faults_of(&plugin);
    if let Some(first) = faults.first() {
        let error = in_file(Error::new(first.code, "does not validate, so it was not pushed"));
        return Err(error.with_hint("`host validate FILE` shows every check").with_causes(faults));
    }

    let tagged = format!("{}:{tag}", address.without_tag());
    let publish = || -> Result<_> {
        let repository = Repository::open(&address, Access::Push, network)?;
        let (manifest, published_as) = match published_manifest(&repository, &tag, &plugin)? {
            Some((manifest, known)) => (manifest, Some(known)),
            None => {
                let artifact = Artifact::of_plugin(&plugin);
                artifact.upload(&repository)?;
                (artifact.json, None)
            }
        };
        if let Some(minisig) = &minisig {
            let signature = Artifact::of_signature(minisig, &plugin, &manifest);
            referrers::attach(&repository, &signature, &fingerprint(&manifest))?;
        }
        // Last, so that nobody finds the version without its signature. A tag that cannot be moved
        // refuses even the manifest that it has.
        if published_as.as_ref() != Some(&tag) {
            repository.put_manifest(&tag, &media_type_of(&manifest), &manifest)?;
        }
        Ok((fingerprint(&manifest), published_as.is_some()))
    };
    let (digest, was_published) = publish().map_err(|error| error.at(&tagged))?;
    Ok(Pushed {
        plugin: format!("{} {}", plugin.name(), plugin.manifest.version),
        address: tagged,
        digest,
        is_signed: minisig.is_some(),
        was_published,
        warnings,
    })
}

/// With no key to check a signature against, its age is the only clue.
fn stale_signature(file: &Path) -> Option<Diagnostic> {
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    (modified(&file.with_added_extension("minisig"))? < modified(file)?).then(|| {
        let file = file.display();
        let message = format!(
            "{file}.minisig is older than {file}, so it may be for an earlier version of the file"
        );
        Diagnostic::warning(Code::SIGNATURE_INVALID, message)
            .with_hint(format!("sign it with `minisign -Sm {file}`, and push it again"))
    })
}

fn tag_for(address: &Address, plugin: &Plugin) -> Result<String> {
    let version = &plugin.manifest.version;
    let tag = address.tag.clone().unwrap_or_else(|| tag_of(version));
    let problem = match version_of(&tag) {
        _ if address.digest.is_some() => "a push needs a tag, not a digest".into(),
        Some(tagged) if tagged.cmp_precedence(version).is_ne() => {
            format!("the tag is {tag}, but the plugin's version is {version}")
        }
        _ => return Ok(tag),
    };
    Err(Error::invalid_option(problem)
        .with_hint("leave it out, or correct the manifest's `version`"))
}

/// The manifest that has this file already, and its tag. Its signatures hang on it, so it is kept.
///
/// A version never changes its bytes, however its tag is spelt. Any other tag may move.
fn published_manifest(
    repository: &Repository,
    tag: &str,
    plugin: &Plugin,
) -> Result<Option<(Vec<u8>, String)>> {
    let others = repository.tags_of(&plugin.manifest.version)?;
    let mut kept = None;
    for known in [tag].into_iter().chain(others.iter().map(String::as_str).filter(|it| *it != tag))
    {
        match if_published(repository.manifest(known))? {
            Some(manifest) if holds(&manifest, plugin) => {
                kept = kept.or(Some((manifest, known.into())))
            }
            Some(_) if version_of(tag).is_some() => {
                let message = format!("is published already as {known}, with different contents");
                return Err(Error::new(Code::ALREADY_PUBLISHED, message));
            }
            _ => {}
        }
    }
    Ok(kept)
}
