//! Which certificates a registry may show: those of the system's CAs and of its certs.d folder.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore};

use super::unavailable::{Unavailable, UnavailableKind};
use crate::host::files::{self, FileError};

const LARGEST_FILE: u64 = 4 << 20;

type Certificate = CertificateDer<'static>;

pub struct Trust {
    certs_dir: PathBuf,
    /// Empty on a host with no CA bundle.
    system: OnceLock<Vec<Certificate>>,
}

impl Trust {
    pub fn new(certs_dir: &Path) -> Self {
        Self {
            certs_dir: certs_dir.to_path_buf(),
            system: OnceLock::new(),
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
        let system = self
            .system
            .get_or_init(|| rustls_native_certs::load_native_certs().certs);
        let mut trusted = system.clone();
        for owner in std::collections::BTreeSet::from([registry, server]) {
            for path in files::with_extension(&self.folder_of(owner), "crt").map_err(unreadable)? {
                trusted.extend(certificates_in(&path)?);
            }
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());

        let builder = CryptoProvider::get_default()
            .map(|provider| ClientConfig::builder_with_provider(provider.clone()))
            .and_then(|builder| builder.with_safe_default_protocol_versions().ok())
            .ok_or_else(|| Unavailable::other("TLS is not set up", "report this as a bug"))?;
        let verifier = Arc::new(Verifier {
            algorithms: builder.crypto_provider().signature_verification_algorithms,
            roots,
            trusted,
            unverified_host: unverified_host.map(str::to_string),
            waived: Mutex::default(),
        });
        let builder = builder
            .dangerous()
            .with_custom_certificate_verifier(verifier);

        let own_certificates =
            files::with_extension(&self.folder_of(server), "cert").map_err(unreadable)?;
        let Some(path) = own_certificates.first() else {
            return Ok(builder.with_no_client_auth());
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
        builder
            .with_client_auth_cert(certificates_in(path)?, key)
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

#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    roots: RootCertStore,
    trusted: Vec<Certificate>,
    unverified_host: Option<String>,
    /// What that host showed. Its handshake signature proves nothing, and checking it would
    /// refuse the version 1 certificates that insecure registries often have.
    waived: Mutex<Vec<u8>>,
}

impl Verifier {
    fn is_waived(&self, shown: &[u8]) -> bool {
        self.waived
            .lock()
            .is_ok_and(|waived| !shown.is_empty() && *waived == shown)
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.unverified_host.as_deref() == Some(&name.to_str()) {
            if let Ok(mut waived) = self.waived.lock() {
                *waived = shown.to_vec();
            }
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(shown)?;
        // Mirrors often serve the very certificate that clients are told to trust, as made by
        // `openssl req -x509`. Go accepts that; webpki refuses a CA as a server.
        if self.trusted.iter().any(|trusted| trusted == shown) {
            check_dates(shown, now)?;
        } else {
            rustls::client::verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &self.roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        rustls::client::verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.is_waived(shown) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        rustls::crypto::verify_tls12_signature(message, shown, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        shown: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if self.is_waived(shown) {
            return Ok(HandshakeSignatureValid::assertion());
        }
        rustls::crypto::verify_tls13_signature(message, shown, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<rustls::SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn check_dates(certificate: &[u8], now: UnixTime) -> Result<(), CertificateError> {
    let (_, parsed) = x509_parser::parse_x509_certificate(certificate)
        .map_err(|_| CertificateError::BadEncoding)?;
    let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
    if now < parsed.validity().not_before.timestamp() {
        Err(CertificateError::NotValidYet)
    } else if now > parsed.validity().not_after.timestamp() {
        Err(CertificateError::Expired)
    } else {
        Ok(())
    }
}
