//! The assets and the cluster of one trial, and what must be true of them at the end.

use std::fs;
use std::path::Path;

use lab::objects::{
    config_map, documents, event, name_of, namespace, node, path_of, pod, readiness, revision_of,
    secret, widget, widget_crd, with,
};
use lab::{Cluster, Host};
use serde_json::{Value, json};

use crate::plan::{Fault, Plan};

const SHARED_GROUP: &str = "shared.example.com";
const PASSWORD: &str = "correct-horse-battery";
const STRANGERS_POD: &str = "etcd-member-pod.yaml";
pub const STATIC_PODS: [&str; 2] = ["api-pod.yaml", "scheduler-pod.yaml"];

pub struct World<'a> {
    pub cluster: &'a Cluster,
    pub host: Host,
    /// The objects of the manifests, each with a label that is the same in every trial.
    objects: Vec<(String, Value)>,
    /// Objects that were there before the agent, as the server had them.
    live_before: Vec<Value>,
    pub masters: [Value; 2],
    pub later_namespace: Value,
}

fn crd(group: &str) -> Value {
    let id = json!({"type": "string", "pattern": "^rg-[a-z]+$"});
    let fields = json!({"id": id, "since": {"type": "string", "format": "date-time"}, "by": {"type": "string"}});
    widget_crd(group, json!({"type": "object", "properties": fields}))
}

impl<'a> World<'a> {
    pub fn new(cluster: &'a Cluster, plan: &Plan) -> World<'a> {
        cluster.request("DELETE", "/api/v1/nodes", None).success();
        for marker in markers() {
            cluster.delete(&marker);
        }
        cluster.delete(&lab::objects::cluster_config(1));
        if !cluster.has(&crd(SHARED_GROUP)) {
            cluster.create(&crd(SHARED_GROUP));
        }
        let host = Host::new(env!("CARGO_BIN_EXE_pilotlight"), cluster);
        for file in STATIC_PODS {
            host.write_static_pod(file, pod("kube-system", file.trim_end_matches(".yaml")));
        }
        fs::write(
            host.pods.join(STRANGERS_POD),
            pod("kube-system", "etcd").to_string(),
        )
        .unwrap();
        let mut world = World {
            cluster,
            objects: Vec::new(),
            live_before: Vec::new(),
            masters: ["m0", "m1"].map(|name| cluster.create(&node(name, "master"))),
            later_namespace: namespace(&format!("{}-later", host.user)),
            host,
        };
        world.write_manifests(plan);
        if !plan.has(Fault::DataLoss) {
            world.add_live_objects();
        }
        world
    }

    fn write_manifests(&mut self, plan: &Plan) {
        let own = self.host.user.clone();
        let later = name_of(&self.later_namespace).to_owned();
        let group = if plan.new_crd {
            format!("{own}.example.com")
        } else {
            SHARED_GROUP.into()
        };
        let widget = |name: &str, status| {
            with(
                widget(&group, &format!("{own}-{name}")),
                json!({"status": status}),
            )
        };
        let maps = |namespace: &str| {
            (0..4)
                .map(|index| config_map(namespace, &format!("c{index}")))
                .collect::<Vec<_>>()
        };

        self.host.write_manifest("00-crd.yaml", crd(&group));
        self.add("00-namespace", &[namespace(&own)]);
        self.add("10-early", &maps(&own));
        self.add("10-late", &maps(&later));
        for folder in ["one", "two"] {
            let metadata = json!({"generateName": "job-", "namespace": own});
            let job = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
            self.host
                .write_manifest(&format!("{folder}/15-job.yaml"), job);
        }
        self.add("20-secret", &[secret(&own, "login", PASSWORD)]);
        self.add(
            "30-plain",
            &[widget("plain", json!({"id": "rg-a", "by": "file"}))],
        );
        self.add(
            "30-mended",
            &[widget(
                "mended",
                json!({"id": "", "since": "", "by": "file"}),
            )],
        );
    }

    /// Objects whose manifests say something else than the cluster does.
    fn add_live_objects(&mut self) {
        let map = config_map("default", &self.host.user);
        let widget = widget(SHARED_GROUP, &self.host.user);
        let by = |object: &Value, part: &str, author: &str| {
            with(object.clone(), json!({part: {"by": author}}))
        };
        self.live_before = vec![
            self.cluster.create(&by(&map, "data", "operator")),
            self.cluster
                .create_with_status(&by(&widget, "status", "controller")),
        ];
        let manifests = [by(&map, "data", "file"), by(&widget, "status", "file")];
        self.host
            .write_manifest("40-live.yaml", documents(&manifests));
    }

    fn add(&mut self, file: &str, objects: &[Value]) {
        self.host
            .write_manifest(&format!("{file}.yaml"), documents(objects));
        let labelled = objects
            .iter()
            .enumerate()
            .map(|(index, object)| (format!("{file}/{index}"), object.clone()));
        self.objects.extend(labelled);
    }

    pub fn has_begun_applying(&self) -> bool {
        self.cluster.has(&config_map(&self.host.user, "c0"))
    }

    pub fn make_ready(&self, master: &Value) {
        self.cluster.patch_status(master, readiness(true));
    }

    fn live(&self, object: &Value) -> Value {
        self.cluster
            .live(object)
            .unwrap_or_else(|| panic!("{} is missing", path_of(object)))
    }

    /// What the server holds of each manifest, without what differs from trial to trial.
    pub fn stored(&self) -> Value {
        let essence = |(label, object): &(String, Value)| {
            let live = self.live(object);
            (
                label.clone(),
                json!({"data": live["data"], "spec": live["spec"], "status": live["status"]}),
            )
        };
        Value::Object(self.objects.iter().map(essence).collect())
    }

    pub fn assert_invariants(&self, plan: &Plan, agents_output: &str) {
        for before in &self.live_before {
            assert_eq!(&self.live(before), before, "a live object was written to");
        }

        let revision = |object| revision_of(&self.live(object));
        let markers = markers();
        let [success, finished, complete] = markers.each_ref().map(revision);
        assert!(
            plan.has(Fault::MasterFails)
                || self.masters.iter().all(|master| revision(master) < success),
            "success came before the gates held"
        );
        assert!(
            self.objects
                .iter()
                .all(|(_, object)| revision(object) < finished),
            "finished came before a manifest"
        );
        assert!(
            success < finished && finished < complete,
            "the reports are out of order"
        );

        let maps = self
            .cluster
            .list(&format!("/api/v1/namespaces/{}/configmaps", self.host.user));
        let jobs = maps.iter().filter(|map| name_of(map).starts_with("job-"));
        assert_eq!(jobs.count(), 2, "objects with generated names");

        let pods: Vec<_> = self
            .host
            .pods
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect();
        assert_eq!(
            pods,
            [STRANGERS_POD],
            "the static pod folder must hold just the stranger's pod"
        );
        assert!(!self.host.secrets.exists(), "the secrets folder is left");

        let key = fs::read_to_string(self.host.assets.join("tls/serving.key")).unwrap();
        let encoded = secret("", "", PASSWORD)["data"]["password"].take();
        let places = [
            self.host.pods.parent().unwrap(),
            &self.host.state,
            &self.host.logs,
        ];
        let left_behind = places.map(text_below).concat() + agents_output;
        for secret in [
            key.lines().nth(2).unwrap(),
            "client-key-data",
            PASSWORD,
            encoded.as_str().unwrap(),
        ] {
            assert!(
                !left_behind.contains(secret),
                "a secret is left behind: {secret}"
            );
        }
    }
}

/// Keeps a fault-free run from setting a wrong standard.
pub fn assert_as_designed(stored: &Value) {
    assert_eq!(stored["10-late/3"]["data"], json!({"name": "c3"}));
    assert_eq!(
        stored["30-plain/0"]["status"],
        json!({"id": "rg-a", "by": "file"})
    );
    assert_eq!(stored["30-mended/0"]["status"], json!({"by": "file"}));
}

fn markers() -> [Value; 3] {
    [
        event("bootstrap-success"),
        event("bootstrap-finished"),
        config_map("kube-system", "bootstrap"),
    ]
}

fn text_below(path: &Path) -> String {
    match path.read_dir() {
        Ok(entries) => entries
            .map(|entry| text_below(&entry.unwrap().path()))
            .collect(),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned(),
    }
}
