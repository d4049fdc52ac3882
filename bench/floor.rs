//! The API server's own cost: bodies and paths are ready beforehand, and only the writes are timed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use lab::objects::name_of;
use lab::pki::Subject;
use lab::{Api, Cluster};
use serde_json::{Value, json};

use crate::measure::Sample;

const CONNECTIONS: usize = 32;
const CRD: &str = "CustomResourceDefinition";

pub struct Write {
    pub collection: String,
    pub path: String,
    body: Vec<u8>,
    status: Option<Vec<u8>>,
}

struct Resource {
    plural: String,
    is_namespaced: bool,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn root_of(api_version: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("/{root}/{api_version}")
}

/// By apiVersion and kind: those that the server has, and those that `objects` define.
fn resources(api: &Api, objects: &[Value]) -> HashMap<(String, String), Resource> {
    let mut resources = HashMap::new();
    let versions: BTreeSet<_> = objects
        .iter()
        .map(|object| text(&object["apiVersion"]))
        .collect();
    for version in versions {
        let listing = api.get(&root_of(&version)).unwrap_or_default();
        for entry in listing["resources"].as_array().into_iter().flatten() {
            let resource = Resource {
                plural: text(&entry["name"]),
                is_namespaced: entry["namespaced"] == true,
            };
            if !resource.plural.contains('/') {
                resources.insert((version.clone(), text(&entry["kind"])), resource);
            }
        }
    }
    for spec in objects
        .iter()
        .filter(|object| object["kind"] == CRD)
        .map(|crd| &crd["spec"])
    {
        for version in spec["versions"].as_array().into_iter().flatten() {
            let api_version = format!("{}/{}", text(&spec["group"]), text(&version["name"]));
            let resource = Resource {
                plural: text(&spec["names"]["plural"]),
                is_namespaced: spec["scope"] == "Namespaced",
            };
            resources.insert((api_version, text(&spec["names"]["kind"])), resource);
        }
    }
    resources
}

/// Namespaces, then CRDs, then the rest.
pub fn prepare(api: &Api, objects: &[Value]) -> Vec<Write> {
    let resources = resources(api, objects);
    let mut ordered: Vec<_> = objects.iter().collect();
    ordered.sort_by_key(|object| (object["kind"] != "Namespace", object["kind"] != CRD));
    let prepare_one = |object: &Value| {
        let key = (text(&object["apiVersion"]), text(&object["kind"]));
        let resource = resources
            .get(&key)
            .unwrap_or_else(|| panic!("nothing defines {key:?}"));
        let mut collection = root_of(&key.0);
        if resource.is_namespaced {
            collection += "/namespaces/";
            collection += object["metadata"]["namespace"]
                .as_str()
                .unwrap_or("default");
        }
        collection += &format!("/{}", resource.plural);
        let status = object["status"]
            .as_object()
            .filter(|status| !status.is_empty() && object["kind"] != CRD);
        Write {
            path: format!("{collection}/{}", name_of(object)),
            collection,
            body: object.to_string().into_bytes(),
            status: status.map(|status| json!({"status": status}).to_string().into_bytes()),
        }
    };
    ordered.into_iter().map(prepare_one).collect()
}

pub fn store(cluster: &Cluster, user: &str, writes: &[Write]) -> Sample {
    let identity = cluster
        .authority
        .issue(&Subject::user(user, "system:masters"));
    let connect = |_| Api::new(cluster.url(), &cluster.authority, &identity);
    let clients: Vec<_> = (0..CONNECTIONS).map(connect).collect();
    let next = AtomicUsize::new(0);

    let started = Instant::now();
    thread::scope(|scope| {
        for client in &clients {
            scope.spawn(|| {
                while let Some(write) = writes.get(next.fetch_add(1, Ordering::Relaxed)) {
                    store_one(client, write);
                }
            });
        }
    });
    Sample {
        seconds: started.elapsed().as_secs_f64(),
        ..Sample::default()
    }
}

fn store_one(api: &Api, write: &Write) {
    let deadline = Instant::now() + Duration::from_secs(60);
    let (code, reply) = loop {
        match api.send(
            "POST",
            &write.collection,
            "application/json",
            write.body.clone(),
        ) {
            // Its namespace or CRD is still on its way, on another connection.
            (404, _) if Instant::now() < deadline => wait_until_served(api, write, deadline),
            answer => break answer,
        }
    };
    assert!(matches!(code, 201 | 409), "{}: {code} {reply}", write.path);
    if let Some(status) = &write.status {
        // A status that needs repair is refused, which costs the server about as much.
        let path = format!("{}/status", write.path);
        api.send(
            "PATCH",
            &path,
            "application/merge-patch+json",
            status.clone(),
        );
    }
}

/// One connection polls at a time: if all did, their load would raise the floor.
fn wait_until_served(api: &Api, write: &Write, deadline: Instant) {
    static TURN: Mutex<()> = Mutex::new(());
    let pause = Duration::from_millis(20);
    sleep(pause);
    let _turn = TURN.lock().unwrap();
    let probe = format!("{}?limit=1", write.collection);
    while api.request("GET", &probe, None).code == 404 && Instant::now() < deadline {
        sleep(pause);
    }
}
