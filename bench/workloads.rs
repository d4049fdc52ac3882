//! The folders of manifests that the contenders apply.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use lab::objects::{cluster_config, config_map, crd, name_of, namespace, object, secret, with};
use serde_json::{Map, Value, json};
use tempfile::TempDir;

pub struct Workload {
    pub name: String,
    pub folder: PathBuf,
    pub objects: Vec<Value>,
    _generated: Option<TempDir>,
}

impl Workload {
    /// `folder` holds manifests, or a folder `manifests`.
    pub fn corpus(folder: &Path) -> Workload {
        let inner = folder.join("manifests");
        let folder = if inner.is_dir() {
            inner
        } else {
            folder.to_owned()
        };
        // Removing a label that is not there makes kubectl print the objects, without a server.
        let mut kubectl = Command::new(lab::program("kubectl"));
        kubectl
            .args(["label", "--local", "--output=json", "absent-", "-R", "-f"])
            .arg(&folder);
        kubectl.env("KUBECONFIG", "/dev/null");
        let printed = lab::Run::spawn(kubectl).expect_exit(0).stdout();
        let objects = serde_json::Deserializer::from_str(&printed)
            .into_iter()
            .map(Result::unwrap)
            .collect();
        Workload {
            name: "corpus".into(),
            folder,
            objects,
            _generated: None,
        }
    }

    /// ConfigMaps of 1 KB, a file each. One of them is the cluster-config.yaml that a peer demands.
    pub fn config_maps(count: usize) -> Workload {
        let mut rng = Rng::with_seed(1);
        let file = |index| {
            let filled = json!({"data": {"text": prose(&mut rng, 1000)}});
            (
                "",
                with(config_map("default", &format!("map-{index:05}")), filled),
            )
        };
        Workload::generated(&count.to_string(), (1..count).map(file).collect())
    }

    /// The shape of a release's bootstrap manifests: mostly large CRDs, then roles and settings.
    pub fn openshift_like() -> Workload {
        const GROUP: &str = "config.example.com";
        let mut rng = Rng::with_seed(2);
        let mut files = Vec::new();
        for index in 0..8 {
            let name = format!("operator-{index}");
            files.push(("0000_00_", namespace(&name)));
            files.push(("0000_50_", config_map(&name, &format!("settings-{index}"))));
            files.push((
                "99_",
                secret(&name, &format!("login-{index}"), "placeholder"),
            ));
        }
        for index in 0..45 {
            let kind = format!("Setting{index}Config");
            let breadth = if index % 9 == 0 { 5 } else { 3 };
            let (spec, status) = (schema(&mut rng, breadth, 3), schema(&mut rng, 3, 2));
            files.push(("0000_10_", crd(GROUP, &kind, spec, status)));
            if index % 3 == 0 {
                let setting = object(
                    &format!("{GROUP}/v1"),
                    &kind,
                    "",
                    &format!("setting-{index}"),
                );
                let body = json!({"spec": {}, "status": {"field0": {"field0": "set"}}});
                files.push(("cluster-", with(setting, body)));
            }
        }
        for index in 0..25 {
            let role = object(
                "rbac.authorization.k8s.io/v1",
                "ClusterRole",
                "",
                &format!("role-{index}"),
            );
            let rules = json!({"rules": [{"apiGroups": [GROUP], "resources": ["*"], "verbs": ["get", "list"]}]});
            files.push(("0000_20_", with(role, rules)));
        }
        Workload::generated("openshift-like", files)
    }

    /// Each object comes with the start of its file's name.
    fn generated(name: &str, files: Vec<(&str, Value)>) -> Workload {
        let folder = lab::scratch();
        let write = |file: &str, object: &Value| {
            fs::write(folder.path().join(file), yaml(object, "")).unwrap()
        };
        let mut objects = vec![cluster_config(1)];
        write("cluster-config.yaml", &objects[0]);
        for (prefix, object) in files {
            write(&format!("{prefix}{}.yaml", name_of(&object)), &object);
            objects.push(object);
        }
        Workload {
            name: name.into(),
            folder: folder.path().into(),
            objects,
            _generated: Some(folder),
        }
    }
}

/// A tree of documented fields, with strings for leaves.
fn schema(rng: &mut Rng, breadth: usize, depth: u32) -> Value {
    let description = prose(rng, 300);
    if depth == 0 {
        return json!({"type": "string", "description": description, "pattern": "^[a-z]*$"});
    }
    let field = |index| (format!("field{index}"), schema(rng, breadth, depth - 1));
    let properties: Map<_, _> = (0..breadth).map(field).collect();
    json!({"type": "object", "description": description, "properties": properties})
}

fn prose(rng: &mut Rng, length: usize) -> String {
    (0..length)
        .map(|index| if index % 7 == 6 { ' ' } else { rng.lowercase() })
        .collect()
}

/// Block YAML, since readers take a faster way through JSON.
fn yaml(value: &Value, indent: &str) -> String {
    let entries: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (format!("{key}:"), value))
            .collect(),
        Value::Array(items) => items.iter().map(|item| ("-".into(), item)).collect(),
        _ => Vec::new(),
    };
    if entries.is_empty() {
        return format!(" {value}");
    }
    let deeper = format!("{indent}  ");
    entries
        .iter()
        .map(|(label, value)| format!("\n{indent}{label}{}", yaml(value, &deeper)))
        .collect()
}
