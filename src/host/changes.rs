//! Wakes when the manifests on disk may have changed.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;
use std::time::Duration;

use futures_util::FutureExt;
use nix::sys::inotify::{
    AddWatchFlags as Flags, InitFlags, Inotify, InotifyEvent, WatchDescriptor,
};
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, sleep_until};

use super::manifests::Manifests;

/// An editor's save is several operations; one look after the last of them is enough.
const SETTLE: Duration = Duration::from_millis(100);

pub struct Changes {
    inotify: Option<(Inotify, AsyncFd<OwnedFd>)>,
    /// The folders that are watched only for the roots in them, with the names of those.
    parents: HashMap<WatchDescriptor, HashSet<OsString>>,
    next_look: Instant,
    /// inotify misses some changes, such as those behind a link, and may be used up.
    interval: Duration,
}

/// Closing inotify takes the kernel some 10 ms, for which the rest of the hand-off need not wait.
impl Drop for Changes {
    fn drop(&mut self) {
        let inotify = self.inotify.take().map(|(inotify, _)| inotify);
        let _ = std::thread::Builder::new().spawn(|| drop(inotify));
    }
}

impl Changes {
    // `AsyncFd::new` is deprecated for descriptors that it does not own; it owns this one.
    #[allow(deprecated)]
    pub fn new() -> Self {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)
            .ok()
            .and_then(|inotify| {
                let ready = AsyncFd::new(inotify.as_fd().try_clone_to_owned().ok()?).ok()?;
                Some((inotify, ready))
            });
        // The first look catches what changed before the watches were in place.
        Self {
            inotify,
            parents: HashMap::new(),
            next_look: Instant::now() + Duration::from_secs(1),
            interval: Duration::ZERO,
        }
    }

    /// Watches follow a folder when it is renamed, so this is to be called after each look.
    pub fn watch(&mut self, manifests: &Manifests) {
        let mut is_complete = manifests.unfinished().next().is_none();
        self.parents.clear();
        for root in manifests.roots() {
            let (Some(parent), Some(name)) = (root.parent(), root.file_name()) else {
                continue;
            };
            match self.add_watch(&Path::new(".").join(parent)) {
                Some(watch) => drop(self.parents.entry(watch).or_default().insert(name.into())),
                None => is_complete = false,
            }
        }
        for folder in &manifests.folders {
            match self.add_watch(folder) {
                Some(watch) => drop(self.parents.remove(&watch)),
                None => is_complete = false,
            }
        }
        self.interval = Duration::from_secs(if is_complete { 30 } else { 2 });
        self.next_look = self.next_look.min(Instant::now() + self.interval);
    }

    fn add_watch(&self, folder: &Path) -> Option<WatchDescriptor> {
        let flags = Flags::IN_CLOSE_WRITE
            | Flags::IN_MOVE
            | Flags::IN_CREATE
            | Flags::IN_DELETE
            | Flags::IN_ATTRIB;
        self.inotify.as_ref()?.0.add_watch(folder, flags).ok()
    }

    /// Safe to cancel: no change is lost.
    pub async fn next(&mut self) {
        loop {
            tokio::select! {
                () = sleep_until(self.next_look) => break,
                () = self.event() => self.next_look = self.next_look.min(Instant::now() + SETTLE),
            }
        }
        self.next_look = Instant::now() + self.interval;
    }

    /// Whether `next` would soon return. The caller then looks in its stead.
    pub fn take_pending(&mut self) -> bool {
        let now = Instant::now();
        let is_pending = self.event().now_or_never().is_some() || self.next_look <= now + SETTLE;
        if is_pending {
            self.next_look = now + self.interval;
        }
        is_pending
    }

    async fn event(&self) {
        while let Some((inotify, ready)) = &self.inotify {
            let Ok(mut guard) = ready.readable().await else {
                break;
            };
            match inotify.read_events() {
                Ok(events) if events.iter().any(|event| self.matters(event)) => return,
                Ok(_) => {}
                Err(_) => guard.clear_ready(),
            }
        }
        std::future::pending().await
    }

    fn matters(&self, event: &InotifyEvent) -> bool {
        match (self.parents.get(&event.wd), &event.name) {
            (Some(roots), Some(name)) => roots.contains(name),
            _ => true,
        }
    }
}
