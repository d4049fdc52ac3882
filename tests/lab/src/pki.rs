//! A certificate authority, and the certificates and signing requests that tests need.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;

pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// What a certificate says. Change the fields for one that is expired or not valid yet.
#[derive(Clone)]
pub struct Subject {
    pub common_name: String,
    pub organization: Option<String>,
    /// DNS names and IP addresses.
    pub alt_names: Vec<String>,
    pub not_before: SystemTime,
    pub not_after: SystemTime,
}

impl Subject {
    /// Valid from yesterday for a year.
    pub fn named(common_name: &str) -> Subject {
        Subject {
            common_name: common_name.to_owned(),
            organization: None,
            alt_names: Vec::new(),
            not_before: SystemTime::now() - DAY,
            not_after: SystemTime::now() + 365 * DAY,
        }
    }

    pub fn user(name: &str, group: &str) -> Subject {
        Subject {
            organization: Some(group.to_owned()),
            ..Subject::named(name)
        }
    }

    pub fn server(alt_names: &[&str]) -> Subject {
        Subject {
            alt_names: alt_names.iter().map(|name| name.to_string()).collect(),
            ..Subject::named("server")
        }
    }

    /// A PEM certificate signing request, for a new key.
    pub fn signing_request(&self) -> String {
        let request = self.params().serialize_request(&new_key());
        request
            .and_then(|request| request.pem())
            .expect("a signing request")
    }

    fn params(&self) -> CertificateParams {
        let mut params = CertificateParams::new(self.alt_names.clone()).expect("valid names");
        params.distinguished_name = DistinguishedName::new();
        if let Some(organization) = &self.organization {
            params
                .distinguished_name
                .push(DnType::OrganizationName, organization.as_str());
        }
        params
            .distinguished_name
            .push(DnType::CommonName, self.common_name.as_str());

        let since_epoch = |time: SystemTime| time.duration_since(UNIX_EPOCH).expect("after 1970");
        let epoch = rcgen::date_time_ymd(1970, 1, 1);
        params.not_before = epoch + since_epoch(self.not_before);
        params.not_after = epoch + since_epoch(self.not_after);
        params
    }
}

/// A certificate and its private key, as PEM.
#[derive(Clone)]
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

impl Identity {
    /// Writes `NAME.crt` and `NAME.key`, and returns their paths.
    pub fn write(&self, folder: &Path, name: &str) -> (PathBuf, PathBuf) {
        let certificate = folder.join(format!("{name}.crt"));
        let key = folder.join(format!("{name}.key"));
        fs::write(&certificate, &self.certificate).expect("the certificate is written");
        fs::write(&key, &self.key).expect("the key is written");
        (certificate, key)
    }
}

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pub identity: Identity,
}

impl Authority {
    pub fn new(subject: &Subject) -> Authority {
        let mut params = subject.params();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::DigitalSignature,
        ];
        let key_pair = new_key();
        let key = key_pair.serialize_pem();
        let issuer = CertifiedIssuer::self_signed(params, key_pair).expect("a CA certificate");
        let identity = Identity {
            certificate: issuer.pem(),
            key,
        };
        Authority { issuer, identity }
    }

    /// A certificate that is good for both clients and servers.
    pub fn issue(&self, subject: &Subject) -> Identity {
        let mut params = subject.params();
        params.use_authority_key_identifier_extension = true;
        params.extended_key_usages = vec![
            ExtendedKeyUsagePurpose::ServerAuth,
            ExtendedKeyUsagePurpose::ClientAuth,
        ];
        let key = new_key();
        let certificate = params.signed_by(&key, &self.issuer).expect("a certificate");
        Identity {
            certificate: certificate.pem(),
            key: key.serialize_pem(),
        }
    }

    /// The text of a kubeconfig that trusts this authority and logs in to `url` as `user`.
    pub fn kubeconfig(&self, url: &str, user: &Identity) -> String {
        let authority = BASE64_STANDARD.encode(&self.identity.certificate);
        let certificate = BASE64_STANDARD.encode(&user.certificate);
        let key = BASE64_STANDARD.encode(&user.key);
        format!(
            "\
apiVersion: v1
kind: Config
current-context: lab
contexts:
- name: lab
  context: {{cluster: lab, user: lab}}
clusters:
- name: lab
  cluster:
    server: {url}
    certificate-authority-data: {authority}
users:
- name: lab
  user:
    client-certificate-data: {certificate}
    client-key-data: {key}
"
        )
    }
}

/// Makes ring the process's TLS provider, and returns it.
#[expect(
    deprecated,
    reason = "rustls objects only that ring has no post-quantum key exchange"
)]
pub fn tls_provider() -> Arc<CryptoProvider> {
    let mut provider = rustls::crypto::ring::default_provider();
    // The same as pilotlight's, or the benchmark's floor would flatter it.
    (provider.kx_groups).sort_by_key(|group| group.name() != rustls::NamedGroup::X25519);
    let _ = provider.clone().install_default();
    Arc::new(provider)
}

/// rcgen's default, P-384, costs a server more on every request than real clusters' keys do.
fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a P-256 key")
}
