//! Image manifests, multi-architecture indexes and platforms. No I/O.

use std::fmt;

use serde_json::Value;

use super::digest::Digest;
use crate::json::Lenient;
use crate::text;

pub const MEDIA_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";

#[derive(Debug, PartialEq, Eq)]
pub enum Manifest {
    Index(Vec<Variant>),
    /// The lowest layer comes first.
    Image {
        config: Blob,
        layers: Vec<Blob>,
    },
    /// Docker's first format, which some runtimes still pull.
    Schema1,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Variant {
    pub digest: Digest,
    pub platform: Option<Platform>,
}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self, &'static str> {
        let document: Value = serde_json::from_slice(bytes).map_err(|_| "it is not JSON")?;
        if document["schemaVersion"] == 1 {
            return Ok(Self::Schema1);
        }
        match (
            document["manifests"].as_array(),
            document["layers"].as_array(),
        ) {
            (Some(variants), None) => {
                let variants = variants.iter().map(variant_of);
                Ok(Self::Index(variants.collect::<Result<_, _>>()?))
            }
            (None, Some(layers)) => Ok(Self::Image {
                config: blob_of(&document["config"])?,
                layers: layers.iter().map(blob_of).collect::<Result<_, _>>()?,
            }),
            _ => Err("it must list either layers or manifests"),
        }
    }
}

fn blob_of(descriptor: &Value) -> Result<Blob, &'static str> {
    Ok(Blob {
        digest: Digest::parse(descriptor["digest"].text()).ok_or("a digest is malformed")?,
        size: descriptor["size"].as_u64().ok_or("a size is malformed")?,
    })
}

fn variant_of(descriptor: &Value) -> Result<Variant, &'static str> {
    Ok(Variant {
        digest: blob_of(descriptor)?.digest,
        platform: Platform::of(&descriptor["platform"]),
    })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Platform {
    os: String,
    architecture: String,
    /// Empty for the baseline.
    variant: String,
}

impl Platform {
    fn new(os: &str, architecture: &str, variant: &str) -> Self {
        let architecture = match architecture {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "powerpc64" if cfg!(target_endian = "little") => "ppc64le",
            other => other,
        };
        let is_baseline = matches!((architecture, variant), ("arm64", "v8") | ("amd64", "v1"));
        Self {
            os: os.to_string(),
            architecture: architecture.to_string(),
            variant: if is_baseline { "" } else { variant }.to_string(),
        }
    }

    pub fn of_this_host() -> Self {
        Self::new("linux", std::env::consts::ARCH, "")
    }

    pub fn parse(text: &str) -> Result<Self, &'static str> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [os, architecture] if !os.is_empty() && !architecture.is_empty() => {
                Ok(Self::new(os, architecture, ""))
            }
            [os, architecture, variant] => Ok(Self::new(os, architecture, variant)),
            _ => Err("write a platform as linux/amd64 or linux/arm/v7"),
        }
    }

    /// From an index entry's `platform` or an image's config, which have the same fields.
    pub(super) fn of(fields: &Value) -> Option<Self> {
        let field = |name: &str| text::shorten(fields[name].text(), 32);
        let (os, architecture) = (field("os"), field("architecture"));
        let is_stated = !os.is_empty() && !architecture.is_empty();
        is_stated.then(|| Self::new(&os, &architecture, &field("variant")))
    }

    /// A variant matters only where both sides state one.
    pub(super) fn accepts(&self, offered: &Self) -> bool {
        let variants = [&self.variant, &offered.variant];
        self.os == offered.os
            && self.architecture == offered.architecture
            && (variants[0] == variants[1] || variants.iter().any(|variant| variant.is_empty()))
    }

    /// An exact match, else the plainest variant that fits, else an entry for any platform.
    pub(super) fn choose<'a>(&self, variants: &'a [Variant]) -> Option<&'a Variant> {
        let fitting = variants.iter().filter_map(|variant| {
            let offered = variant
                .platform
                .as_ref()
                .filter(|offered| self.accepts(offered))?;
            Some(((offered != self, &offered.variant), variant))
        });
        match fitting.min_by_key(|(rank, _)| *rank) {
            Some((_, variant)) => Some(variant),
            None => variants.iter().find(|variant| variant.platform.is_none()),
        }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.os, self.architecture)?;
        if !self.variant.is_empty() {
            write!(formatter, "/{}", self.variant)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_plainest_fitting_variant_is_chosen() {
        let offered = [
            "linux/amd64/v3",
            "linux/amd64",
            "linux/arm64/v8",
            "linux/arm/v7",
            "linux/arm/v6",
        ];
        let variants = offered.map(|platform| Variant {
            digest: Digest::parse(&format!("sha256:{}", "0".repeat(64))).unwrap(),
            platform: Platform::parse(platform).ok(),
        });
        let cases = [
            ("linux/x86_64", Some("linux/amd64")),
            ("linux/amd64/v3", Some("linux/amd64/v3")),
            ("linux/amd64/v2", Some("linux/amd64")),
            ("linux/arm64", Some("linux/arm64")),
            ("linux/arm", Some("linux/arm/v6")),
            ("linux/arm/v5", None),
            ("windows/amd64", None),
        ];
        for (wanted, expected) in cases {
            let chosen = Platform::parse(wanted).unwrap().choose(&variants);
            let chosen = chosen.map(|variant| variant.platform.as_ref().unwrap().to_string());
            assert_eq!(chosen.as_deref(), expected, "{wanted}");
        }
    }

    #[test]
    fn doubtful_manifests_are_refused() {
        let cases = [
            ("<html>", "it is not JSON"),
            (
                r#"{"manifests": [], "layers": []}"#,
                "it must list either layers or manifests",
            ),
            (
                r#"{"manifests": [{"digest": "sha256:../x", "size": 1}]}"#,
                "a digest is malformed",
            ),
        ];
        for (text, cause) in cases {
            assert_eq!(Manifest::parse(text.as_bytes()), Err(cause));
        }
    }
}
