//! TLS settings for the API and for registries, which accept what Go programs accept.

use std::error::Error;
use std::sync::{Arc, Mutex, OnceLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    AlertDescription, CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore,
};

pub type Certificate = CertificateDer<'static>;

/// A client's certificate chain and key.
pub type Identity = (Vec<Certificate>, PrivateKeyDer<'static>);

/// Why no TLS settings can be made from a client's certificate and key.
#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("the key is damaged, or of a type that pilotlight lacks, such as P-521; {REKEY}")]
    KeyType,
    #[error("the certificate is damaged")]
    Certificate,
    #[error("the key is not the certificate's")]
    ForeignKey,
    #[error(transparent)]
    Other(#[from] rustls::Error),
}

const REKEY: &str = "use a key of type RSA (2048 bits or more), P-256, P-384 or Ed25519";

/// What a server may do with Go programs, and not with this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    NoCommonAlgorithm,
    Signature,
    AuthorityAsServer,
    Version1,
}

impl Limit {
    pub fn behind(error: &rustls::Error) -> Option<Self> {
        use CertificateError::*;
        let flaw = match error {
            rustls::Error::AlertReceived(AlertDescription::HandshakeFailure) => {
                return Some(Self::NoCommonAlgorithm);
            }
            rustls::Error::InvalidCertificate(flaw) => flaw,
            _ => return None,
        };
        match flaw {
            UnsupportedSignatureAlgorithmContext { .. }
            | UnsupportedSignatureAlgorithmForPublicKeyContext { .. } => Some(Self::Signature),
            // rustls has no variants for these two, and shows only the names of webpki's.
            Other(why) if why.to_string().contains("CaUsedAsEndEntity") => {
                Some(Self::AuthorityAsServer)
            }
            Other(why) if why.to_string().contains("UnsupportedCertVersion") => {
                Some(Self::Version1)
            }
            _ => None,
        }
    }

    pub fn cause(self) -> &'static str {
        match self {
            Self::NoCommonAlgorithm => {
                "the server refuses the handshake, as it does if its key is P-521, \
                 which pilotlight lacks"
            }
            Self::Signature => {
                "the server's certificate is signed in a way that pilotlight lacks, \
                 such as by a P-521 key, with ECDSA and SHA-512, or with SHA-1"
            }
            Self::AuthorityAsServer => "the server shows a CA's certificate (CA:TRUE) as its own",
            Self::Version1 => {
                "the server's certificate is of version 1, which cannot name a server"
            }
        }
    }

    pub fn fix(self) -> &'static str {
        match self {
            Self::NoCommonAlgorithm => REKEY,
            Self::Signature => "sign it with SHA-256 or SHA-384, by an RSA, P-256 or P-384 key",
            Self::AuthorityAsServer => "issue it with CA:FALSE, or trust that very certificate",
            Self::Version1 => "issue one with a subject alternative name",
        }
    }
}

/// The TLS error that `error` is, or wraps.
pub fn error_within<'e>(mut error: &'e (dyn Error + 'static)) -> Option<&'e rustls::Error> {
    loop {
        if let Some(found) = error.downcast_ref() {
            return Some(found);
        }
        // The `source` of an I/O error skips the error that it wraps.
        error = match error.downcast_ref::<std::io::Error>() {
            Some(io_error) => io_error.get_ref()?,
            None => error.source()?,
        };
    }
}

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
) -> Result<ClientConfig, SetupError> {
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
    let Some(identity) = identity else {
        return Ok(builder.with_no_client_auth());
    };
    let pair = SingleCertAndKey::from(paired(identity, provider)?);
    Ok(builder.with_client_cert_resolver(Arc::new(pair)))
}

/// rustls's own pairing refuses a version 1 certificate, which only the server need judge.
fn paired((chain, key): Identity, provider: &CryptoProvider) -> Result<CertifiedKey, SetupError> {
    let key = provider.key_provider.load_private_key(key);
    let key = key.map_err(|_| SetupError::KeyType)?;
    let own = chain.first().ok_or(SetupError::Certificate)?;
    let (_, own) = x509_parser::parse_x509_certificate(own).map_err(|_| SetupError::Certificate)?;
    if key
        .public_key()
        .is_some_and(|public| *public != *own.public_key().raw)
    {
        return Err(SetupError::ForeignKey);
    }
    Ok(CertifiedKey::new(chain, key))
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
