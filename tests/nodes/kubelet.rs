//! What a kubelet does to join: its requests and its Node.

use base64::prelude::{BASE64_STANDARD, Engine};
use lab::objects::{self, object, with};
use lab::{Api, Reply};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use serde_json::{Value, json};

pub const CSRS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const BOOTSTRAPPER: &str =
    "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper";

/// A request that is right until a test changes it.
pub struct Ask {
    pub signer: &'static str,
    pub requestor: String,
    pub groups: Vec<&'static str>,
    pub usages: Vec<&'static str>,
    pub params: CertificateParams,
    /// Rewrites the PEM text.
    pub tamper: fn(String) -> String,
}

impl Ask {
    pub fn client(node: &str) -> Ask {
        Ask {
            signer: "kubernetes.io/kube-apiserver-client-kubelet",
            requestor: BOOTSTRAPPER.into(),
            groups: Vec::new(),
            usages: vec!["digital signature", "key encipherment", "client auth"],
            params: params(node, &[]),
            tamper: |pem| pem,
        }
    }

    pub fn serving(node: &str, hosts: &[&str]) -> Ask {
        Ask {
            signer: "kubernetes.io/kubelet-serving",
            requestor: format!("system:node:{node}"),
            groups: vec!["system:nodes"],
            // Older signers insist on key encipherment.
            usages: vec!["digital signature", "key encipherment", "server auth"],
            params: params(node, hosts),
            tamper: |pem| pem,
        }
    }

    pub fn but(mut self, change: impl FnOnce(&mut Ask)) -> Ask {
        change(&mut self);
        self
    }

    pub fn object(&self, name: &str) -> Value {
        let request = self.params.serialize_request(&KeyPair::generate().unwrap());
        let pem = (self.tamper)(request.unwrap().pem().unwrap());
        with(
            object(
                "certificates.k8s.io/v1",
                "CertificateSigningRequest",
                "",
                name,
            ),
            json!({"spec": {
                "signerName": self.signer,
                "usages": self.usages,
                "request": BASE64_STANDARD.encode(pem),
                "username": self.requestor,
                "groups": self.groups,
            }}),
        )
    }

    pub fn try_send(&self, api: &Api, name: &str) -> Reply {
        let requestor = api.impersonate(&self.requestor, &self.groups);
        requestor.try_create(&self.object(name))
    }

    #[track_caller]
    pub fn send(&self, api: &Api, name: &str) -> Value {
        self.try_send(api, name).success()
    }
}

fn params(node: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<String> = hosts.iter().map(|host| host.to_string()).collect();
    let mut params = CertificateParams::new(hosts).unwrap();
    let mut subject = DistinguishedName::new();
    subject.push(DnType::OrganizationName, "system:nodes");
    subject.push(DnType::CommonName, format!("system:node:{node}"));
    params.distinguished_name = subject;
    params
}

fn status(api: &Api, request: &str) -> Value {
    api.get(&format!("{CSRS}/{request}")).unwrap()["status"].take()
}

/// Neither approved nor denied.
pub fn is_pending(api: &Api, request: &str) -> bool {
    status(api, request)["conditions"].is_null()
}

pub fn is_approved(api: &Api, request: &str) -> bool {
    status(api, request)["conditions"][0]["type"] == "Approved"
}

pub fn is_issued(api: &Api, request: &str) -> bool {
    status(api, request)["certificate"].is_string()
}

/// Creates the Node if need be, and sets its readiness and addresses.
pub fn report(api: &Api, name: &str, role: &str, ready: bool, hosts: &[&str]) {
    let node = objects::node(name, role);
    if !api.has(&node) {
        api.create(&node);
    }
    let address = |host: &&str| {
        let is_ip = host.parse::<std::net::IpAddr>().is_ok();
        json!({"type": if is_ip { "InternalIP" } else { "InternalDNS" }, "address": host})
    };
    let mut status = objects::readiness(ready);
    status["addresses"] = hosts.iter().map(address).collect();
    status["conditions"][0]["message"] = json!(if ready { "fine" } else { "no CNI plugin" });
    api.patch_status(&node, status);
}
