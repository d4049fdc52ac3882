//! Writing a custom resource's status.

use serde_json::Value;

use super::outcome::{Outcome, classify};
use super::repairing::{Schemas, has_subresource, send_repaired};
use crate::cluster::discovery::Resource;
use crate::cluster::{Api, ApiError};
use crate::json::{self, Lenient};
use crate::manifest::{Object, ObjectId};
use crate::repair::{self, Mode, Repair, Repairer, Scope};

const MOST_CONFLICTS: usize = 5;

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
            let mut repairer = Repairer::new(
                self.version,
                Scope {
                    spec: false,
                    ..Scope::of(self.repair)
                },
                live,
            );
            match send_repaired(&mut repairer, &put).await {
                Ok(_) => return Ok(repairer.repairs),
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
