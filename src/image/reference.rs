//! Image names: `[host[:port]/]path[:tag][@digest]`, by the kubelet's rules.

use std::fmt;

use super::digest::Digest;

pub const DOCKER_HUB: &str = "docker.io";
const LONGEST_PATH: usize = 255;
const LONGEST_TAG: usize = 128;

/// A valid image name. It displays as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    written: String,
    registry: String,
    repository: String,
    tag: Option<String>,
    digest: Option<Digest>,
}

/// No variant quotes the name, since a mistaken one may hold a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReferenceError {
    #[error("the image name is empty")]
    Empty,
    #[error("an image name cannot contain white space")]
    WhiteSpace,
    #[error("an image name cannot start with \"{0}\"")]
    Prefix(&'static str),
    #[error("an image name cannot hold a user or password")]
    Credentials,
    #[error("the registry must be a host name or address, with an optional numeric port")]
    Registry,
    #[error("the repository must be in lower case")]
    UpperCase,
    #[error("the repository must be letters and digits, joined by '/', '.', '_', '__' or dashes")]
    Repository,
    #[error("the repository is longer than {LONGEST_PATH} characters")]
    TooLong,
    #[error("the tag must be 1 to {LONGEST_TAG} letters, digits, '_', and inner '.' or '-'")]
    Tag,
    #[error("the digest must be \"sha256:\" and 64 lower-case hexadecimal digits")]
    Digest,
    #[error("an image ID does not name an image in a registry")]
    ImageId,
    #[error(
        "\"http:\" must be followed by a registry with a dot or a port, such as \"mirror:80/\""
    )]
    InsecureWithoutRegistry,
}

impl Reference {
    pub fn parse(text: &str) -> Result<Self, ReferenceError> {
        Self::by_grammar(text).map_err(|error| likelier_cause(text).unwrap_or(error))
    }

    fn by_grammar(text: &str) -> Result<Self, ReferenceError> {
        if text.len() == 64 && text.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f')) {
            return Err(ReferenceError::ImageId);
        }
        let parts = Parts::of(text);
        // Go's grammar lets a first component such as `a_b.c` through as a path.
        let is_allowed = |host| is_registry(host) || is_path_component(host);
        if !parts.registry.is_none_or(is_allowed) {
            return Err(ReferenceError::Registry);
        }
        if parts.path.chars().any(|c| c.is_ascii_uppercase()) {
            return Err(ReferenceError::UpperCase);
        }
        if !parts.path.split('/').all(is_path_component) {
            return Err(ReferenceError::Repository);
        }
        if !parts.tag.is_none_or(is_tag) {
            return Err(ReferenceError::Tag);
        }
        let digest = match parts.digest {
            Some(digest) => Some(Digest::parse(digest).ok_or(ReferenceError::Digest)?),
            None => None,
        };

        let registry = match parts.registry {
            None | Some("index.docker.io") => DOCKER_HUB,
            Some(registry) => registry,
        };
        let repository = if registry == DOCKER_HUB && !parts.path.contains('/') {
            format!("library/{}", parts.path)
        } else {
            parts.path.to_string()
        };
        if repository.len() > LONGEST_PATH {
            return Err(ReferenceError::TooLong);
        }
        Ok(Self {
            written: text.to_string(),
            registry: registry.to_string(),
            repository,
            tag: parts.tag.map(str::to_string),
            digest,
        })
    }

    /// `host[:port]`; `docker.io` if the name has none.
    pub fn registry(&self) -> &str {
        &self.registry
    }

    pub fn repository(&self) -> &str {
        &self.repository
    }

    pub fn digest(&self) -> Option<&Digest> {
        self.digest.as_ref()
    }

    /// What to ask a registry for: the digest, else the tag, else `latest`.
    pub fn version(&self) -> String {
        match (&self.digest, &self.tag) {
            (Some(digest), _) => digest.to_string(),
            (None, Some(tag)) => tag.clone(),
            (None, None) => "latest".to_string(),
        }
    }

    /// The name with nothing left implied, which is what registries.conf is matched against.
    pub fn in_full(&self) -> String {
        let separator = if self.digest.is_some() { '@' } else { ':' };
        let version = self.version();
        format!("{}/{}{separator}{version}", self.registry, self.repository)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.written)
    }
}

/// An image as a person gives it to us, where `http:` marks its registry as insecure.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UserImage {
    pub reference: Reference,
    pub insecure: bool,
}

impl UserImage {
    pub fn parse(text: &str) -> Result<Self, ReferenceError> {
        let mut rest = text;
        let mut insecure = false;
        // Parsing comes first because `http:5000/cli` and `http:latest` are valid as they stand.
        let reference = loop {
            let error = match Reference::parse(rest) {
                Ok(reference) => break reference,
                Err(error) => error,
            };
            match split_prefix(rest) {
                Some(("http://" | "http:", tail)) => (rest, insecure) = (tail, true),
                Some(("https://" | "docker://", tail)) => rest = tail,
                _ => return Err(error),
            }
        };
        // `http://mirror/cli` would otherwise weaken TLS for docker.io.
        if insecure && Parts::of(rest).registry.is_none() {
            return Err(ReferenceError::InsecureWithoutRegistry);
        }
        Ok(Self {
            reference,
            insecure,
        })
    }
}

/// The valid name that an invalid one most likely stands for. A valid name has no correction.
pub fn corrected(text: &str) -> Option<String> {
    if Reference::parse(text).is_ok() {
        return None;
    }
    let is_stray = |c: char| c.is_whitespace() || "\"'/\u{200b}\u{feff}".contains(c);
    let mut rest = text;
    loop {
        rest = rest.trim_matches(is_stray);
        if let Some(name) = tidied(rest) {
            return Some(name);
        }
        (_, rest) = split_prefix(rest)?;
    }
}

/// Closes gaps at separators and lowers the case where it must be low. Tags keep theirs.
fn tidied(text: &str) -> Option<String> {
    let parts = Parts::of(text);
    let mut name = String::new();
    if let Some(registry) = parts.registry {
        name = format!("{}/", registry.trim());
    }
    let components: Vec<&str> = parts.path.split('/').map(str::trim).collect();
    name += &components.join("/").to_ascii_lowercase();
    if let Some(tag) = parts.tag {
        name = format!("{name}:{}", tag.trim());
    }
    if let Some(digest) = parts.digest {
        name = format!("{name}@{}", digest.trim().to_ascii_lowercase());
    }
    Reference::parse(&name).is_ok().then_some(name)
}

/// A name cut at its separators, before any part is checked.
struct Parts<'a> {
    registry: Option<&'a str>,
    path: &'a str,
    tag: Option<&'a str>,
    digest: Option<&'a str>,
}

impl<'a> Parts<'a> {
    fn of(text: &'a str) -> Self {
        let cut = |text: &'a str, separator| match text.split_once(separator) {
            Some((head, tail)) => (head, Some(tail)),
            None => (text, None),
        };
        let (name, digest) = cut(text, '@');
        let (registry, name) = match name.split_once('/') {
            Some((first, rest)) if reads_as_registry(first) => (Some(first), rest),
            _ => (None, name),
        };
        let (path, tag) = cut(name, ':');
        Self {
            registry,
            path,
            tag,
            digest,
        }
    }
}

/// The grammar's own complaint about these mistakes would point at the wrong part.
fn likelier_cause(text: &str) -> Option<ReferenceError> {
    let (_, name) = text.rsplit_once("://").unwrap_or(("", text));
    let first_component = name.split_once('/').map_or("", |(first, _)| first);
    if text.is_empty() {
        Some(ReferenceError::Empty)
    } else if text.contains(char::is_whitespace) {
        Some(ReferenceError::WhiteSpace)
    } else if first_component.contains('@') {
        Some(ReferenceError::Credentials)
    } else if let Some((prefix, _)) = split_prefix(text) {
        Some(ReferenceError::Prefix(prefix))
    } else {
        None
    }
}

fn split_prefix(text: &str) -> Option<(&'static str, &str)> {
    const PREFIXES: [&str; 7] = [
        "http://",
        "https://",
        "docker://",
        "oci://",
        "ssh://",
        "http:",
        "https:",
    ];
    PREFIXES.into_iter().find_map(|prefix| {
        let (head, tail) = text.split_at_checked(prefix.len())?;
        head.eq_ignore_ascii_case(prefix).then_some((prefix, tail))
    })
}

fn reads_as_registry(component: &str) -> bool {
    component == "localhost"
        || component.contains(|c: char| c == '.' || c == ':' || c.is_ascii_uppercase())
}

/// Splits `host[:port]`, where the host may be an IPv6 address in brackets.
pub fn split_port(registry: &str) -> (&str, Option<&str>) {
    match registry.rsplit_once(':') {
        Some((host, port)) if !port.contains(']') => (host, Some(port)),
        _ => (registry, None),
    }
}

pub fn is_registry(text: &str) -> bool {
    let (host, port) = split_port(text);
    let is_port = |port: &str| !port.is_empty() && port.chars().all(|c| c.is_ascii_digit());
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    };
    let is_host = match host.strip_prefix('[').and_then(|h| h.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    };
    is_host && port.is_none_or(is_port)
}

fn is_path_component(component: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_joint =
        |joint: &str| matches!(joint, "." | "_" | "__") || joint.bytes().all(|b| b == b'-');
    component.starts_with(is_plain)
        && component.ends_with(is_plain)
        && component.split(is_plain).all(is_joint)
}

fn is_tag(tag: &str) -> bool {
    let is_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    tag.len() <= LONGEST_TAG
        && tag.starts_with(is_word)
        && tag.chars().all(|c| is_word(c) || c == '.' || c == '-')
}

#[cfg(test)]
mod tests;
