//! Certificates that Go programs take: each works, or is named with its cure.

use std::process::Command;

use lab::pki::Subject;
use lab::{Cluster, Options, Run};
use serde_json::json;

use crate::support::{CLUSTER, Laptop, kubeconfig};

/// Only openssl makes these: rcgen has neither version 1 nor, with ring, P-521.
fn openssl(laptop: &Laptop, arguments: &str) -> String {
    let mut command = Command::new("openssl");
    command.current_dir(laptop.host.root());
    let output = command.args(arguments.split(' ')).output();
    let output = output.expect("these tests need the openssl program: install it");
    assert!(output.status.success(), "{arguments}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn new_key(curve: &str, name: &str) -> String {
    format!("-newkey ec -pkeyopt ec_paramgen_curve:{curve} -nodes -keyout {name}.key")
}

/// Logs in with a new certificate that has no extensions.
fn issue_plain(laptop: &Laptop, curve: &str) {
    CLUSTER.authority.identity.write(laptop.host.root(), "ca");
    let key = new_key(curve, "me");
    let subject = "-subj /O=system:masters/CN=old";
    openssl(laptop, &format!("req -new {key} {subject} -out me.csr"));
    // From 3.2 on, `x509 -req` writes version 3 and only `req` can be told not to.
    let sign = match openssl(laptop, "version").as_str() {
        version if version >= "OpenSSL 3.2" => "req -x509v1 -config /dev/null",
        _ => "x509 -req -set_serial 2",
    };
    openssl(
        laptop,
        &format!("{sign} -in me.csr -CA ca.crt -CAkey ca.key -out me.crt"),
    );
    laptop.log_in(json!({"client-certificate": "me.crt", "client-key": "me.key"}));
}

#[test]
fn a_version_1_client_certificate_works() {
    let laptop = Laptop::new("version-1");
    issue_plain(&laptop, "P-256");
    assert!(openssl(&laptop, "x509 -in me.crt -text").contains("Version: 1 "));
    laptop.expect_stored(&mut laptop.apply(&[]));
}

#[test]
fn a_p521_client_key_is_named() {
    let laptop = Laptop::new("p521-client");
    issue_plain(&laptop, "P-521");
    let mut run = laptop.apply(&[]);
    run.expect_exit(3).assert_said(&["P-521", "P-256"]);
}

#[test]
fn what_is_wrong_with_a_servers_certificate_is_named() {
    let laptop = Laptop::new("odd-servers");
    let root = laptop.host.root();
    let mut flags = Vec::new();
    let mut cases = Vec::new();
    for (name, ca_curve, curve, is_ca, words) in [
        ("key", "P-256", "P-521", "FALSE", "if its key is P-521"),
        ("signer", "P-521", "P-256", "FALSE", "by a P-521 key"),
        ("leaf", "P-256", "P-256", "TRUE", "issue it with CA:FALSE"),
    ] {
        let ca = format!("{name}-ca");
        let key = new_key(ca_curve, &ca);
        openssl(
            &laptop,
            &format!("req -x509 {key} -subj /CN={ca} -out {ca}.crt"),
        );
        let key = new_key(curve, name);
        openssl(
            &laptop,
            &format!(
                "req -x509 {key} -subj /CN={name} -CA {ca}.crt -CAkey {ca}.key -out {name}.crt \
                 -addext basicConstraints=CA:{is_ca} -addext subjectAltName=DNS:{name}.test"
            ),
        );
        let stem = root.join(name).display().to_string();
        flags.push(format!("--tls-sni-cert-key={stem}.crt,{stem}.key"));
        cases.push((name, ca, words));
    }
    let cluster = Cluster::start_with(Options {
        api_flags: &flags.iter().map(String::as_str).collect::<Vec<_>>(),
        ..Options::default()
    });
    let admin = Subject::user("odd-servers", "system:masters");
    cluster.authority.issue(&admin).write(root, "me");
    let trust = |name: &str, authority: &str| {
        let entry = json!({
            "server": cluster.url(),
            "tls-server-name": format!("{name}.test"),
            "certificate-authority": format!("{authority}.crt"),
        });
        let user = json!({"client-certificate": "me.crt", "client-key": "me.key"});
        let config = kubeconfig(entry, user);
        laptop.write("kubeconfig", config.to_string())
    };

    for (name, authority, words) in cases {
        let mut kubectl = cluster.kubectl();
        kubectl.env("KUBECONFIG", trust(name, &authority));
        kubectl.args(["get", "--raw=/version"]);
        Run::spawn(kubectl).expect_exit(0);
        laptop.apply(&[]).wait_for_output(words);
    }

    // The second cure that the message offers.
    trust("leaf", "leaf");
    laptop.apply(&[]).expect_exit(0);
}
