//! The faults of the proxy between the agent and the API server.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use lab::mock::Incoming;
use lab::proxy::{Proxy, Verdict};

use crate::plan::{Fault, Plan};
use crate::world::World;

/// Longer than the server's two-second hold on a new CRD's objects.
pub const REQUEST_TIMEOUT: &str = "--request-timeout=3s";
/// A proxy that never relented would keep any agent from finishing.
const MOST_STRIKES: usize = 10;

struct Saboteur {
    rng: Rng,
    menu: Vec<Verdict>,
    expires_watches: bool,
    strikes: usize,
}

impl Saboteur {
    fn judge(&mut self, request: &Incoming) -> Verdict {
        // Writes are what can go wrong twice, and the first of a kind is never spared.
        let verdict = if self.expires_watches && request.is_watch() {
            Some(Verdict::ExpireWatch).filter(|_| self.strikes == 0 || self.rng.bool())
        } else {
            let odds = if request.method == "GET" { 10 } else { 4 };
            let is_first = self.strikes == 0 && request.method != "GET";
            let is_struck = is_first || self.rng.u8(..odds) == 0;
            self.rng.choice(&self.menu).filter(|_| is_struck).cloned()
        };
        let verdict = verdict.filter(|_| self.strikes < MOST_STRIKES);
        self.strikes += usize::from(verdict.is_some());
        verdict.unwrap_or(Verdict::Pass)
    }
}

pub struct Network {
    saboteur: Arc<Mutex<Saboteur>>,
    _proxy: Proxy,
}

impl Network {
    /// Leads the host through a faulty proxy, if the plan has a use for one.
    pub fn for_plan(plan: &Plan, world: &World) -> Option<Network> {
        let mut rng = plan.rng("network");
        let mut menu = Vec::new();
        if plan.has(Fault::BrokenConnections) {
            let stall = Duration::from_millis(if rng.u8(..4) == 0 { 3500 } else { 200 });
            menu.extend([Verdict::Reset, Verdict::Stall(stall), Verdict::Reset]);
            menu.extend([Verdict::LoseReply, Verdict::LoseReply, Verdict::LoseReply]);
        }
        if plan.has(Fault::BadReplies) {
            menu.extend([Verdict::Refuse(429, None), Verdict::Refuse(429, Some(1))]);
            menu.extend([500, 503, 504].map(|code| Verdict::Refuse(code, None)));
            menu.extend([200, 502].map(|code| Verdict::Page(code, "<html>not the API</html>")));
        }
        let expires_watches = plan.has(Fault::ExpiredWatches);
        if menu.is_empty() && !expires_watches {
            return None;
        }
        let saboteur = Arc::new(Mutex::new(Saboteur {
            rng,
            menu,
            expires_watches,
            strikes: 0,
        }));
        let proxy = Proxy::start(world.cluster, &world.host.user, {
            let saboteur = saboteur.clone();
            move |request| saboteur.lock().unwrap().judge(request)
        });
        world.host.connect(&proxy.kubeconfig);
        Some(Network {
            saboteur,
            _proxy: proxy,
        })
    }

    pub fn assert_has_struck(&self) {
        assert!(
            self.saboteur.lock().unwrap().strikes > 0,
            "the proxy spoiled nothing"
        );
    }
}
