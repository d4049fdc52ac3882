//! One attempt to store one object: create it, and write its status if that is ours to write.

use std::rc::Rc;

use serde_json::Value;

use super::outcome::{Delay, Outcome, classify};
use super::repairing::{Schemas, has_subresource, repairer_for, send_repaired};
use super::status;
use crate::cluster::discovery::{Discovery, Resource};
use crate::cluster::{Api, ApiError, Reply};
use crate::config::Validation;
use crate::manifest::{Object, ObjectId, difference, secrets};
use crate::repair::{Mode, Repair, Repairer};

pub struct Job {
    pub api: Api,
    pub discovery: Rc<Discovery>,
    pub schemas: Rc<Schemas>,
    /// Known without discovery, from the CRD.
    pub resource: Option<Resource>,
    pub id: ObjectId,
    pub object: Rc<Object>,
    pub repair: Mode,
    pub validation: Validation,
}

/// What is worth saying about an attempt, whatever its outcome.
#[derive(Default)]
pub struct Notes {
    pub existed: bool,
    /// The fields in which the object that existed differs.
    pub differences: Vec<String>,
    pub repairs: Vec<Repair>,
    pub warnings: Vec<String>,
}

impl Job {
    pub async fn run(self) -> (Outcome, Notes) {
        let mut notes = Notes::default();
        let outcome = match self.resolve().await {
            Ok(Some(resource)) => self.store(&resource, &mut notes).await,
            Ok(None) => Ok(Outcome::KindMissing),
            Err(error) => Err(error),
        };
        let outcome =
            outcome.unwrap_or_else(|error| classify(&error, &self.object, &self.api.address()));
        if !notes.warnings.is_empty() {
            let value = self.object.value();
            notes
                .warnings
                .iter_mut()
                .for_each(|warning| *warning = secrets::scrub(warning, &value));
        }
        (outcome, notes)
    }

    async fn resolve(&self) -> Result<Option<Resource>, ApiError> {
        if self.resource.is_some() {
            return Ok(self.resource.clone());
        }
        match self
            .discovery
            .resolve(&self.object.api_version, &self.id.kind.kind)
            .await
        {
            Err(error) if error.is_not_served() => Ok(None),
            resolved => resolved,
        }
    }

    async fn store(&self, resource: &Resource, notes: &mut Notes) -> Result<Outcome, ApiError> {
        let needs_schema = self.object.has_status || self.repair == Mode::All;
        let version = if needs_schema {
            self.schemas
                .version(&self.api, resource, &self.object)
                .await?
        } else {
            Rc::default()
        };
        let mut repairer = (!version.is_null())
            .then(|| repairer_for(&version, self.repair, resource.body(&self.object)));
        let created = self.create(resource, repairer.as_mut()).await;
        let wants_status = has_subresource(&version) && self.object.has_status;
        let live = match created {
            Ok(reply) => {
                notes.repairs = repairer
                    .map(|repairer| repairer.repairs)
                    .unwrap_or_default();
                notes.warnings.clone_from(&reply.warnings);
                if !wants_status {
                    return Ok(Outcome::Done);
                }
                reply.json()?
            }
            Err(error) => {
                let Some(live) = self.find_after(resource, error).await? else {
                    return Ok(Outcome::Later(Delay::waiting(
                        "an older object of that name is being deleted".into(),
                        Vec::new(),
                    )));
                };
                let wanted =
                    repairer.map_or_else(|| self.object.value(), |repairer| repairer.object);
                notes.existed = true;
                notes.differences = difference::unmet(&wanted, &live)
                    .iter()
                    .map(|found| found.path.to_string())
                    .collect();
                live
            }
        };
        if wants_status {
            let target = status::Target {
                api: &self.api,
                path: resource.item(&self.id),
                version: &version,
                repair: self.repair,
            };
            notes
                .repairs
                .extend(target.write_if_unowned(&self.object, live).await?);
        }
        Ok(Outcome::Done)
    }

    async fn create(
        &self,
        resource: &Resource,
        repairer: Option<&mut Repairer<'_>>,
    ) -> Result<Reply, ApiError> {
        let collection = resource.collection(&self.id);
        let path = self.validation.added_to(&collection);
        match repairer {
            Some(repairer) => {
                let post = async |query: &str, object: &Value| {
                    let path = self.validation.added_to(&format!("{collection}{query}"));
                    self.api.post(&path, object.to_string()).await
                };
                send_repaired(repairer, post).await
            }
            None if resource.namespaced || self.object.id.namespace.is_empty() => {
                self.api.post(&path, self.object.body.clone()).await
            }
            None => {
                self.api
                    .post(&path, resource.body(&self.object).to_string())
                    .await
            }
        }
    }

    /// Validation and admission run before the server notices that an object exists, so most
    /// refusals call for a look. `None` means that the object is on its way out.
    async fn find_after(
        &self,
        resource: &Resource,
        error: ApiError,
    ) -> Result<Option<Value>, ApiError> {
        if error.is_not_found() && !error.to_string().starts_with("namespaces ") {
            self.discovery.forget(&self.object.api_version);
        }
        if matches!(error.code(), None | Some(401 | 404 | 429 | 502..)) {
            return Err(error);
        }
        match self.api.find(&resource.item(&self.id)).await {
            Ok(Some(live)) => Ok(live["metadata"]["deletionTimestamp"]
                .is_null()
                .then_some(live)),
            Ok(None) if error.is_already_exists() => Ok(None),
            // We may create but not read: it exists, and nothing is known to differ.
            Err(unread) if unread.code() == Some(403) && error.is_already_exists() => {
                Ok(Some(self.object.value()))
            }
            Err(unread) if !matches!(unread.code(), Some(400 | 403 | 405)) => Err(unread),
            _ => Err(error),
        }
    }
}
