//! Writing a custom resource's status, and the repair loop around a write.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use serde_json::Value;
use tokio::sync::OnceCell;

use super::outcome::{Outcome, classify};
use crate::cluster::discovery::Resource;
use crate::cluster::{Api, ApiError, Reply};
use crate::json::{self, Lenient};
use crate::manifest::{Object, ObjectId, kinds};
use crate::repair::{self, Mender, Mode, Repair, Scope, schema};

/// Each round mends at least one value, and one error can hide others.
const MOST_ROUNDS: usize = 200;
const MOST_CONFLICTS: usize = 5;

/// Filled by whichever write asks first.
type SharedVersion = Rc<OnceCell<Rc<Value>>>;

/// The live CRDs' versions, fetched only for the kinds that need a schema.
#[derive(Default)]
pub struct Schemas(RefCell<HashMap<(String, String), SharedVersion>>);

impl Schemas {
    /// The CRD's entry for the object's version; null if it is not a custom resource.
    pub async fn version(
        &self,
        api: &Api,
        resource: &Resource,
        object: &Object,
    ) -> Result<Rc<Value>, ApiError> {
        let Some(path) = resource
            .crd()
            .filter(|_| kinds::is_namespaced(&object.id.kind).is_none())
        else {
            return Ok(Rc::default());
        };
        let cell = self
            .0
            .borrow_mut()
            .entry((path.clone(), object.version().into()))
            .or_default()
            .clone();
        let fetch = async || {
            let crd = api.find(&path).await?.unwrap_or_default();
            Ok(Rc::new(schema::version(&crd, object.version()).clone()))
        };
        cell.get_or_try_init(fetch).await.cloned()
    }

    pub fn forget(&self) {
        self.0.borrow_mut().clear();
    }
}

pub fn has_subresource(version: &Value) -> bool {
    version["subresources"]["status"].is_object()
}

/// Sends the object, mending what the server refuses until it is stored or nothing changes.
/// `send` takes a query string and the object.
pub async fn send_mended(
    mender: &mut Mender<'_>,
    send: impl AsyncFn(&str, &Value) -> Result<Reply, ApiError>,
) -> Result<Reply, ApiError> {
    let causes_of = |error: &ApiError| {
        let invalid = error
            .refusal()
            .filter(|refusal| refusal.code == 422 && !refusal.causes.is_empty());
        invalid.map(|refusal| refusal.causes.clone())
    };
    let dry_run = async |object: &Value| match send("?dryRun=All", object).await {
        Ok(_) => Ok(Vec::new()),
        Err(error) => causes_of(&error).ok_or(error),
    };
    for _ in 1..MOST_ROUNDS {
        mender.mend_by_schema();
        let sent = send("", &mender.object).await;
        match sent.as_ref().err().and_then(causes_of) {
            Some(causes) if mender.mend_by_causes(&causes, &dry_run).await? => {}
            _ => return sent,
        }
    }
    send("", &mender.object).await
}

pub struct Target<'a> {
    pub api: &'a Api,
    /// The object's own path.
    pub path: String,
    pub version: &'a Value,
    pub repair: Mode,
}

impl Target<'_> {
    pub async fn write_if_unowned(
        &self,
        object: &Object,
        live: Value,
    ) -> Result<Vec<Repair>, ApiError> {
        self.write(object, live, |live| !is_owned(live)).await
    }

    async fn write(
        &self,
        object: &Object,
        mut live: Value,
        may_write: fn(&Value) -> bool,
    ) -> Result<Vec<Repair>, ApiError> {
        let status = object.value()["status"].clone();
        // The resourceVersion in the body guards the PUT against a controller's first write.
        let put = async |query: &str, body: &Value| {
            self.api
                .put(&format!("{}/status{query}", self.path), body.to_string())
                .await
        };
        let mut conflicts = 0;
        while may_write(&live) {
            json::set(&mut live, "status", status.clone());
            let mut mender = Mender::new(
                self.version,
                Scope {
                    spec: false,
                    ..Scope::of(self.repair)
                },
                live,
            );
            match send_mended(&mut mender, &put).await {
                Ok(_) => return Ok(mender.repairs),
                Err(error) if error.code() == Some(422) && repair::is_hollow(&status) => break,
                Err(error) if error.code() == Some(409) && conflicts < MOST_CONFLICTS => {
                    conflicts += 1
                }
                Err(error) => return Err(error),
            }
            live = self.api.get(&self.path).await?;
        }
        Ok(Vec::new())
    }
}

/// Whether anyone has written the status, an earlier run of ours included.
fn is_owned(live: &Value) -> bool {
    match live["metadata"]["managedFields"].list() {
        [] => !repair::is_hollow(&live["status"]),
        managers => managers
            .iter()
            .any(|manager| manager["subresource"] == "status"),
    }
}

/// Writes the file's status over the live one, whoever wrote that.
pub async fn overwrite_status(
    api: &Api,
    resource: &Resource,
    id: &ObjectId,
    object: &Object,
    repair: Mode,
) -> Result<Vec<Repair>, String> {
    let attempt = async {
        let version = Schemas::default().version(api, resource, object).await?;
        // An all-empty status says nothing, and must not wipe what a controller has said.
        if !has_subresource(&version) || repair::is_hollow(&object.value()["status"]) {
            return Ok(Vec::new());
        }
        let target = Target {
            api,
            path: resource.item(id),
            version: &version,
            repair,
        };
        target
            .write(object, api.get(&target.path).await?, |_| true)
            .await
    };
    attempt.await.map_err(|error| explain(&error, object, api))
}

/// Why a write failed, without any value of the object.
fn explain(error: &ApiError, object: &Object, api: &Api) -> String {
    match classify(error, object, &api.address()) {
        Outcome::Later(delay) => delay.diagnosis.cause,
        Outcome::Rejected(diagnosis) => diagnosis.cause,
        Outcome::Done | Outcome::KindMissing => error.to_string(),
    }
}
