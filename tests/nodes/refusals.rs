//! Wrong requests stay pending, each with its reason.

use lab::objects::{any_object, crd, object, with};
use lab::{Cluster, Host};
use rcgen::{BasicConstraints, DnType, IsCa, SanType};
use serde_json::json;

use crate::BINARY;
use crate::clusters::{self, approve};
use crate::kubelet::{Ask, is_issued, is_pending, report};

/// Node `bad-liar` lists all of these as its own.
const CLAIMED: [&str; 10] = [
    "bad-liar",
    "192.0.2.20",
    "bad-ready",
    "127.0.0.1",
    "10.96.0.1",
    "kubernetes.default.svc",
    "api-int.example.com",
    "api.example.com",
    "192.0.2.100",
    "*.example.com",
];

fn wrong_client_requests() -> Vec<(Ask, &'static str)> {
    let ask = |change: fn(&mut Ask)| Ask::client("bad-new").but(change);
    let subject = |part, text: &'static str| {
        Ask::client("bad-new").but(|ask| ask.params.distinguished_name.push(part, text))
    };
    let with_alt_name =
        |name| Ask::client("bad-new").but(|ask| ask.params.subject_alt_names.push(name));
    vec![
        (
            ask(|ask| ask.signer = "kubernetes.io/kube-apiserver-client"),
            "not one for kubelets",
        ),
        (
            ask(|ask| ask.requestor = "stranger".into()),
            "not a bootstrap identity",
        ),
        (
            ask(|ask| ask.requestor = "system:serviceaccount:default:node-bootstrapper".into()),
            "not a bootstrap identity",
        ),
        (ask(|ask| ask.usages.push("server auth")), "its usages"),
        (ask(|ask| ask.usages = vec!["client auth"]), "its usages"),
        (
            ask(|ask| ask.params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained)),
            "certificate authority",
        ),
        (
            ask(|ask| ask.tamper = |pem| pem.repeat(2)),
            "exactly one PEM block",
        ),
        (
            subject(DnType::OrganizationName, "system:masters"),
            "organization",
        ),
        (subject(DnType::CommonName, "admin"), "common name"),
        (Ask::client(""), "not a valid node name"),
        (
            Ask::client("bad-\u{1b}[2J\nApproved"),
            "not a valid node name",
        ),
        (
            with_alt_name(SanType::DnsName("bad-new".try_into().unwrap())),
            "no alternative names",
        ),
        (
            with_alt_name(SanType::URI("spiffe://a/b".try_into().unwrap())),
            "no alternative names",
        ),
        (Ask::client("bad-ready"), "already Ready"),
        (Ask::client("not-bad-new"), "not among those of --node"),
    ]
}

fn wrong_serving_requests() -> Vec<(Ask, &'static str)> {
    let hosts = |hosts| Ask::serving("bad-liar", hosts);
    let ask = |change: fn(&mut Ask)| hosts(&["bad-liar"]).but(change);
    let email = SanType::Rfc822Name("a@example.com".try_into().unwrap());
    vec![
        (
            ask(|ask| ask.requestor = "system:node:bad-ready".into()),
            "is not that node",
        ),
        (ask(|ask| ask.groups.clear()), "is not that node"),
        (ask(|ask| ask.usages.push("client auth")), "its usages"),
        (
            hosts(&["bad-liar"]).but(|ask| ask.params.subject_alt_names.push(email)),
            "an email address",
        ),
        (hosts(&[]), "no host or address"),
        (
            hosts(&["bad-liar", "192.0.2.99"]),
            "not among the node's addresses",
        ),
        (
            hosts(&["bank.example.com"]),
            "not among the node's addresses",
        ),
        (hosts(&["192.0.2.20"]), "belongs to node bad-ready"),
        (hosts(&["bad-ready"]), "belongs to node bad-ready"),
        (hosts(&["127.0.0.1"]), "belongs to the API"),
        (hosts(&["10.96.0.1"]), "belongs to the API"),
        (hosts(&["kubernetes.default.svc"]), "belongs to the API"),
        (hosts(&["api-int.example.com"]), "belongs to the API"),
        (hosts(&["API.example.com"]), "belongs to the API"),
        (hosts(&["192.0.2.100"]), "belongs to the API"),
        (hosts(&["*.example.com"]), "wildcard"),
        (
            Ask::serving("bad-absent", &["bad-absent"]),
            "has not registered",
        ),
    ]
}

fn describe_infrastructure(cluster: &Cluster) {
    cluster.create(&crd(
        "config.openshift.io",
        "Infrastructure",
        any_object(),
        any_object(),
    ));
    cluster.create_with_status(&with(
        object("config.openshift.io/v1", "Infrastructure", "", "cluster"),
        json!({"status": {
            "apiServerURL": "https://api.example.com:6443",
            "platformStatus": {"baremetal": {"apiServerInternalIPs": ["192.0.2.100"]}},
        }}),
    ));
    lab::until("the API has its Service", || {
        cluster.has(&object("v1", "Service", "default", "kubernetes"))
    });
}

#[test]
fn wrong_requests_stay_pending_and_each_reason_is_given_once() {
    let cluster = clusters::signing();
    let host = Host::new(BINARY, cluster);
    describe_infrastructure(cluster);
    report(cluster, "bad-ready", "worker", true, &["192.0.2.20"]);
    report(cluster, "bad-liar", "worker", true, &CLAIMED);
    let mut run = approve(&host, &["--node-pattern=bad-*"]);

    let mut table = wrong_client_requests();
    table.extend(wrong_serving_requests());
    for (row, (ask, _)) in table.iter().enumerate() {
        ask.send(cluster, &format!("wrong-{row}"));
    }
    // The same requests without their flaws pass, so it is the flaws that hold the others.
    Ask::client("bad-new").send(cluster, "right-client");
    Ask::serving("bad-liar", &["bad-liar"]).send(cluster, "right-serving");
    run.until("the right requests are signed", || {
        is_issued(cluster, "right-client") && is_issued(cluster, "right-serving")
    });

    for (row, (_, reason)) in table.iter().enumerate() {
        let name = format!("wrong-{row}");
        run.wait_for_output(&format!("Request {name} "));
        let lines = run.lines_with(&format!("Request {name} "));
        assert!(
            lines.len() == 1 && lines[0].contains(reason),
            "{reason}: {lines:?}"
        );
        assert!(is_pending(cluster, &name), "{name} was decided");
    }
    assert!(
        !run.output().contains('\u{1b}'),
        "an escape reached the terminal"
    );
}
