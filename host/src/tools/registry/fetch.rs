//! Gets a plugin and its signatures into memory. Nothing here runs its code or writes a file.

use std::path::Path;
use std::sync::Arc;

use reqwest::{Method, Url};
use semver::Version;

use super::artifact::{layers_of, plugin_layer, signature_layer};
use super::http::{Http, Network, Request};
use super::referrers;
use super::repository::{Access, Repository, digest_of};
use super::source::{Address, Source, version_of};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::files::read_bytes;
use crate::base::minisign::SIGNATURE_BYTES;
use crate::engine::plugin::Plugin;

/// Releases that are tried, newest first, for one that does not need a later host.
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
            Source::File(path) => from_file(path, self.plugin_bytes),
            Source::Web(url) => self.download(url).map_err(|error| error.at(source)),
            Source::Registry(address) => self.pull(address).map_err(|error| error.at(source)),
        }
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
        let reply = get(beside, SIGNATURE_BYTES)?;
        // Object stores answer 403 for a file that is not there.
        let signature = (!reply.status.is_client_error()).then(|| reply.or_error()).transpose()?;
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

    /// The newest wanted one that this host can run. If all need a later host, that is the error.
    pub fn newest(&self, is_wanted: impl Fn(&Version) -> bool) -> Result<Option<Download>> {
        let mut too_new = None;
        for (_, tag) in self.tags.iter().filter(|it| is_wanted(&it.0)).take(MAX_RELEASES_TRIED) {
            match pull(&self.repository, tag, self.plugin_bytes).map_err(|error| error.at(tag)) {
                Err(error) if error.code() == Code::HOST_VERSION => too_new = Some(error),
                outcome => return outcome.map(Some),
            }
        }
        too_new.map_or(Ok(None), Err)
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
    let signatures = match signature_layer(&layers) {
        Some(layer) => vec![repository.blob(layer, SIGNATURE_BYTES)?],
        None => referrers::signatures(repository, &digest_of(&manifest))?,
    };
    Ok(Download { plugin, signatures })
}

/// With the `.minisig` beside it, if there is one.
pub(super) fn from_file(path: &Path, plugin_bytes: usize) -> Result<Download> {
    let plugin = read_plugin(read_bytes(path, plugin_bytes)?);
    let signatures = match read_bytes(&path.with_added_extension("minisig"), SIGNATURE_BYTES) {
        Err(error) if error.code() == Code::FILE_MISSING => Vec::new(),
        read => vec![read?],
    };
    Ok(Download { plugin: plugin.map_err(|error| error.at(path.display()))?, signatures })
}

/// The bytes alone say what it is and what it is called, since only they are signed.
fn read_plugin(bytes: Vec<u8>) -> Result<Arc<Plugin>> {
    let plugin = match bytes.starts_with(b"\0asm") {
        true => Some(Plugin::from_component(bytes.into())?),
        false => Plugin::from_markdown(NO_NAME, bytes)?,
    };
    let plugin = plugin.ok_or_else(|| {
        Error::new(Code::NOT_A_PLUGIN, "this is neither a component nor Markdown with front matter")
            .with_hint("give the plugin's own file, and not a page or an archive that has it")
    })?;
    if plugin.name() == NO_NAME {
        let error = Error::new(Code::INVALID_MANIFEST, "the front matter has no `name`");
        return Err(error.with_hint("a plugin's file is renamed on its way, so give it a `name`"));
    }
    Ok(Arc::new(plugin))
}
