//! Content digests. A `Digest` is well formed, so it is safe in a URL and on a terminal.

use std::fmt;

use ring::digest::{Algorithm, Context, SHA256, SHA384, SHA512};

use crate::text;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Digest {
    text: String,
    algorithm: &'static Algorithm,
}

impl Digest {
    pub fn parse(text: &str) -> Option<Self> {
        let (name, hex) = text.split_once(':')?;
        let algorithm = match name {
            "sha256" => &SHA256,
            "sha384" => &SHA384,
            "sha512" => &SHA512,
            _ => return None,
        };
        let is_hex = hex.chars().all(|c| matches!(c, '0'..='9' | 'a'..='f'));
        (is_hex && hex.len() == algorithm.output_len() * 2).then(|| Self {
            text: text.to_string(),
            algorithm,
        })
    }

    pub fn hasher(&self) -> Context {
        Context::new(self.algorithm)
    }

    pub fn is_result_of(&self, hasher: Context) -> bool {
        self.text.ends_with(&text::hex(hasher.finish().as_ref()))
    }

    pub fn is_of(&self, bytes: &[u8]) -> bool {
        let mut hasher = self.hasher();
        hasher.update(bytes);
        self.is_result_of(hasher)
    }

    /// `sha256:` and twelve digits, enough to tell the layers of an image apart.
    pub fn short(&self) -> &str {
        self.text.get(..19).unwrap_or(&self.text)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
