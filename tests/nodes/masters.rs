//! Three masters with real API servers on one etcd, beside the bootstrap node's own.

use std::net::Ipv4Addr;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use lab::objects::{self, any_object, object, with};
use lab::pki::{Authority, Subject};
use lab::{ApiServer, Cluster, Options};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::kubelet::report;

pub const AGGREGATED_GROUP: &str = "extension.example.com";
pub const ODD_ADDRESS: &str = "127.0.0.4";

pub struct Masters {
    pub cluster: Cluster,
    /// The server of `master-2`, which each test starts in a way of its own.
    odd: ApiServer,
    pub peers: [ApiServer; 2],
    /// Serves the aggregated API.
    backend: Cluster,
    front_proxy_flags: Vec<String>,
    pub folder: TempDir,
}

/// For one test at a time, with no aggregated API and no events of an earlier hand-off.
pub fn exclusive() -> MutexGuard<'static, Masters> {
    static SHARED: LazyLock<Mutex<Masters>> = LazyLock::new(|| Masters::start().into());
    let masters = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
    masters.cluster.delete(&masters.api_service());
    for event in ["bootstrap-success", "bootstrap-finished"] {
        masters.cluster.delete(&objects::event(event));
    }
    masters
}

/// An ExternalName Service is followed only without aggregator routing. It leads to localhost.
const FOLLOW_EXTERNAL_NAMES: &str = "--enable-aggregator-routing=false";

impl Masters {
    fn start() -> Masters {
        let folder = lab::scratch();
        let authority = Authority::new(&Subject::named("front-proxy-ca"));
        let (ca, _) = authority.identity.write(folder.path(), "front-proxy-ca");
        let client = authority.issue(&Subject::named("front-proxy"));
        let (certificate, key) = client.write(folder.path(), "front-proxy");
        let front_proxy_flags = vec![
            format!("--proxy-client-cert-file={}", certificate.display()),
            format!("--proxy-client-key-file={}", key.display()),
            format!("--requestheader-client-ca-file={}", ca.display()),
            "--requestheader-allowed-names=front-proxy".into(),
            "--requestheader-username-headers=X-Remote-User".into(),
            "--requestheader-group-headers=X-Remote-Group".into(),
        ];
        let mut flags: Vec<&str> = front_proxy_flags.iter().map(String::as_str).collect();
        flags.push(FOLLOW_EXTERNAL_NAMES);
        let start = || {
            Cluster::start_with(Options {
                api_flags: &flags,
                ..Options::default()
            })
        };

        let (cluster, backend) = (start(), start());
        backend.create(&objects::widget_crd(AGGREGATED_GROUP, any_object()));
        cluster.create(&with(
            object("v1", "Service", "default", "extension"),
            json!({"spec": {"type": "ExternalName", "externalName": "localhost"}}),
        ));
        let add = |last, flags| cluster.add_api_server(Ipv4Addr::new(127, 0, 0, last), flags);
        let peers = [add(2, &flags), add(3, &flags)];
        let odd = add(4, &[FOLLOW_EXTERNAL_NAMES]);
        for (index, address) in ["127.0.0.2", "127.0.0.3", ODD_ADDRESS].iter().enumerate() {
            report(
                &cluster,
                &format!("master-{index}"),
                "master",
                true,
                &[address],
            );
        }
        Masters {
            cluster,
            odd,
            peers,
            backend,
            front_proxy_flags,
            folder,
        }
    }

    pub fn stop_odd(&self) {
        self.odd.kill();
    }

    /// Starts it like its peers, but for `more`.
    pub fn start_odd(&self, more: &[&str]) {
        let usual = self.front_proxy_flags.iter().map(String::as_str);
        let flags: Vec<&str> = usual.chain(more.iter().copied()).collect();
        self.odd.start_with(&flags);
    }

    pub fn start_odd_without_front_proxy(&self) {
        self.odd.start();
    }

    /// Registers the aggregated API, and waits until the good masters pass requests to it.
    pub fn aggregate(&self) {
        self.cluster.create(&self.api_service());
        let path = format!("/apis/{AGGREGATED_GROUP}/v1");
        for peer in &self.peers {
            lab::until("the aggregated API answers", || {
                peer.request("GET", &path, None).is_success()
            });
        }
    }

    pub fn have_taken_over(&self) -> bool {
        self.cluster.has(&objects::event("bootstrap-success"))
    }

    fn api_service(&self) -> Value {
        let name = format!("v1.{AGGREGATED_GROUP}");
        with(
            object("apiregistration.k8s.io/v1", "APIService", "", &name),
            json!({"spec": {
                "group": AGGREGATED_GROUP,
                "version": "v1",
                "groupPriorityMinimum": 100,
                "versionPriority": 100,
                "insecureSkipTLSVerify": true,
                "service": {"namespace": "default", "name": "extension", "port": self.backend.port()},
            }}),
        )
    }
}
