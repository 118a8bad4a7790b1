//! `host push`: validates a plugin, and publishes it with its signature.

use std::path::Path;

use oci_client::manifest::OCI_IMAGE_MEDIA_TYPE;

use super::artifact::{Artifact, layers_of, plugin_layer};
use super::fetch::{Download, from_file};
use super::http::Network;
use super::referrers;
use super::repository::{Access, Repository, digest_of, if_published};
use super::source::{Address, tag_of, version_of};
use crate::base::diagnostic::{Code, Error, Result};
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
}

pub(crate) fn push(
    builder: &HostBuilder,
    network: &Network,
    file: &Path,
    destination: &str,
) -> Result<Pushed> {
    let (address, tester) = (Address::from_url(destination)?, PluginTester::new(builder)?);
    let Download { plugin, mut signatures } = from_file(file, tester.limits().plugin_bytes)?;
    let (tag, minisig) = (tag_for(&address, &plugin)?, signatures.pop());
    let in_file = |error: Error| error.at(file.display());
    if let Some(minisig) = &minisig {
        if Signature::parse(minisig).is_none() {
            let message = "its .minisig file is not a minisign signature";
            let error = in_file(Error::new(Code::SIGNATURE_INVALID, message));
            return Err(error.with_hint("sign it again with `minisign -Sm FILE`"));
        }
        let (trust, read) = (builder.load_config()?.trust, Some(Ok(minisig.clone())));
        signature::check(&trust, file, &plugin, &read).map_err(in_file)?;
    }
    let faults = tester.faults_of(&plugin);
    if let Some(first) = faults.first() {
        let error = in_file(Error::new(first.code, "does not validate, so it was not pushed"));
        return Err(error.with_hint("`host validate FILE` shows every check").with_causes(faults));
    }

    let (artifact, tagged) =
        (Artifact::of_plugin(&plugin), format!("{}:{tag}", address.without_tag()));
    let publish = || {
        let repository = Repository::open(&address, Access::Push, network)?;
        check_unreleased(&repository, &tag, &plugin)?;
        artifact.upload(&repository)?;
        if let Some(minisig) = &minisig {
            let signature = Artifact::of_signature(minisig, &plugin, &artifact);
            referrers::attach(&repository, &signature, &artifact.digest())?;
        }
        // Last, so that nobody finds the version without its signature.
        repository.put_manifest(&tag, OCI_IMAGE_MEDIA_TYPE, &artifact.json)
    };
    publish().map_err(|error| error.at(&tagged))?;
    Ok(Pushed {
        plugin: format!("{} {}", plugin.name(), plugin.manifest.version),
        address: tagged,
        digest: artifact.digest(),
        is_signed: minisig.is_some(),
    })
}

fn tag_for(address: &Address, plugin: &Plugin) -> Result<String> {
    let version = &plugin.manifest.version;
    let tag = address.tag.clone().unwrap_or_else(|| tag_of(version));
    let problem = match version_of(&tag) {
        _ if address.digest.is_some() => "a push takes a tag, and not a digest".into(),
        Some(tagged) if tagged.cmp_precedence(version).is_ne() => {
            format!("the tag is {tag}, but the plugin's version is {version}")
        }
        _ => return Ok(tag),
    };
    Err(Error::invalid_option(problem)
        .with_hint("leave it out, or correct the manifest's `version`"))
}

/// A version never changes its bytes. Any other tag may move.
fn check_unreleased(repository: &Repository, tag: &str, plugin: &Plugin) -> Result<()> {
    if version_of(tag).is_some()
        && let Some(manifest) = if_published(repository.manifest(tag))?
        && plugin_layer(&layers_of(&manifest)?)?.digest != digest_of(plugin.bytes())
    {
        return Err(Error::new(Code::ALREADY_PUBLISHED, "is published already, with other bytes"));
    }
    Ok(())
}
