//! Names, labels and annotations.

use serde_json::Value;

use crate::json::Lenient;
use crate::schema::names::Form;
use crate::schema::violation::Walk;

const MOST_ANNOTATION_BYTES: usize = 256 << 10;

const NAMED_BY_DNS: &str = "ConfigMap CronJob CustomResourceDefinition DaemonSet Deployment \
    Endpoints EndpointSlice HorizontalPodAutoscaler Ingress IngressClass Job Lease LimitRange \
    MutatingWebhookConfiguration NetworkPolicy Node PersistentVolume PersistentVolumeClaim Pod \
    PodTemplate PriorityClass ReplicaSet ReplicationController ResourceQuota RuntimeClass Secret \
    ServiceAccount StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding \
    ValidatingWebhookConfiguration";

/// Other kinds, such as roles, take almost any name.
pub fn name_form(kind: &str) -> Option<Form> {
    match kind {
        "Namespace" | "Service" | "StatefulSet" => Some(Form::DnsLabel),
        _ => NAMED_BY_DNS
            .split(' ')
            .any(|name| name == kind)
            .then_some(Form::DnsName),
    }
}

pub fn check(walk: &mut Walk, metadata: &Value, name_form: Option<Form>) {
    walk.in_field("metadata", |walk| {
        if let Some(form) = name_form {
            check_form(walk, metadata, "name", form);
        }
        check_form(walk, metadata, "namespace", Form::DnsLabel);
        check_labels_and_annotations(walk, metadata);
    });
}

/// Leaves alone a field that is empty or no string.
pub fn check_form(walk: &mut Walk, parent: &Value, key: &str, form: Form) {
    let text = parent[key].text();
    if !text.is_empty() && !form.allows(text) {
        walk.refuse_field(
            key,
            format!("must be {}", form.in_words()),
            "correct the value",
        );
    }
}

pub fn check_key(walk: &mut Walk, key: &str, spelling: &str, form: Form) {
    if !form.allows(spelling) {
        let rule = format!("has a key that must be {}", form.in_words());
        walk.refuse_field(key, rule, "correct the key");
    }
}

pub fn check_labels(walk: &mut Walk, parent: &Value, field: &str) {
    let labels = &parent[field];
    walk.in_field(field, |walk| {
        for (key, _) in labels.as_object().into_iter().flatten() {
            check_key(walk, key, key, Form::Qualified);
            check_form(walk, labels, key, Form::LabelValue);
        }
    });
}

pub fn check_labels_and_annotations(walk: &mut Walk, metadata: &Value) {
    check_labels(walk, metadata, "labels");
    walk.in_field("annotations", |walk| {
        let mut bytes = 0;
        for (key, value) in metadata["annotations"].as_object().into_iter().flatten() {
            check_key(walk, key, &key.to_lowercase(), Form::Qualified);
            bytes += key.len() + value.text().len();
        }
        if bytes > MOST_ANNOTATION_BYTES {
            walk.refuse(
                "must hold at most 256 KiB",
                "move the long ones to a ConfigMap",
            );
        }
    });
}
