//! A static pod starts before any API server does, so it may not name objects of the API.

use serde_json::Value;

use super::violation::{Violation, Walk};

const VOLUME_SOURCES: &str =
    "azureFile configMap csi ephemeral glusterfs persistentVolumeClaim secret";
const PROJECTIONS: &str = "clusterTrustBundle configMap podCertificate secret serviceAccountToken";

/// The kubelet refuses these from 1.34. Before, most of them kept the pod from starting.
pub fn api_references(pod: &Value) -> Vec<Violation> {
    let spec = &pod["spec"];
    let mut walk = Walk::default();
    walk.in_field("spec", |walk| {
        let fields = "imagePullSecrets resourceClaims serviceAccount serviceAccountName";
        forbid(walk, spec, fields, "remove it");
        walk.each(spec, "volumes", |walk, volume| {
            let fix = "put the files on the host, and mount them with hostPath";
            forbid(walk, volume, VOLUME_SOURCES, fix);
            walk.in_field("projected", |walk| {
                walk.each(&volume["projected"], "sources", |walk, source| {
                    forbid(walk, source, PROJECTIONS, fix);
                });
            });
        });
        walk.each(spec, "initContainers", check_environment);
        walk.each(spec, "containers", check_environment);
    });
    walk.found
}

fn check_environment(walk: &mut Walk, container: &Value) {
    let fix = "write the values into the pod";
    walk.each(container, "envFrom", |walk, source| {
        forbid(walk, source, "configMapRef secretRef", fix);
    });
    walk.each(container, "env", |walk, variable| {
        walk.in_field("valueFrom", |walk| {
            forbid(
                walk,
                &variable["valueFrom"],
                "configMapKeyRef secretKeyRef",
                fix,
            );
        });
    });
}

fn forbid(walk: &mut Walk, parent: &Value, keys: &str, fix: &str) {
    for key in keys.split(' ') {
        if !super::built_in::is_unset(&parent[key]) {
            walk.refuse_field(
                key,
                "needs an object of the API, which a static pod may not",
                fix,
            );
        }
    }
}
