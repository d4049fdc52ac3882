//! What `start` tells the installer through the API, and what it waits to hear.

use std::collections::HashSet;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::backoff::Backoff;
use crate::cluster::{Api, ApiError, Link, Query, Watch, escape, kubeconfig};
use crate::config::values::NamespacedName;
use crate::failure::Failure;
use crate::json;
use crate::report::{Kind, Reporter};
use crate::state::progress::Diagnosis;

const SYSTEM: &str = "/api/v1/namespaces/kube-system";
const LONGEST_PAUSE: Duration = Duration::from_millis(1100);
/// A failing /readyz check may be waiting for one of our own manifests, such as a CRD.
const UNREADY_GRACE: Duration = Duration::from_secs(15);

/// Shows what a phase waits for, and says each cause once if it lasts.
struct Retry<'a> {
    reporter: &'a Reporter,
    backoff: Backoff,
    current: Option<(String, Instant)>,
    said: HashSet<String>,
}

impl<'a> Retry<'a> {
    fn new(reporter: &'a Reporter) -> Self {
        Self {
            reporter,
            backoff: Backoff::default(),
            current: None,
            said: HashSet::new(),
        }
    }

    /// Returns how long this cause has lasted.
    async fn wait(&mut self, kind: Kind, cause: String, error: &ApiError) -> Duration {
        self.current.take_if(|(current, _)| *current != cause);
        let (_, since) = self.current.get_or_insert_with(|| {
            let obstacle = Diagnosis {
                cause: cause.clone(),
                fix: "run: pilotlight doctor".into(),
            };
            self.reporter
                .update(|progress| progress.obstacle = Some(obstacle));
            (cause.clone(), Instant::now())
        });
        let lasted = since.elapsed();
        if lasted >= Duration::from_secs(1) && self.said.insert(cause.clone()) {
            self.reporter.say(kind, cause);
        }
        let asked = error
            .refusal()
            .and_then(|refusal| refusal.retry_after)
            .unwrap_or_default();
        sleep(self.backoff.next_delay().min(LONGEST_PAUSE).max(asked)).await;
        lasted
    }
}

/// The kubeconfig is read anew each time, so that correcting it is a cure.
pub async fn await_api(
    path: &Path,
    call_deadline: Duration,
    reporter: &Reporter,
) -> Result<Api, Failure> {
    let mut retry = Retry::new(reporter);
    let mut api = kubeconfig::connect(path, call_deadline)?;
    while let Err(error) = api.ready().await {
        let cause = format!("The API at {} is not ready: {error}", api.address());
        let lasted = retry.wait(Kind::ApiWaiting, cause, &error).await;
        if lasted > UNREADY_GRACE && error.code() == Some(500) && api.get("/api/v1").await.is_ok() {
            reporter.say(
                Kind::ApiWaiting,
                "The API answers although it is not ready, so going ahead",
            );
            break;
        }
        api = kubeconfig::connect(path, call_deadline).unwrap_or(api);
    }
    reporter.update(|progress| progress.obstacle = None);
    Ok(api)
}

async fn retry_until_ok(
    what: &str,
    reporter: &Reporter,
    attempt: impl AsyncFn() -> Result<(), ApiError>,
) {
    let mut retry = Retry::new(reporter);
    while let Err(error) = attempt().await {
        retry
            .wait(
                Kind::Retrying,
                format!("Cannot create {what}: {error}"),
                &error,
            )
            .await;
    }
    reporter.update(|progress| progress.obstacle = None);
}

pub async fn create_event(api: &Api, name: &str, message: &str, reporter: &Reporter) {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let event = json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": name, "namespace": "kube-system"},
        "involvedObject": {"namespace": "kube-system"},
        "source": {"component": "pilotlight"},
        "message": message,
        "count": 1,
        "firstTimestamp": now,
        "lastTimestamp": now,
    });
    let attempt = async || match api
        .post(&format!("{SYSTEM}/events"), event.to_string())
        .await
    {
        Err(error) if !error.is_already_exists() => Err(error),
        _ => Ok(()),
    };
    retry_until_ok(&format!("the event kube-system/{name}"), reporter, attempt).await;
}

/// Installers watch for exactly this value, so a ConfigMap that says otherwise is updated.
pub async fn report_complete(api: &Api, reporter: &Reporter) {
    let (collection, item) = (
        format!("{SYSTEM}/configmaps"),
        format!("{SYSTEM}/configmaps/bootstrap"),
    );
    let attempt = async || {
        let Some(mut live) = api.find(&item).await? else {
            let complete =
                json!({"metadata": {"name": "bootstrap"}, "data": {"status": "complete"}});
            return api.post(&collection, complete.to_string()).await.map(drop);
        };
        let mut data = live["data"].as_object().cloned().unwrap_or_default();
        data.insert("status".into(), "complete".into());
        json::set(&mut live, "data", data.into());
        api.put(&item, live.to_string()).await.map(drop)
    };
    let what = format!("the ConfigMap kube-system/bootstrap at {}", api.address());
    retry_until_ok(&what, reporter, attempt).await;
}

pub async fn await_event(api: &Api, event: &NamespacedName, reporter: &Reporter) {
    let cause = format!("Waiting for the event {event}");
    reporter.say(Kind::Gate, &cause);
    let fix = "create that event, or start without --tear-down-event".into();
    reporter.update(|progress| progress.obstacle = Some(Diagnosis { cause, fix }));

    let wake = Rc::new(Notify::new());
    let query = Query::at(format!(
        "/api/v1/namespaces/{}/events",
        escape(&event.namespace)
    ))
    .named(&event.name);
    let watch = Watch::start(api, query, &wake, |_| ());
    while watch.view().items.is_empty() {
        wake.notified().await;
    }
    reporter.update(|progress| progress.obstacle = None);
}

pub async fn await_termination(api: &Api) {
    while api.ready().await.err().and_then(|error| error.link()) != Some(Link::PortClosed) {
        sleep(LONGEST_PAUSE).await;
    }
}
