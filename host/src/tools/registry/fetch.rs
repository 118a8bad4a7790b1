//! Gets a plugin and its signatures into memory. Nothing here runs its code or writes a file.

use std::path::Path;
use std::sync::Arc;

use reqwest::{Method, Url};
use semver::Version;

use super::artifact::{Artifact, holds, layers_of, plugin_layer, signature_layer};
use super::http::{Http, Network, Request};
use super::oci::Descriptor;
use super::referrers;
use super::repository::{Access, Repository};
use super::source::{Address, Source, version_of};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::digest::fingerprint;
use crate::base::files::read_bytes;
use crate::base::minisign::SIGNATURE_BYTES;
use crate::engine::plugin::{Plugin, default_name};
use crate::engine::trust::lock::Pin;

/// Releases that are tried, newest first, for one that this host can run.
const MAX_RELEASES_TRIED: usize = 10;
/// What a Markdown plugin is called here if it would take its file's name.
const NO_NAME: &str = "name-not-given";

pub(super) struct Download {
    pub plugin: Arc<Plugin>,
    /// The contents of `.minisig` files, none of them checked.
    pub signatures: Vec<Vec<u8>>,
}

pub(super) struct Fetcher {
    pub network: Network,
    pub plugin_bytes: usize,
}

impl Fetcher {
    /// From a repository with no tag, the newest release.
    pub fn fetch(&self, source: &Source) -> Result<Download> {
        match source {
            Source::File(path) => from_file(path, self.plugin_bytes, Some(path)).map_err(|error| {
                let first = path.ancestors().filter(|it| *it != Path::new("")).last();
                match first.is_some_and(|it| it != path && !it.exists()) {
                    true => error.with_hint("if it is in a registry, write `oci://` before it"),
                    false => error,
                }
            }),
            Source::Web(url) => self.download(url).map_err(|error| error.at(source)),
            Source::Registry(address) => self.pull(address).map_err(|error| error.at(source)),
        }
    }

    /// The file that `pin` is for, wherever its tag has moved.
    pub fn pinned(&self, source: &Source, pin: &Pin) -> Result<Download> {
        let download = match source {
            Source::Registry(address) => self.pull_pinned(address, pin).map_err(|it| it.at(source)),
            _ => self.fetch(source),
        }?;
        match Pin::of(&download.plugin) {
            found if found == *pin => Ok(download),
            found => Err(Error::new(Code::NOT_PUBLISHED, format!("{source} now has {found}"))
                .with_hint("restore the file, or move the pin with `host lock NAME`")),
        }
    }

    fn pull_pinned(&self, address: &Address, pin: &Pin) -> Result<Download> {
        let repository = Repository::open(address, Access::Pull, &self.network)?;
        let layer = Descriptor { digest: format!("sha256:{}", pin.sha256), ..Default::default() };
        let plugin = read_plugin(repository.blob(&layer, self.plugin_bytes)?)?;
        // With no tag left on it, its signatures are on the manifest that `host push` made.
        let mut manifest = Artifact::of_plugin(&plugin).json;
        for tag in repository.tags_of(&pin.version)? {
            manifest = Some(repository.manifest(&tag)?)
                .filter(|it| holds(it, &plugin))
                .unwrap_or(manifest);
        }
        Ok(Download { signatures: signatures_of(&repository, &manifest)?, plugin })
    }

    pub fn releases(&self, address: &Address) -> Result<Releases> {
        let repository = Repository::open(address, Access::Pull, &self.network)?;
        let tags = repository.tags()?.into_iter();
        let mut tags: Vec<_> = tags.filter_map(|tag| Some((version_of(&tag)?, tag))).collect();
        tags.sort_by(|a, b| b.cmp(a));
        Ok(Releases { repository, tags, plugin_bytes: self.plugin_bytes })
    }

    fn pull(&self, address: &Address) -> Result<Download> {
        if let Some(reference) = address.digest.as_ref().or(address.tag.as_ref()) {
            let repository = Repository::open(address, Access::Pull, &self.network)?;
            return pull(&repository, reference, self.plugin_bytes);
        }
        self.releases(address)?.newest(|version| version.pre.is_empty())?.ok_or_else(|| {
            Error::new(Code::NOT_PUBLISHED, "no tag is a released version, such as 1.0.0")
                .with_hint("name the tag, as in oci://REGISTRY/REPO:TAG")
        })
    }

    fn download(&self, url: &Url) -> Result<Download> {
        let http = Http::new(&self.network, url)?;
        let get = |url, limit| http.send(Request { limit, ..Request::new(Method::GET, url) });
        let file = get(url.clone(), self.plugin_bytes)?.or_error().map_err(|error| {
            error
                .with_hint("check the URL; for a file behind a login, download it and add the file")
        })?;
        let plugin = read_plugin(file.body)?;
        let mut beside = url.clone();
        beside.set_path(&format!("{}.minisig", url.path()));
        // For a file that is not there, object stores answer 403, and some sites their front page.
        let signature = match get(beside, SIGNATURE_BYTES) {
            Err(error) if error.code() == Code::FILE_TOO_LARGE => None,
            Ok(reply) if matches!(reply.status.as_u16(), 400..=407 | 410) => None,
            reply => Some(reply?.or_error()?),
        };
        Ok(Download { plugin, signatures: Vec::from_iter(signature.map(|reply| reply.body)) })
    }
}

/// The tags of a repository that are versions.
pub(super) struct Releases {
    repository: Repository,
    /// Newest first.
    tags: Vec<(Version, String)>,
    plugin_bytes: usize,
}

impl Releases {
    pub fn versions(&self) -> impl Iterator<Item = &Version> {
        self.tags.iter().map(|(version, _)| version)
    }

    /// The newest wanted one that this host can run. If all need another host, that is the error.
    pub fn newest(&self, is_wanted: impl Fn(&Version) -> bool) -> Result<Option<Download>> {
        let mut wrong_host = None;
        for (_, tag) in self.tags.iter().filter(|it| is_wanted(&it.0)).take(MAX_RELEASES_TRIED) {
            match pull(&self.repository, tag, self.plugin_bytes).map_err(|error| error.at(tag)) {
                Err(error) if error.code() == Code::HOST_VERSION => wrong_host = Some(error),
                outcome => return outcome.map(Some),
            }
        }
        wrong_host.map_or(Ok(None), Err)
    }
}

fn pull(repository: &Repository, reference: &str, plugin_bytes: usize) -> Result<Download> {
    let manifest = repository.manifest(reference)?;
    let layers = layers_of(&manifest)?;
    let plugin = read_plugin(repository.blob(plugin_layer(&layers)?, plugin_bytes)?)?;
    // Or an old release with a good signature could be passed off as an upgrade.
    let version = &plugin.manifest.version;
    if version_of(reference).is_some_and(|tagged| tagged.cmp_precedence(version).is_ne()) {
        return Err(Error::new(Code::WRONG_PLUGIN, format!("this tag holds version {version}")));
    }
    Ok(Download { plugin, signatures: signatures_of(repository, &manifest)? })
}

/// Those that were attached later come before the one that it was pushed with.
fn signatures_of(repository: &Repository, manifest: &[u8]) -> Result<Vec<Vec<u8>>> {
    let mut signatures = referrers::signatures(repository, &fingerprint(manifest))?;
    if let Some(layer) = signature_layer(&layers_of(manifest)?) {
        signatures.push(repository.blob(layer, SIGNATURE_BYTES)?);
    }
    Ok(signatures)
}

/// With the `.minisig` beside it, if there is one. A Markdown plugin with no name of its own takes
/// that of `namesake`.
pub(super) fn from_file(
    path: &Path,
    plugin_bytes: usize,
    namesake: Option<&Path>,
) -> Result<Download> {
    let plugin = read_named(read_bytes(path, plugin_bytes)?, namesake.map(default_name));
    let signatures = match read_bytes(&path.with_added_extension("minisig"), SIGNATURE_BYTES) {
        Err(error) if error.code() == Code::FILE_MISSING => Vec::new(),
        read => vec![read?],
    };
    Ok(Download { plugin: plugin.map_err(|error| error.at(path.display()))?, signatures })
}

/// The bytes alone say what it is and what it is called, since only they are signed.
fn read_plugin(bytes: Vec<u8>) -> Result<Arc<Plugin>> {
    read_named(bytes, None)
}

fn read_named(bytes: Vec<u8>, default_name: Option<String>) -> Result<Arc<Plugin>> {
    let plugin = match bytes.starts_with(b"\0asm") {
        true => Some(Plugin::from_component(bytes.into())?),
        false => Plugin::from_markdown(default_name.as_deref().unwrap_or(NO_NAME), bytes)?,
    };
    let plugin = plugin.ok_or_else(|| {
        Error::new(Code::NOT_A_PLUGIN, "this is neither a component nor Markdown with front matter")
            .with_hint("give the plugin's own file, and not a page or an archive that has it")
    })?;
    if plugin.name() == NO_NAME {
        let error = Error::new(Code::INVALID_MANIFEST, "the front matter has no `name`");
        return Err(
            error.with_hint("a published plugin has no file name to go by, so give it a `name`")
        );
    }
    Ok(Arc::new(plugin))
}
