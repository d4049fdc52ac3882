//! The asset folder: where its parts lie, and what it says of the cluster.

mod topology;

use std::path::{Path, PathBuf};

pub use topology::Topology;

/// The layout of an asset folder.
#[derive(Clone, Copy)]
pub struct Assets<'a>(pub &'a Path);

impl Assets<'_> {
    /// Reaches the temporary control plane.
    pub fn local_kubeconfig(self) -> PathBuf {
        self.first_present("auth/kubeconfig-loopback", "auth/kubeconfig")
    }

    /// Still reaches the cluster after teardown.
    pub fn cluster_kubeconfig(self) -> PathBuf {
        self.first_present("auth/kubeconfig", "auth/kubeconfig-loopback")
    }

    pub fn tls(self) -> PathBuf {
        self.0.join("tls")
    }

    pub fn static_pods(self) -> PathBuf {
        self.0.join("bootstrap-manifests")
    }

    pub fn manifests(self) -> PathBuf {
        self.0.join("manifests")
    }

    /// Holds OpenShift's install-config.
    pub fn cluster_config(self) -> PathBuf {
        self.manifests().join("cluster-config.yaml")
    }

    /// For advice and checks. A file that is there but broken was still made by OpenShift.
    pub fn is_openshift(self) -> bool {
        Topology::read(self) != Ok(Topology::Plain)
    }

    /// The roots to give the manifest reader: none if there is no manifests/.
    pub fn manifest_roots(self) -> Vec<PathBuf> {
        Some(self.manifests())
            .filter(|folder| folder.symlink_metadata().is_ok())
            .into_iter()
            .collect()
    }

    fn first_present(self, preferred: &str, fallback: &str) -> PathBuf {
        let (preferred, fallback) = (self.0.join(preferred), self.0.join(fallback));
        if preferred.symlink_metadata().is_err() && fallback.exists() {
            fallback
        } else {
            preferred
        }
    }
}
