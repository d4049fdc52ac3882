//! A live view of a collection: list, then watch, and list again after any error.
//!
//! Unlike kube's watcher it keeps only a small digest of each object, says when the view is
//! stale, and sleeps on the CRD of a collection that does not exist yet.

use std::cell::{Ref, RefCell};
use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use http_body_util::BodyExt;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use super::client::metadata_as;
use super::{Api, ApiError, CRDS, discovery, escape};
use crate::backoff::Backoff;
use crate::json::Lenient;
use crate::manifest::GroupKind;

/// The server ends each watch after this long, so longer silence means a dead connection.
const WATCH_SECONDS: u64 = 60;
/// The server sends past changes at once, and has no sign for their end but that of the watch.
const REPLAY_SECONDS: u64 = 2;
const MAX_EVENT_BYTES: usize = 32 << 20;

#[derive(Clone, Default)]
pub struct Query {
    path: String,
    /// Found by discovery, in place of `path`.
    kind: Option<GroupKind>,
    selector: String,
    metadata_only: bool,
    is_cached: bool,
    crd: Option<String>,
}

impl Query {
    pub fn at(path: impl ToString) -> Self {
        Self {
            path: path.to_string(),
            ..Self::default()
        }
    }

    pub fn of_kind(kind: &GroupKind) -> Self {
        Self {
            kind: Some(kind.clone()),
            ..Self::default()
        }
    }

    /// A cluster-scoped custom resource, whose CRD may come later.
    pub fn custom(group: &str, version: &str, plural: &str) -> Self {
        Self {
            crd: Some(format!("{plural}.{group}")),
            ..Self::at(format!("/apis/{group}/{version}/{plural}"))
        }
    }

    pub fn named(self, name: &str) -> Self {
        self.with_field("metadata.name", name)
    }

    pub fn with_field(mut self, field: &str, value: &str) -> Self {
        let literal = value
            .replace('\\', "\\\\")
            .replace(',', "\\,")
            .replace('=', "\\=");
        self.selector = format!("&fieldSelector={}", escape(&format!("{field}={literal}")));
        self
    }

    pub fn labelled(mut self, selector: &str) -> Self {
        self.selector = format!("&labelSelector={}", escape(selector));
        self
    }

    pub fn metadata_only(mut self) -> Self {
        self.metadata_only = true;
        self
    }

    /// Has the server answer a list from its cache, in one piece. That may lag behind etcd.
    pub fn cached(mut self) -> Self {
        self.is_cached = true;
        self
    }

    /// Reads the collection once, and gives each object to `visit`.
    pub async fn list(&self, api: &Api, mut visit: impl FnMut(&Value)) -> Result<(), ApiError> {
        let path = self.collection(api).await?;
        list(api, &path, self, &mut visit).await.map(drop)
    }

    /// Each object as a `T`, for a caller that reads only a little of very many.
    pub async fn list_as<T: DeserializeOwned>(
        &self,
        api: &Api,
        mut visit: impl FnMut(T),
    ) -> Result<(), ApiError> {
        let path = self.collection(api).await?;
        list_as(api, &path, self, &mut visit).await.map(drop)
    }

    /// The names of the objects that were created, changed or deleted after `version`. A server
    /// that no longer has that history answers 410.
    pub async fn changed_since(
        &self,
        api: &Api,
        version: u64,
    ) -> Result<HashSet<String>, ApiError> {
        let (path, version) = (self.collection(api).await?, version.to_string());
        let mut events = Events::open_for(REPLAY_SECONDS, api, &path, self, &version).await?;
        let mut names = HashSet::new();
        while let Some((_, object)) = events.next().await? {
            names.insert(object["metadata"]["name"].text().into());
        }
        Ok(names)
    }

    async fn collection(&self, api: &Api) -> Result<String, ApiError> {
        match &self.kind {
            Some(kind) => discovery::collection_of(api, kind).await,
            None => Ok(self.path.clone()),
        }
    }

    fn accept(&self, form: &str) -> String {
        if self.metadata_only {
            metadata_as(form)
        } else {
            "application/json".into()
        }
    }
}

pub struct View<T> {
    /// By `name`, or `namespace/name`.
    pub items: BTreeMap<String, T>,
    /// The last state of the item that was deleted last, which may have lasted only a moment.
    pub last_deleted: Option<T>,
    /// `None` until the first reply. After an error the items may be out of date.
    pub health: Option<Result<(), ApiError>>,
    /// Goes up with every change.
    pub revision: u64,
}

impl<T> View<T> {
    pub fn is_current(&self) -> bool {
        self.health == Some(Ok(()))
    }

    pub fn error(&self) -> Option<&ApiError> {
        self.health.as_ref()?.as_ref().err()
    }
}

/// Watches until it is dropped.
pub struct Watch<T> {
    view: Rc<RefCell<View<T>>>,
    task: tokio::task::JoinHandle<()>,
}

impl<T: PartialEq + 'static> Watch<T> {
    /// `wake` is notified when a digest or the health changes.
    pub fn start(api: &Api, query: Query, wake: &Rc<Notify>, digest: fn(&Value) -> T) -> Self {
        let view = Rc::new(RefCell::new(View {
            items: BTreeMap::new(),
            last_deleted: None,
            health: None,
            revision: 0,
        }));
        let watcher = Watcher {
            api: api.clone(),
            query,
            wake: wake.clone(),
            digest,
            view: view.clone(),
        };
        Self {
            view,
            task: tokio::task::spawn_local(watcher.run()),
        }
    }

    pub fn view(&self) -> Ref<'_, View<T>> {
        self.view.borrow()
    }

    pub fn has_answered(&self) -> bool {
        self.view().health.is_some()
    }
}

impl<T> Drop for Watch<T> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Watcher<T> {
    api: Api,
    query: Query,
    wake: Rc<Notify>,
    digest: fn(&Value) -> T,
    view: Rc<RefCell<View<T>>>,
}

impl<T: PartialEq> Watcher<T> {
    async fn run(self) {
        let mut backoff = Backoff::default();
        loop {
            let started = Instant::now();
            let Err(error) = self.follow().await;
            if started.elapsed() > Duration::from_secs(5) {
                backoff = Backoff::default();
            }
            let missing_crd = self.query.crd.as_ref().filter(|_| error.is_not_found());
            let retry_after = error.refusal().and_then(|refusal| refusal.retry_after);
            // An expired watch is routine, and the new list follows at once.
            if error.code() != Some(410) {
                self.update(|view| view.health.replace(Err(error.clone())) != Some(Err(error)));
            }
            if let Some(crd) = missing_crd {
                // If that fails too, the pause below turns this into polling.
                let waiting_since = Instant::now();
                if await_crd(&self.api, crd).await.is_ok()
                    && waiting_since.elapsed() > Duration::from_secs(1)
                {
                    backoff = Backoff::default();
                }
            }
            tokio::time::sleep(backoff.next_delay().max(retry_after.unwrap_or_default())).await;
        }
    }

    fn update(&self, change: impl FnOnce(&mut View<T>) -> bool) {
        let mut view = self.view.borrow_mut();
        if change(&mut view) {
            view.revision += 1;
            self.wake.notify_one();
        }
    }

    async fn follow(&self) -> Result<std::convert::Infallible, ApiError> {
        let path = self.query.collection(&self.api).await?;
        let mut items = BTreeMap::new();
        let mut version = list(&self.api, &path, &self.query, &mut |object| {
            items.insert(key(object), (self.digest)(object));
        })
        .await?;
        self.update(|view| {
            (view.items, view.health) = (items, Some(Ok(())));
            true
        });

        loop {
            let opened = Instant::now();
            let mut events = Events::open(&self.api, &path, &self.query, &version).await?;
            while let Some((change, object)) = events.next().await? {
                version = object["metadata"]["resourceVersion"]
                    .as_str()
                    .map_or(version, String::from);
                self.record(&change, &object);
            }
            if opened.elapsed() < Duration::from_secs(1) {
                return Err(ApiError::broken("the connection broke"));
            }
        }
    }

    fn record(&self, change: &str, object: &Value) {
        self.update(|view| match change {
            "ADDED" | "MODIFIED" if !object.is_null() => {
                let (key, digest) = (key(object), (self.digest)(object));
                let changed = view.items.get(&key) != Some(&digest);
                view.items.insert(key, digest);
                changed
            }
            "DELETED" => {
                view.last_deleted = view.items.remove(&key(object));
                view.last_deleted.is_some()
            }
            _ => false,
        });
    }
}

fn key(object: &Value) -> String {
    let metadata = &object["metadata"];
    match metadata["namespace"].text() {
        "" => metadata["name"].text().into(),
        namespace => format!("{namespace}/{}", metadata["name"].text()),
    }
}

/// Visits each object and returns the list's resourceVersion. Small pages bound the memory.
async fn list(
    api: &Api,
    path: &str,
    query: &Query,
    visit: &mut dyn FnMut(&Value),
) -> Result<String, ApiError> {
    let mut parse =
        |raw: Box<RawValue>| serde_json::from_str(raw.get()).iter().for_each(&mut *visit);
    list_as(api, path, query, &mut parse).await
}

async fn list_as<T: DeserializeOwned>(
    api: &Api,
    path: &str,
    query: &Query,
    visit: &mut dyn FnMut(T),
) -> Result<String, ApiError> {
    #[derive(Deserialize)]
    struct Page<T> {
        metadata: Value,
        items: Option<Vec<T>>,
    }

    let is_bulky = path == CRDS && !query.metadata_only;
    let limit = if is_bulky { 20 } else { 500 };
    let mut resume = String::from(if query.is_cached {
        "&resourceVersion=0"
    } else {
        ""
    });
    loop {
        let url = format!("{path}?limit={limit}{}{resume}", query.selector);
        let reply = api
            .get_as(&url, &query.accept("PartialObjectMetadataList"))
            .await?;
        let page: Page<T> = serde_json::from_slice(&reply.body)
            .map_err(|_| ApiError::broken("the reply is not JSON"))?;
        page.items.into_iter().flatten().for_each(&mut *visit);
        match page.metadata["continue"].text() {
            "" => return Ok(page.metadata["resourceVersion"].text().into()),
            token => resume = format!("&continue={}", escape(token)),
        }
    }
}

/// Returns when the CRD is established, or when one watch for that has run its time.
async fn await_crd(api: &Api, name: &str) -> Result<(), ApiError> {
    let query = Query::at(CRDS).named(name);
    let mut is_established = false;
    let version = list(api, CRDS, &query, &mut |crd| {
        is_established = crd.condition_holds("Established")
    })
    .await?;
    if is_established {
        return Ok(());
    }
    let mut events = Events::open(api, CRDS, &query, &version).await?;
    while events
        .next()
        .await?
        .is_some_and(|(_, crd)| !crd.condition_holds("Established"))
    {}
    Ok(())
}

/// The lines of one watch request.
struct Events {
    body: kube::client::Body,
    buffer: Vec<u8>,
    /// How much of the buffer is known to hold no line break.
    searched: usize,
    deadline: Instant,
}

impl Events {
    async fn open(api: &Api, path: &str, query: &Query, version: &str) -> Result<Self, ApiError> {
        Self::open_for(WATCH_SECONDS, api, path, query, version).await
    }

    async fn open_for(
        seconds: u64,
        api: &Api,
        path: &str,
        query: &Query,
        version: &str,
    ) -> Result<Self, ApiError> {
        let url = format!(
            "{path}?watch=true&allowWatchBookmarks=true&timeoutSeconds={seconds}\
             &resourceVersion={}{}",
            escape(version),
            query.selector,
        );
        let body = api
            .stream(&url, &query.accept("PartialObjectMetadata"))
            .await?;
        let deadline = Instant::now()
            + Duration::from_secs(seconds)
            + api.deadline().min(Duration::from_secs(10));
        Ok(Self {
            body,
            buffer: Vec::new(),
            searched: 0,
            deadline,
        })
    }

    /// The type of the next event, and its object.
    async fn next(&mut self) -> Result<Option<(String, Value)>, ApiError> {
        loop {
            if let Some(offset) = self.buffer[self.searched..]
                .iter()
                .position(|byte| *byte == b'\n')
            {
                let end = std::mem::take(&mut self.searched) + offset;
                let event = parse_event(&self.buffer[..end]);
                self.buffer.drain(..=end);
                return event.map(Some);
            }
            self.searched = self.buffer.len();
            match timeout_at(self.deadline, self.body.frame()).await {
                Ok(None) if self.buffer.is_empty() => return Ok(None),
                Ok(Some(Ok(frame))) if self.buffer.len() < MAX_EVENT_BYTES => {
                    self.buffer
                        .extend_from_slice(&frame.into_data().unwrap_or_default());
                }
                _ => return Err(ApiError::broken("the connection broke")),
            }
        }
    }
}

fn parse_event(line: &[u8]) -> Result<(String, Value), ApiError> {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(rename = "type")]
        change: String,
        #[serde(borrow)]
        object: &'a RawValue,
    }

    let event: Event =
        serde_json::from_slice(line).map_err(|_| ApiError::broken("the reply is not JSON"))?;
    // One object that nests too deeply to parse must not blind the watch to all others.
    let object: Value = serde_json::from_str(event.object.get()).unwrap_or_default();
    if event.change == "ERROR" {
        let code = object["code"]
            .as_u64()
            .and_then(|code| code.try_into().ok())
            .unwrap_or(500);
        return Err(ApiError::from_reply(
            code,
            None,
            event.object.get().as_bytes(),
        ));
    }
    Ok((event.change, object))
}
