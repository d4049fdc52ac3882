//! Watches the host's folders from outside, as a kubelet would.

use std::fs;

use lab::Host;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

use crate::world::STATIC_PODS;

const APPEARED: AddWatchFlags = AddWatchFlags::IN_CREATE.union(AddWatchFlags::IN_MOVED_TO);
const WENT: AddWatchFlags = AddWatchFlags::IN_DELETE.union(AddWatchFlags::IN_MOVED_FROM);

pub struct Observer<'a> {
    host: &'a Host,
    inotify: Inotify,
    pub teardown_has_begun: bool,
}

impl<'a> Observer<'a> {
    pub fn new(host: &'a Host) -> Observer<'a> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).unwrap();
        fs::create_dir_all(&host.state).unwrap();
        for folder in [&host.state, &host.pods, host.secrets.parent().unwrap()] {
            inotify.add_watch(folder, APPEARED | WENT).unwrap();
        }
        Observer {
            host,
            inotify,
            teardown_has_begun: false,
        }
    }

    /// The durable steps since the last look, each named by phase, change and file.
    /// Panics if a static pod comes back after one was removed.
    pub fn new_steps(&mut self) -> Vec<String> {
        // This fails while the folder is absent, and changes nothing while it is watched.
        let _ = self.inotify.add_watch(&self.host.secrets, APPEARED | WENT);
        let mut steps = Vec::new();
        for event in self.inotify.read_events().unwrap_or_default() {
            let name = event
                .name
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned();
            if STATIC_PODS.contains(&name.as_str()) {
                let is_relit = self.teardown_has_begun && event.mask.intersects(APPEARED);
                assert!(!is_relit, "{name} was lit after teardown had begun");
                self.teardown_has_begun |= event.mask.intersects(WENT);
            }
            if !name.is_empty() && !name.contains("progress.json") {
                // Temporary names may hold a process id.
                let file = name.replace(|c: char| c.is_ascii_digit(), "");
                let phase = &self.host.state_file("state.json")["phase"];
                steps.push(format!("{phase} {:?} {file}", event.mask));
            }
        }
        steps
    }
}
