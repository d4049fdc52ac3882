//! The images of workloads: whether their names are valid, and whether registries have them.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::join_all;
use serde_json::Value;

use super::finding::merged;
use super::{DEADLINE, Finding};
use crate::image::{self, Access, AccessPaths, Reference, Unavailable, UnavailableKind};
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

pub fn bad_references<'a>(objects: impl Iterator<Item = &'a Object>) -> Vec<Finding> {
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
fn bad_reference(object: &Object, container: &Value) -> Option<Finding> {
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
    let finding = Finding::error("image-name-invalid", error.to_string());
    let evidence = format!("container {name} of {} ({place})", object.id);
    Some(finding.because(evidence).with_fix(fix))
}

/// `None` if no image of these pods comes from a registry.
pub async fn ask_registries(pods: &[Rc<Object>], paths: &AccessPaths) -> Option<Vec<Finding>> {
    let images = pulled_images(pods);
    if images.is_empty() {
        return None;
    }
    let access = match Access::load(paths) {
        Ok(access) => access,
        Err(failure) => {
            let summary = "the settings for pulling images cannot be used";
            let finding = Finding::warning("image-settings-bad", summary).because(failure.cause);
            return Some(vec![finding.with_fix(failure.fix.unwrap_or_default())]);
        }
    };
    let answers = images.values().map(async |(image, pod)| {
        let trouble = image::probe(&access, image, DEADLINE).await.err()?;
        Some(unavailable(image, pod, trouble))
    });
    Some(merged(join_all(answers).await.into_iter().flatten()))
}

/// Each image once, with the name of a pod that uses it.
fn pulled_images(pods: &[Rc<Object>]) -> BTreeMap<String, (Reference, &str)> {
    let mut images = BTreeMap::new();
    for pod in pods {
        for container in containers(&pod.value()["spec"]) {
            if let Ok(image) = Reference::parse(container["image"].text())
                && image.registry() != "localhost"
                && container["imagePullPolicy"] != "Never"
            {
                images.insert(image.in_full(), (image, pod.id.name.as_str()));
            }
        }
    }
    images
}

fn unavailable(image: &Reference, pod: &str, trouble: Unavailable) -> Finding {
    let id = match trouble.kind {
        UnavailableKind::PlainHttp => "image-plain-http",
        UnavailableKind::UntrustedCertificate => "image-untrusted-certificate",
        UnavailableKind::BadCredentials => "image-bad-credentials",
        UnavailableKind::NoSuchTag => "image-no-such-tag",
        UnavailableKind::Unreachable => "image-unreachable",
        UnavailableKind::NoDns => "image-no-dns",
        UnavailableKind::Blocked => "image-blocked",
        UnavailableKind::Other => "image-unavailable",
    };
    Finding::warning(id, format!("an image cannot be pulled: {}", trouble.cause))
        .because(format!("the static pod {pod} needs {image}"))
        .with_fix(trouble.fix)
}
