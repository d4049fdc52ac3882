//! TLS is as strong as the user left it.

use std::io::Write;
use std::net::TcpStream;

use crate::host::{Host, OC, cli_layer};
use crate::registry::{Identity, Options, Registry};
use crate::server::{Server, blobs_at, header, reply};

#[test]
fn plain_http_is_refused_until_the_printed_lines_are_added() {
    let (host, registry) = (Host::new(), Registry::plain());
    let image = registry.push("cli:4", &[cli_layer()]);
    for prefix in ["https://", "docker://"] {
        host.fails(&[&format!("{prefix}{image}"), OC], 3, "[plain-http]");
    }
    let stderr = host.fails(&[&image, OC], 3, "[plain-http]");
    assert!(!registry.log().contains("/v2/"), "{}", registry.log());

    let (_, advice) = stderr.split_once("put these lines in ").unwrap();
    let (file, lines) = advice.split_once(":\n").unwrap();
    host.write(file, lines);
    host.gets_oc(&image);
}

#[test]
fn a_private_ca_must_be_trusted_or_waived() {
    let identity = Identity::from_private_ca();
    let registry = Registry::with_tls(identity.clone());
    let image = registry.push("cli:4", &[cli_layer()]);

    let host = Host::new();
    host.write("certs.d/127.0.0.1:1/ca.crt", &identity.ca);
    let stderr = host.fails(&[&image, OC], 3, "[untrusted-certificate]");
    assert!(
        stderr.contains(&format!("certs.d/{}/ca.crt", registry.address)),
        "{stderr}"
    );
    host.gets_oc(&format!("http:{image}"));
    registry.trust_in(&host.path("certs.d"));
    host.gets_oc(&image);
    host.write(&format!("certs.d/{}/bad.crt", registry.address), "text");
    host.fails(&[&image, OC], 3, "bad.crt is not a PEM certificate");

    let with_bundle = Host::new();
    with_bundle.write("ca-bundle.crt", &identity.ca);
    with_bundle.gets_oc(&image);
}

#[test]
fn a_self_signed_certificate_counts_only_if_trusted_current_and_for_this_name() {
    let cases = [
        ("127.0.0.1", 2200, None),
        ("127.0.0.1", 2001, Some("has expired")),
        ("other.test", 2200, Some("is for another name")),
    ];
    for (name, expires, flaw) in cases {
        let (host, registry) = (
            Host::new(),
            Registry::with_tls(Identity::self_signed(name, expires)),
        );
        let image = registry.push("cli:4", &[cli_layer()]);
        let untrusted = if expires > 2100 {
            "is self-signed"
        } else {
            "has expired"
        };
        host.fails(&[&image, OC], 3, untrusted);
        registry.trust_in(&host.path("certs.d"));
        match flaw {
            None => host.gets_oc(&image),
            Some(flaw) => drop(host.fails(&[&image, OC], 3, flaw)),
        }
    }
}

#[test]
fn a_client_certificate_is_shown() {
    let (host, server, client) = (
        Host::new(),
        Identity::from_private_ca(),
        Identity::from_private_ca(),
    );
    let file = |name: &str, text: &str| crate::registry::write(&host.path(name), text);
    let tls = serde_json::json!({
        "certificate": file("server.crt", &server.certificate),
        "key": file("server.key", &server.key),
        "clientcas": [file("clients.crt", &client.ca)],
    });
    let sections = serde_json::json!({"http": {"addr": "127.0.0.1:0", "tls": tls}});
    let registry = Registry::start(Options {
        tls: Some(server),
        sections,
        ..Options::default()
    });
    let image = registry.push("cli:4", &[cli_layer()]);
    registry.trust_in(&host.path("certs.d"));
    host.fails(&[&image, OC, "--timeout", "5s"], 1, &registry.address);

    file(
        &format!("certs.d/{}/client.cert", registry.address),
        &client.certificate,
    );
    file(
        &format!("certs.d/{}/client.key", registry.address),
        &client.key,
    );
    host.gets_oc(&image);
}

#[test]
fn a_secure_registry_cannot_redirect_to_plain_http() {
    let storage = Server::start(|_, _, stream| reply(stream, "200 OK", &cli_layer()));
    let mut options = blobs_at(&format!("http://{}", storage.address));
    options.tls = Some(Identity::from_private_ca());
    let (host, registry) = (Host::new(), Registry::start(options));
    registry.trust_in(&host.path("certs.d"));
    host.fails(
        &[&registry.push("cli:4", &[cli_layer()]), OC],
        3,
        "which is not HTTPS",
    );
    assert!(storage.requests().is_empty());
}

#[test]
fn an_insecure_registry_does_not_pass_that_on_to_another() {
    let other = Registry::with_tls(Identity::from_private_ca());
    let registry = Registry::start(blobs_at(&format!("https://{}", other.address)));
    let image = format!("http:{}", registry.push("cli:4", &[cli_layer()]));
    Host::new().fails(
        &[&image, OC],
        3,
        &format!("the certificate of {}", other.address),
    );
}

#[test]
fn a_proxy_is_used_but_never_for_loopback() {
    let identity = Identity::from_private_ca();
    let (mut host, registry) = (Host::new(), Registry::with_tls(identity.clone()));
    let image = registry.push("cli:4", &[cli_layer()]);
    let target = registry.address.clone();
    let proxy = Server::start(move |_, _, client| {
        let mut server = TcpStream::connect(&target).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        let _ = std::io::copy(&mut server, client);
    });
    host.write("ca-bundle.crt", &identity.ca);
    host.environment = vec![(
        "HTTPS_PROXY",
        format!("http://me:hunter2@{}", proxy.address),
    )];

    host.gets_oc(&image);
    assert!(proxy.requests().is_empty());
    host.gets_oc("registry.test/cli:4");
    let request = &proxy.requests()[0];
    assert!(
        request.starts_with("CONNECT registry.test:443 "),
        "{request}"
    );
    assert!(
        header(request, "proxy-authorization").is_some(),
        "{request}"
    );

    let refusing = Server::start(|_, _, stream| reply(stream, "403 Forbidden", b""));
    host.environment = vec![("https_proxy", format!("me:hunter2@{}", refusing.address))];
    let stderr = host.fails(
        &["registry.test/cli:4", OC, "--timeout", "3s"],
        1,
        "through proxy",
    );
    assert!(!stderr.contains("hunter2"), "{stderr}");
}
