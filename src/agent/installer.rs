//! What `start` tells the installer through the API, and what it waits to hear.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use crate::api::{Api, ApiError, Link, Query, Watch, escape, kubeconfig};
use crate::backoff::Backoff;
use crate::cause::{Cause, Failure, Id, Source, Subject};
use crate::config::values::NamespacedName;
use crate::json;
use crate::report::{Event, Kind, Notice, Reporter};

const SYSTEM: &str = "/api/v1/namespaces/kube-system";
const LONGEST_PAUSE: Duration = Duration::from_millis(1100);
/// A failing /readyz check may be waiting for one of our own manifests, such as a CRD.
const UNREADY_GRACE: Duration = Duration::from_secs(15);

/// Shows what a phase waits for. The cause stays after a timeout, for the last words.
struct Retry<'a> {
    reporter: &'a Reporter,
    backoff: Backoff,
}

impl<'a> Retry<'a> {
    fn new(reporter: &'a Reporter) -> Self {
        Self {
            reporter,
            backoff: Backoff::default(),
        }
    }

    async fn wait(&mut self, kind: Kind, cause: Cause, error: &ApiError) {
        let event = Event::new(kind, &cause.summary);
        let cause = cause
            .in_case(format!("{:?} {:?}", error.link(), error.code()))
            .for_reason(&error.to_string());
        let notice = Notice::worded(cause, event).after(Duration::from_secs(1));
        self.reporter.observe(Source::Phase, vec![notice]);
        let asked = error.refusal().and_then(|refusal| refusal.retry_after);
        let pause = self.backoff.next_delay().min(LONGEST_PAUSE);
        sleep(pause.max(asked.unwrap_or_default())).await;
    }
}

/// Since when /readyz has named failing checks, with no other outcome in between.
#[derive(Default)]
struct Unready(Option<Instant>);

impl Unready {
    /// The grace runs from the first such answer, so a call that hung uses up none of it.
    fn has_outlasted_grace(&mut self, code: Option<u16>, answered: Instant) -> bool {
        self.0 = (code == Some(500)).then(|| self.0.unwrap_or(answered));
        self.0.is_some_and(|since| answered - since > UNREADY_GRACE)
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
    let mut unready = Unready::default();
    while let Err(error) = api.ready().await {
        let summary = format!("The API at {} is not ready: {error}", api.address());
        let cause = Cause::note(Id::ApiAwaited, summary).about(Subject::Api(api.address()));
        if unready.has_outlasted_grace(error.code(), Instant::now())
            && api.get("/api/v1").await.is_ok()
        {
            reporter.say(
                Kind::ApiWaiting,
                "The API answers although it is not ready, so going ahead",
            );
            break;
        }
        retry.wait(Kind::ApiWaiting, cause, &error).await;
        api = kubeconfig::connect(path, call_deadline).unwrap_or(api);
    }
    reporter.observe(Source::Phase, Vec::new());
    Ok(api)
}

async fn retry_until_ok(
    api: &Api,
    what: &str,
    reporter: &Reporter,
    attempt: impl AsyncFn() -> Result<(), ApiError>,
) {
    let mut retry = Retry::new(reporter);
    while let Err(error) = attempt().await {
        retry
            .wait(
                Kind::Retrying,
                Cause::warning(Id::WriteFailing, format!("Cannot create {what}: {error}"))
                    .about(Subject::Api(api.address())),
                &error,
            )
            .await;
    }
    reporter.observe(Source::Phase, Vec::new());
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
    retry_until_ok(
        api,
        &format!("the event kube-system/{name}"),
        reporter,
        attempt,
    )
    .await;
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
    retry_until_ok(api, &what, reporter, attempt).await;
}

pub async fn await_event(api: &Api, event: &NamespacedName, reporter: &Reporter) {
    let cause = Cause::note(Id::EventAwaited, format!("Waiting for the event {event}"))
        .with_fix("create that event, or start without --tear-down-event");
    let told = Event::new(Kind::Gate, &cause.summary);
    reporter.observe(Source::Phase, vec![Notice::worded(cause, told)]);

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
    reporter.observe(Source::Phase, Vec::new());
}

pub async fn await_termination(api: &Api) {
    while api.ready().await.err().and_then(|error| error.link()) != Some(Link::PortClosed) {
        sleep(LONGEST_PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failing_checks_are_passed_over_only_when_they_were_seen_to_last() {
        // The second of each answer with its code, and the second at which the run goes ahead.
        let cases = [
            (&[(0, 500), (15, 500), (16, 500)][..], Some(16)),
            (&[(0, 0), (29, 500), (30, 500), (45, 500)], Some(45)),
            (&[(0, 500), (10, 0), (20, 500), (30, 500)], None),
            (&[(0, 403), (20, 403)], None),
        ];
        for (answers, expected) in cases {
            let (mut unready, start) = (Unready::default(), Instant::now());
            let found = answers.iter().find(|(second, code)| {
                let code = Some(*code).filter(|code| *code != 0);
                unready.has_outlasted_grace(code, start + Duration::from_secs(*second))
            });
            assert_eq!(found.map(|(second, _)| *second), expected, "{answers:?}");
        }
    }
}
