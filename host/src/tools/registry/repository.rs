//! One repository of an OCI registry: its tags, manifests and blobs, each checked against its digest.

use std::cell::RefCell;
use std::sync::Arc;

use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use reqwest::{Method, StatusCode, Url};
use semver::Version;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::auth::{Login, log_in};
use super::http::{Http, Network, Reply, Request, is_among, is_loopback};
use super::oci::{self, Descriptor, Index};
use super::source::{Address, api_host, version_of};
use crate::base::diagnostic::{Code, Error, Result};
use crate::base::digest::fingerprint;
use crate::base::files::too_large;
use crate::base::text::printable;

const MAX_PAGES: usize = 100;

/// Docker's too, so that a container image is told apart from a tag that is not there.
const MANIFEST_TYPES: [&str; 4] = [
    oci::MANIFEST,
    oci::INDEX,
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];

/// One page of a repository's tags.
#[derive(Deserialize)]
struct TagList {
    /// Null where there are none. The attribute still requires the key.
    #[serde(deserialize_with = "Option::deserialize")]
    tags: Option<Vec<String>>,
}

#[derive(Clone, Copy)]
pub(super) enum Access {
    Pull,
    Push,
}

pub(super) struct Repository {
    http: Http,
    registry: String,
    /// Ends in `/v2/REPOSITORY/`.
    base: Url,
    scope: String,
    login: RefCell<Option<Login>>,
}

impl Repository {
    pub fn open(address: &Address, access: Access, network: &Network) -> Result<Self> {
        let Address { registry, repository, .. } = address;
        let url = |scheme| {
            Url::parse(&format!("{scheme}://{}/v2/{repository}/", api_host(registry)))
                .expect("an address was parsed as a URL")
        };
        let is_plain = is_among(&url("http"), &network.plain_http) || is_loopback(&url("https"));
        let base = url(if is_plain { "http" } else { "https" });
        let actions = match access {
            Access::Pull => "pull",
            Access::Push => "pull,push",
        };
        Ok(Self {
            http: Http::new(network, &base)?,
            registry: registry.clone(),
            base,
            scope: format!("repository:{repository}:{actions}"),
            login: RefCell::default(),
        })
    }

    pub fn tags(&self) -> Result<Vec<String>> {
        let first = self.send(self.request(Method::GET, "tags/list"))?;
        self.all_pages(first, "list of tags", |page: TagList| page.tags.unwrap_or_default())
    }

    /// The items of a list, from its first page and from each that a `Link` header leads on to.
    fn all_pages<Page: DeserializeOwned, Item>(
        &self,
        mut reply: Reply,
        what: &str,
        items_of: fn(Page) -> Vec<Item>,
    ) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for _ in 0..MAX_PAGES {
            items.extend(items_of(from_json(&reply.body, what)?));
            let Some(next) = reply.next_page() else { return Ok(items) };
            reply = self.send(Request::new(Method::GET, next))?;
        }
        let message = format!("the {what} has more than {MAX_PAGES} pages");
        Err(Error::new(Code::REGISTRY_FAILED, message))
    }

    /// Each spelling of a version, such as `1.0.0`, `v1.0.0` and `1.0.0_build`.
    pub fn tags_of(&self, version: &Version) -> Result<Vec<String>> {
        let mut tags = if_published(self.tags())?.unwrap_or_default();
        tags.retain(|tag| version_of(tag).is_some_and(|it| it.cmp_precedence(version).is_eq()));
        Ok(tags)
    }

    /// By a tag or a checked digest.
    pub fn manifest(&self, reference: &str) -> Result<Vec<u8>> {
        let request = self.request(Method::GET, &format!("manifests/{reference}"));
        let reply = self.send(request.header(ACCEPT, MANIFEST_TYPES.join(", ")))?;
        let expected = [Some(reference), reply.header("docker-content-digest")];
        for digest in expected.into_iter().flatten().filter(|it| it.starts_with("sha256:")) {
            check_digest(&reply.body, digest).map_err(|error| error.at("the manifest"))?;
        }
        Ok(reply.body)
    }

    /// The artifacts that refer to this manifest, if the registry lists them itself.
    pub fn referrers(&self, digest: &str) -> Result<Option<Vec<Descriptor>>> {
        let reply = self.exchange(self.request(Method::GET, &format!("referrers/{digest}")))?;
        // The standard says 404, but registries refuse a path that they do not know in many ways.
        match reply.status.as_u16() {
            400 | 404..=406 | 501 => Ok(None),
            _ => {
                self.all_pages(self.accept(reply)?, "index", |page: Index| page.manifests).map(Some)
            }
        }
    }

    /// Any `urls` of the descriptor are passed over.
    pub fn blob(&self, descriptor: &Descriptor, limit: usize) -> Result<Vec<u8>> {
        let size = usize::try_from(descriptor.size).ok().filter(|size| *size <= limit);
        let size = size.ok_or_else(|| too_large(limit))?;
        let path = format!("blobs/{}", checked(&descriptor.digest)?);
        let blob = self.send(Request { limit, ..self.request(Method::GET, &path) })?.body;
        if blob.len() < size {
            let message = format!("the download was interrupted at {} of {size} bytes", blob.len());
            return Err(Error::new(Code::DOWNLOAD_DAMAGED, message));
        }
        check_digest(&blob, &descriptor.digest).map(|()| blob)
    }

    pub fn put_blob(&self, blob: &[u8]) -> Result<()> {
        let opened = self.send(self.request(Method::POST, "blobs/uploads/"))?;
        let location = opened.header("location").and_then(|it| opened.url.join(it).ok());
        let mut url = location.ok_or_else(|| {
            Error::new(Code::REGISTRY_FAILED, "the registry did not say where to upload")
        })?;
        url.query_pairs_mut().append_pair("digest", &fingerprint(blob));
        let request = Request { body: blob.into(), ..Request::new(Method::PUT, url) };
        self.send(request.header(CONTENT_TYPE, "application/octet-stream")).map(drop)
    }

    pub fn put_manifest(&self, reference: &str, media_type: &str, json: &[u8]) -> Result<Reply> {
        let request = self.request(Method::PUT, &format!("manifests/{reference}"));
        self.send(Request { body: Arc::from(json), ..request }.header(CONTENT_TYPE, media_type))
    }

    fn request(&self, method: Method, path: &str) -> Request {
        Request::new(method, self.base.join(path).expect("a relative path fits any base"))
    }

    fn send(&self, request: Request) -> Result<Reply> {
        self.accept(self.exchange(request)?)
    }

    /// Only the registry's own origin gets the login, or can ask for it.
    fn exchange(&self, request: Request) -> Result<Reply> {
        let is_own = |url: &Url| url.origin() == self.base.origin();
        let attempt = || {
            let login = self.login.borrow();
            let header = login.as_ref().and_then(|login| login.header.as_ref());
            let headers = header.into_iter().filter(|_| is_own(&request.url));
            self.http.send(headers.fold(request.clone(), |it, own| it.header(AUTHORIZATION, own)))
        };
        let mut reply = attempt()?;
        // Also after an earlier login, since tokens expire.
        if reply.status == StatusCode::UNAUTHORIZED && is_own(&reply.url) {
            self.login.replace(Some(log_in(&self.http, &self.registry, &self.scope, &reply)?));
            reply = attempt()?;
        }
        Ok(reply)
    }

    fn accept(&self, reply: Reply) -> Result<Reply> {
        reply.or_error().map_err(|error| match &*self.login.borrow() {
            Some(login) if error.code() == Code::REGISTRY_DENIED => error.with_hint(&login.hint),
            _ => error,
        })
    }
}

/// `None` for what the source does not have.
pub(super) fn if_published<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.code() == Code::NOT_PUBLISHED => Ok(None),
        other => other.map(Some),
    }
}

pub(super) fn from_json<T: DeserializeOwned>(json: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(json).map_err(|_| {
        Error::new(Code::REGISTRY_FAILED, format!("the response is not an OCI {what}"))
    })
}

/// A digest from a registry, before it goes into a URL.
pub(super) fn checked(digest: &str) -> Result<&str> {
    let bytes = digest.strip_prefix("sha256:").and_then(|digits| hex::decode(digits).ok());
    bytes.filter(|bytes| bytes.len() == 32).map(|_| digest).ok_or_else(|| {
        let message = format!("\"{}\" is not a SHA-256 digest", printable(digest, 80));
        Error::new(Code::REGISTRY_FAILED, message)
    })
}

fn check_digest(bytes: &[u8], expected: &str) -> Result<()> {
    let found = fingerprint(bytes);
    if found == expected {
        return Ok(());
    }
    let message = format!("the download is {found}, and should be {}", printable(expected, 80));
    Err(Error::new(Code::DOWNLOAD_DAMAGED, message))
}
