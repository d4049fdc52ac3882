//! Wakes when something in a set of folders may have changed.

use std::os::fd::AsFd;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::inotify::{AddWatchFlags as Flags, InitFlags, Inotify};
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, sleep_until};

/// An editor's save is several operations; one look after the last of them is enough.
const SETTLE: Duration = Duration::from_millis(100);

pub struct Changes {
    inotify: Option<(Inotify, AsyncFd<OwnedFd>)>,
    next_look: Instant,
    /// inotify misses some changes, such as those behind a link, and may be used up.
    interval: Duration,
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
            next_look: Instant::now() + Duration::from_secs(1),
            interval: Duration::ZERO,
        }
    }

    pub fn watch<'a>(&mut self, folders: impl IntoIterator<Item = &'a PathBuf>) {
        let flags = Flags::IN_CLOSE_WRITE
            | Flags::IN_MOVE
            | Flags::IN_CREATE
            | Flags::IN_DELETE
            | Flags::IN_ATTRIB;
        let mut complete = true;
        for folder in folders {
            complete &= self
                .inotify
                .as_ref()
                .is_some_and(|(inotify, _)| inotify.add_watch(folder, flags).is_ok());
        }
        self.interval = Duration::from_secs(if complete { 30 } else { 2 });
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

    async fn event(&self) {
        while let Some((inotify, ready)) = &self.inotify {
            let Ok(mut guard) = ready.readable().await else {
                break;
            };
            // A file that was only just created is still being written.
            let is_finished =
                |mask: Flags| !mask.contains(Flags::IN_CREATE) || mask.contains(Flags::IN_ISDIR);
            match inotify.read_events() {
                Ok(events) if events.iter().any(|event| is_finished(event.mask)) => return,
                Ok(_) => {}
                Err(_) => guard.clear_ready(),
            }
        }
        std::future::pending().await
    }
}
