//! Which certificates a registry may show: those of the system's CAs and of its certs.d folder.

use std::path::{Path, PathBuf};

use rustls::ClientConfig;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;

use super::unavailable::{Unavailable, UnavailableKind};
use crate::host::files::{self, FileError};
use crate::host::tls::{self, Certificate};

const LARGEST_FILE: u64 = 4 << 20;

pub struct Trust {
    certs_dir: PathBuf,
}

impl Trust {
    pub fn new(certs_dir: &Path) -> Self {
        Self {
            certs_dir: certs_dir.to_path_buf(),
        }
    }

    pub fn folder_of(&self, registry: &str) -> PathBuf {
        self.certs_dir.join(registry)
    }

    /// Settings for talking to `server` on behalf of `registry`, with the CAs of both.
    /// Any certificate passes for `unverified_host`, and for no other, such as a proxy.
    pub fn config(
        &self,
        registry: &str,
        server: &str,
        unverified_host: Option<&str>,
    ) -> Result<ClientConfig, Unavailable> {
        let mut trusted = tls::system_authorities();
        for owner in std::collections::BTreeSet::from([registry, server]) {
            for path in files::with_extension(&self.folder_of(owner), "crt").map_err(unreadable)? {
                trusted.extend(certificates_in(&path)?);
            }
        }
        let own_certificates =
            files::with_extension(&self.folder_of(server), "cert").map_err(unreadable)?;
        let Some(path) = own_certificates.first() else {
            return tls::client_config(trusted, unverified_host, None)
                .map_err(|error| Unavailable::other(error.to_string(), "report this as a bug"));
        };
        let key_path = path.with_extension("key");
        let key = files::read(&key_path, LARGEST_FILE).map_err(unreadable)?;
        let bad_key = || {
            unusable(
                &key_path,
                "the unencrypted PEM key of the certificate beside it",
            )
        };
        let key = PrivateKeyDer::from_pem_slice(&key).map_err(|_| bad_key())?;
        tls::client_config(
            trusted,
            unverified_host,
            Some((certificates_in(path)?, key)),
        )
        .map_err(|_| bad_key())
    }
}

fn certificates_in(path: &Path) -> Result<Vec<Certificate>, Unavailable> {
    let pem = files::read(path, LARGEST_FILE).map_err(unreadable)?;
    match Certificate::pem_slice_iter(&pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ => Err(unusable(path, "a PEM certificate")),
    }
}

fn unusable(path: &Path, expected: &str) -> Unavailable {
    let cause = format!("{} is not {expected}", path.display());
    Unavailable::new(
        UnavailableKind::UntrustedCertificate,
        cause,
        "replace or remove that file",
    )
}

fn unreadable(error: FileError) -> Unavailable {
    Unavailable::other(error.to_string(), error.fix())
}
