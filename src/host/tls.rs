//! TLS settings for the API and for registries, which accept what Go programs accept.

use std::sync::{Arc, Mutex, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore};

pub type Certificate = CertificateDer<'static>;

/// A client's certificate chain and key.
pub type Identity = (Vec<Certificate>, PrivateKeyDer<'static>);

/// Empty on a host with no CA bundle.
pub fn system_authorities() -> Vec<Certificate> {
    static SYSTEM: OnceLock<Vec<Certificate>> = OnceLock::new();
    SYSTEM
        .get_or_init(|| rustls_native_certs::load_native_certs().certs)
        .clone()
}

/// Any certificate passes for `unverified_host`, and for no other, such as a proxy.
pub fn client_config(
    trusted: Vec<Certificate>,
    unverified_host: Option<&str>,
    identity: Option<Identity>,
) -> Result<ClientConfig, rustls::Error> {
    let provider =
        CryptoProvider::get_default().ok_or(rustls::Error::General("TLS is not set up".into()))?;
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let verifier = Arc::new(Verifier {
        algorithms: provider.signature_verification_algorithms,
        roots,
        trusted,
        unverified_host: unverified_host.map(str::to_string),
        waived: Mutex::default(),
    });
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier);
    match identity {
        Some((chain, key)) => builder.with_client_auth_cert(chain, key),
        None => Ok(builder.with_no_client_auth()),
    }
}

#[derive(Debug)]
struct Verifier {
    algorithms: WebPkiSupportedAlgorithms,
    roots: RootCertStore,
    trusted: Vec<Certificate>,
    unverified_host: Option<String>,
    /// What that host showed. Its handshake signature proves nothing, and checking it would
    /// refuse the version 1 certificates that insecure servers often have.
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
        // Small servers often show the very certificate that clients are told to trust, as made by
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
