//! Whether the names of workloads' images are valid.

use serde_json::Value;

use crate::diagnosis::{Cause, merged};
use crate::image::{self, Reference};
use crate::json::Lenient;
use crate::manifest::{GroupKind, Object};

/// Where a kind keeps its pod spec, as a JSON pointer.
fn pod_spec_place(kind: &GroupKind) -> Option<&'static str> {
    match (kind.group.as_str(), kind.kind.as_str()) {
        ("", "Pod") => Some("/spec"),
        ("", "PodTemplate") => Some("/template/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        ("", "ReplicationController")
        | ("apps", "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet")
        | ("apps.openshift.io", "DeploymentConfig")
        | ("batch", "Job") => Some("/spec/template/spec"),
        _ => None,
    }
}

pub fn containers(pod_spec: &Value) -> impl Iterator<Item = &Value> {
    ["initContainers", "containers", "ephemeralContainers"]
        .into_iter()
        .flat_map(|field| pod_spec[field].list())
}

pub fn bad_references<'a>(objects: impl Iterator<Item = &'a Object>) -> Vec<Cause> {
    let mut findings = Vec::new();
    for object in objects {
        let Some(place) = pod_spec_place(&object.id.kind) else {
            continue;
        };
        let value = object.value();
        let containers = value.pointer(place).into_iter().flat_map(containers);
        // OpenShift's image triggers fill in an image that is left blank.
        let has_trigger = value["spec"]["triggers"].is_array()
            || value["metadata"]["annotations"]["image.openshift.io/triggers"].is_string();
        findings.extend(
            containers
                .filter(|container| !(has_trigger && container["image"].text().trim().is_empty()))
                .filter_map(|container| bad_reference(object, container)),
        );
    }
    merged(findings)
}

/// The name as written is not quoted, since a mistaken one may hold a password.
fn bad_reference(object: &Object, container: &Value) -> Option<Cause> {
    let written = container["image"].text();
    let error = Reference::parse(written).err()?;
    // The kubelet takes the ID of an image that is already on the host.
    if error == image::ReferenceError::ImageId {
        return None;
    }
    let mut fix = match image::corrected(written) {
        Some(name) => format!("write the image as {name}"),
        None => "write the image as HOST[:PORT]/PATH[:TAG][@DIGEST]".into(),
    };
    if written.trim_start().starts_with("http:") {
        fix += "\nfor plain HTTP, set insecure = true for the registry in registries.conf";
    }
    let (name, place) = (container["name"].text(), object.place());
    let finding = Cause::error("image-name-invalid", error.to_string());
    let evidence = format!("container {name} of {} ({place})", object.id);
    Some(finding.because(evidence).with_fix(fix))
}
