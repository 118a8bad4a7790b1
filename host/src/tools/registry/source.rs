//! Where a plugin comes from, and the tags of its versions.

use std::fmt;
use std::path::PathBuf;

use regex::Regex;
use reqwest::Url;
use semver::Version;

use crate::base::diagnostic::{Error, Result};

const OCI_FORM: &str = "write it as oci://REGISTRY/REPO[:TAG], with the repository in lower case";
const MAX_REPOSITORY_BYTES: usize = 255;
/// The host that serves the API of `docker.io`.
const DOCKER_HUB: &str = "index.docker.io";

pub(super) enum Source {
    Registry(Address),
    Web(Url),
    File(PathBuf),
}

/// A repository, and perhaps one artifact in it.
pub(super) struct Address {
    /// A host, with any port.
    pub registry: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

impl Source {
    /// No error repeats `text`, which may hold a password.
    pub fn parse(text: &str) -> Result<Self> {
        let Some((scheme, rest)) = text.trim().split_once("://") else {
            return Ok(Self::File(text.into()));
        };
        if rest.split('/').next().is_some_and(|authority| authority.contains('@')) {
            let error = Error::invalid_option("the address has credentials in it".into());
            return Err(error.with_hint("leave them out, and sign in with `docker login REGISTRY`"));
        }
        let source = match scheme.to_lowercase().as_str() {
            "oci" => Address::parse(rest).map(Self::Registry),
            "http" | "https" => Url::parse(text).ok().map(Self::Web),
            _ => None,
        };
        source.ok_or_else(|| {
            Error::invalid_option(
                "the address is neither a registry address nor an https:// URL".into(),
            )
            .with_hint(OCI_FORM)
        })
    }

    /// What `host.lock` keeps. A query is often a secret, and a path means nothing elsewhere.
    pub fn to_record(&self) -> Option<String> {
        match self {
            Self::Registry(address) => Some(address.without_tag()),
            Self::Web(url) if url.query().is_none() => Some(self.to_string()),
            Self::Web(_) | Self::File(_) => None,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Registry(address) => {
                f.write_str(&address.without_tag())?;
                address.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
                address.digest.iter().try_for_each(|digest| write!(f, "@{digest}"))
            }
            Self::Web(url) => write!(f, "{}{}", url.origin().ascii_serialization(), url.path()),
            Self::File(path) => path.display().fmt(f),
        }
    }
}

impl Address {
    pub fn from_url(text: &str) -> Result<Self> {
        match Source::parse(text)? {
            Source::Registry(address) => Ok(address),
            _ => Err(Error::invalid_option("the address is not a registry address".into())
                .with_hint(OCI_FORM)),
        }
    }

    fn parse(text: &str) -> Option<Self> {
        let (registry, path) = text.trim_end_matches('/').split_once('/')?;
        let root = Url::parse(&format!("https://{registry}/v2/")).ok()?;
        if root.path() != "/v2/" || registry.is_empty() || !text.is_ascii() {
            return None;
        }
        // The distribution specification's names and tags, none of which needs escaping in a URL.
        let name = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
        let (tag, digest) = (r"[[:word:]][[:word:].-]{0,127}", "sha256:[[:xdigit:]]{64}");
        let form = format!("^({name}(?:/{name})*)(?::({tag}))?(?:@({digest}))?$");
        let parts = Regex::new(&form).expect("the pattern is valid").captures(path)?;
        (parts[1].len() <= MAX_REPOSITORY_BYTES).then(|| Self {
            registry: registry.to_lowercase(),
            repository: parts[1].into(),
            tag: parts.get(2).map(|tag| tag.as_str().into()),
            digest: parts.get(3).map(|digest| digest.as_str().to_lowercase()),
        })
    }

    pub fn without_tag(&self) -> String {
        format!("oci://{}/{}", self.registry, self.repository)
    }
}

/// The host that serves a registry's API. Docker Hub's is not its name.
pub(super) fn api_host(registry: &str) -> &str {
    if registry == "docker.io" { DOCKER_HUB } else { registry }
}

/// What `docker login` stores a registry's credentials under. For Docker Hub that is a URL.
pub(super) fn login_key(registry: &str) -> String {
    match api_host(registry) {
        DOCKER_HUB => format!("https://{DOCKER_HUB}/v1/"),
        host => host.into(),
    }
}

/// A tag cannot hold `+`.
pub(super) fn tag_of(version: &Version) -> String {
    version.to_string().replace('+', "_")
}

pub(super) fn version_of(tag: &str) -> Option<Version> {
    tag.strip_prefix('v').unwrap_or(tag).replace('_', "+").parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_its_own_registry_and_gets_no_tag_that_it_lacks() {
        let digest = format!("sha256:{}", "a".repeat(64));
        for text in ["[::1]:5000/a/b", "intranet/a:1.0.0", &format!("example.com/a@{digest}")] {
            let url = format!("oci://{text}");
            assert_eq!(Source::parse(&url).unwrap().to_string(), url);
        }
        for text in ["example.com", "example.com/A", "example.com/../a", "a?b/c", "/a", "a/b:"] {
            assert!(Source::parse(&format!("oci://{text}")).is_err(), "{text}");
        }
    }

    #[test]
    fn a_repository_a_tag_and_a_digest_have_the_specifications_forms() {
        let is_valid = |path: &str| Address::parse(&format!("example.com/{path}")).is_some();
        let (a, digest) = (|count| "a".repeat(count), format!("sha256:{}", "F".repeat(64)));
        for path in ["a.b/c_d/e__f/g---h", "a:_V1.0-x", &format!("a:1@{digest}"), &a(255)] {
            assert!(is_valid(path), "{path}");
        }
        for path in ["a..b", "a___b", "-a", "a-", "a//b", "a:.1", "a:1/b", "a:1?b", "a\n", &a(256)]
        {
            assert!(!is_valid(path), "{path}");
        }
        assert!(is_valid(&format!("a:{}", a(128))) && !is_valid(&format!("a:{}", a(129))));
        for digest in [format!("sha256:{}", a(63)), format!("sha512:{}", a(128))] {
            assert!(!is_valid(&format!("a@{digest}")), "{digest}");
        }
    }

    #[test]
    fn docker_hub_alone_has_another_host_and_login_key_than_its_name() {
        for hub in ["docker.io", "index.docker.io"] {
            assert_eq!(api_host(hub), "index.docker.io");
            assert_eq!(login_key(hub), "https://index.docker.io/v1/");
        }
        for other in ["intranet", "example.com:5000", "[::1]:5000"] {
            assert_eq!([api_host(other), &login_key(other)], [other; 2]);
        }
    }

    #[test]
    fn a_version_comes_back_from_its_tag() {
        let version: Version = "1.2.3-rc.1+build.5".parse().unwrap();
        assert_eq!(tag_of(&version), "1.2.3-rc.1_build.5");
        assert_eq!(version_of(&tag_of(&version)), Some(version));
        assert_eq!(
            ["v1.0.0", "1.0", "latest"].map(|tag| version_of(tag).is_some()),
            [true, false, false]
        );
    }
}
