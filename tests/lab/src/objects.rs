//! Builders of small Kubernetes objects, and the URL paths of any object.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

/// An object with nothing but its identity. An empty `namespace` makes it cluster-scoped.
pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = json!(namespace);
    }
    object
}

/// `base` with the fields of `more` merged in, at any depth.
pub fn with(mut base: Value, more: Value) -> Value {
    match more {
        Value::Object(fields) if base.is_object() => {
            for (key, value) in fields {
                base[&key] = with(base[&key].take(), value);
            }
            base
        }
        other => other,
    }
}

/// The text of a file with one YAML document for each object.
pub fn documents<'a>(objects: impl IntoIterator<Item = &'a Value>) -> String {
    objects
        .into_iter()
        .map(|object| format!("---\n{object}\n"))
        .collect()
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", "", name)
}

pub fn config_map(namespace: &str, name: &str) -> Value {
    with(
        object("v1", "ConfigMap", namespace, name),
        json!({"data": {"name": name}}),
    )
}

/// A Secret whose `password` is `value`.
pub fn secret(namespace: &str, name: &str, value: &str) -> Value {
    let data = json!({"data": {"password": BASE64_STANDARD.encode(value)}});
    with(object("v1", "Secret", namespace, name), data)
}

pub fn service_account(namespace: &str, name: &str) -> Value {
    object("v1", "ServiceAccount", namespace, name)
}

/// An event in kube-system, such as `bootstrap-success`.
pub fn event(name: &str) -> Value {
    let about = json!({"involvedObject": {"namespace": "kube-system"}});
    with(object("v1", "Event", "kube-system", name), about)
}

/// A pod whose image no registry is asked for. Creating it needs the `default` service account.
pub fn pod(namespace: &str, name: &str) -> Value {
    let spec = json!({
        "automountServiceAccountToken": false,
        "containers": [{"name": "main", "image": "localhost/lab:1"}],
    });
    with(object("v1", "Pod", namespace, name), json!({"spec": spec}))
}

/// The status of a Running pod.
pub fn pod_status(ready: bool) -> Value {
    with(readiness(ready), json!({"phase": "Running"}))
}

/// A Node with a role such as `master`, `control-plane` or `worker`.
pub fn node(name: &str, role: &str) -> Value {
    let labels = json!({format!("node-role.kubernetes.io/{role}"): ""});
    with(
        object("v1", "Node", "", name),
        json!({"metadata": {"labels": labels}}),
    )
}

/// A status that holds just the Ready condition.
pub fn readiness(ready: bool) -> Value {
    json!({"conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}]})
}

/// The schema that accepts any object.
pub fn any_object() -> Value {
    json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}

/// A cluster-scoped CRD at version v1, with a status subresource.
pub fn crd(group: &str, kind: &str, spec_schema: Value, status_schema: Value) -> Value {
    let plural = plural_of(kind);
    let schema =
        json!({"type": "object", "properties": {"spec": spec_schema, "status": status_schema}});
    let spec = json!({
        "group": group,
        "scope": "Cluster",
        "names": {"kind": kind, "plural": plural},
        "versions": [{
            "name": "v1",
            "served": true,
            "storage": true,
            "subresources": {"status": {}},
            "schema": {"openAPIV3Schema": schema},
        }],
    });
    let name = format!("{plural}.{group}");
    let identity = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "",
        &name,
    );
    with(identity, json!({"spec": spec}))
}

/// The CRD of [`widget`]. Tests that share a cluster each take their own `group`.
pub fn widget_crd(group: &str, status_schema: Value) -> Value {
    crd(group, "Widget", any_object(), status_schema)
}

pub fn widget(group: &str, name: &str) -> Value {
    with(
        object(&format!("{group}/v1"), "Widget", "", name),
        json!({"spec": {}}),
    )
}

/// The `cluster-config.yaml` that marks assets as OpenShift's.
pub fn cluster_config(replicas: u32) -> Value {
    let install_config =
        format!("apiVersion: v1\ncontrolPlane:\n  name: master\n  replicas: {replicas}\n");
    let identity = object("v1", "ConfigMap", "kube-system", "cluster-config-v1");
    with(
        identity,
        json!({"data": {"install-config": install_config}}),
    )
}

/// The URL path to which `object` is posted. It is namespaced if the object names a namespace.
pub fn collection_of(object: &Value) -> String {
    let api_version = object["apiVersion"].as_str().expect("an apiVersion");
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    let plural = plural_of(object["kind"].as_str().expect("a kind"));
    match object["metadata"]["namespace"].as_str() {
        Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        None => format!("/{root}/{api_version}/{plural}"),
    }
}

pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), name_of(object))
}

pub fn name_of(object: &Value) -> &str {
    object["metadata"]["name"].as_str().expect("a name")
}

/// The resourceVersion as a number. On one etcd it gives the order in which writes were stored.
pub fn revision_of(object: &Value) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    version
        .and_then(|text| text.parse().ok())
        .expect("a stored object")
}

/// English spelling, which holds for the built-in kinds and for the lab's own.
fn plural_of(kind: &str) -> String {
    let singular = kind.to_lowercase();
    if singular == "endpoints" {
        singular
    } else if singular.ends_with('s') {
        singular + "es"
    } else if let Some(stem) = singular.strip_suffix('y') {
        format!("{stem}ies")
    } else {
        singular + "s"
    }
}
