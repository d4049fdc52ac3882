//! Passwords and tokens: who gets them, and who does not.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use serde_json::{Value, json};

use crate::host::{Host, OC, cli_layer};
use crate::registry::{Identity, Options, PASSWORD, Registry, USER, host_architecture};
use crate::server::{Server, blobs_at, header, reply};

const PULL_SECRET: &str = "home/.docker/config.json";

#[test]
fn a_password_comes_from_the_pull_secret() {
    let tls = Some(Identity::from_private_ca());
    let registry = Registry::start(Options {
        tls,
        password: true,
        ..Options::default()
    });
    let (host, image) = (Host::new(), registry.push("cli:4", &[cli_layer()]));
    registry.trust_in(&host.path("certs.d"));
    host.fails(&[&image, OC], 3, "no pull secret has any [bad-credentials]");

    host.write(PULL_SECRET, registry.pull_secret(PASSWORD));
    host.gets_oc(&image);

    host.write("named.json", registry.pull_secret("hunter2"));
    let arguments = [image.as_str(), OC, "--authfile", "named.json"];
    let stderr = host.fails(&arguments, 3, "refuses the credentials in named.json");
    let encoded = STANDARD.encode(format!("{USER}:hunter2"));
    assert!(
        !stderr.contains("hunter2") && !stderr.contains(&encoded),
        "{stderr}"
    );

    host.write("named.json", "{\n\"auths\": hunter2");
    assert!(
        !host
            .fails(&arguments, 3, "named.json: it is not JSON")
            .contains("hunter2")
    );
    host.fails(
        &[&image, OC, "--authfile", "absent.json"],
        3,
        "cannot read absent.json",
    );
}

/// A registry that checks tokens, and a plain HTTP service that signs them for `cli`.
fn with_tokens(host: &Host, tls: Option<Identity>) -> (Registry, Server) {
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    let signer = rcgen::CertificateParams::default()
        .self_signed(&key)
        .unwrap();
    host.write("tokens.crt", signer.pem());
    let encode = |value: Value| URL_SAFE_NO_PAD.encode(value.to_string());
    let head =
        encode(json!({"typ": "JWT", "alg": "ES256", "x5c": [STANDARD.encode(signer.der())]}));
    let claims = encode(json!({
        "iss": "tokens", "sub": USER, "aud": "lab", "nbf": 0, "exp": 9_999_999_999_u64,
        "access": [{"type": "repository", "name": "cli", "actions": ["pull"]}],
    }));
    let (random, key) = (SystemRandom::new(), key.serialize_der());
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key, &random).unwrap();
    let signature = key
        .sign(&random, format!("{head}.{claims}").as_bytes())
        .unwrap();
    let token = format!("{head}.{claims}.{}", URL_SAFE_NO_PAD.encode(signature));

    let service = Server::start(move |_, request, stream| {
        let password = format!("Basic {}", STANDARD.encode(format!("{USER}:{PASSWORD}")));
        let answer = if header(request, "authorization") == Some(&password) {
            json!({"token": token})
        } else if request.starts_with("POST") && request.contains("refresh_token=a%26b") {
            json!({"access_token": token})
        } else {
            return reply(stream, "401 Unauthorized", b"");
        };
        reply(stream, "200 OK", answer.to_string().as_bytes());
    });
    let sections = json!({"auth": {"token": {
        "realm": format!("http://{}/token", service.address),
        "service": "lab",
        "issuer": "tokens",
        "rootcertbundle": host.path("tokens.crt"),
    }}});
    (
        Registry::start(Options {
            tls,
            sections,
            ..Options::default()
        }),
        service,
    )
}

#[test]
fn a_token_is_fetched_once_with_a_password_or_a_refresh_token() {
    let host = Host::new();
    let (registry, service) = with_tokens(&host, None);
    let image = format!("http:{}", registry.push("cli:4", &[cli_layer()]));

    host.write(PULL_SECRET, registry.pull_secret(PASSWORD));
    host.gets_oc(&image);
    let requests = service.requests();
    assert_eq!(requests.len(), 1);
    assert!(requests[0].starts_with("GET /token?scope=repository%3Acli%3Apull&service=lab "));

    let not_granted = format!("http:{}", registry.push("other:4", &[cli_layer()]));
    host.fails(&[&not_granted, OC], 3, "[bad-credentials]");
    host.write(PULL_SECRET, registry.pull_secret("wrong"));
    host.fails(&[&image, OC], 3, "[bad-credentials]");

    let secret = json!({"auths": {&registry.address: {"identitytoken": "a&b"}}});
    host.write(PULL_SECRET, secret.to_string());
    host.gets_oc(&image);
}

#[test]
fn a_secure_registry_cannot_send_the_password_over_plain_http() {
    let host = Host::new();
    let (registry, service) = with_tokens(&host, Some(Identity::from_private_ca()));
    registry.trust_in(&host.path("certs.d"));
    host.write(PULL_SECRET, registry.pull_secret(PASSWORD));
    host.fails(
        &[&registry.push("cli:4", &[cli_layer()]), OC],
        3,
        "which is not HTTPS",
    );
    assert!(service.requests().is_empty());
}

#[test]
fn credentials_do_not_follow_a_redirect_even_when_asked_for() {
    let tokens = Server::start(|_, _, stream| reply(stream, "200 OK", br#"{"token": "t"}"#));
    let challenge = format!(
        "401 No\r\nWWW-Authenticate: Bearer realm=\"http://{}\"",
        tokens.address
    );
    let storage = Server::start(move |number, _, stream| match number {
        0 => reply(stream, "200 OK", &cli_layer()),
        _ => reply(stream, &challenge, b""),
    });
    let mut options = blobs_at(&format!("http://{}", storage.address));
    options.password = true;
    let (host, registry) = (Host::new(), Registry::start(options));
    let image = format!(
        "http:{}",
        registry.push_index("cli:4", &[(host_architecture(), cli_layer())])
    );
    host.write(PULL_SECRET, registry.pull_secret(PASSWORD));

    host.gets_oc(&image);
    host.fails(&[&image, OC], 1, "answers 401");
    for request in storage.requests() {
        assert_eq!(header(&request, "authorization"), None);
    }
    assert!(tokens.requests().is_empty());
}
