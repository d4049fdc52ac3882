//! The gates: what must hold before the temporary control plane may go.

mod gates;
mod probe;
mod requirements;
mod verdict;
mod watches;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use crate::assets::Topology;
use crate::cluster::Api;
use crate::config::Settings;
use crate::config::values::ProbeMode;
use crate::duration;
use crate::report::{Event, Kind, Reporter};
use crate::state::progress::Gate;
use gates::Master;
pub use gates::is_master;
use probe::Probe;
use requirements::Requirements;
use verdict::Verdict;
use watches::Watches;

/// Nodes and pods pass through many states on their way; only one that lasts is worth a line.
const SETTLED_AFTER: Duration = Duration::from_secs(2);
/// How often masters that fall short are asked again, and how often all of them are.
const GLANCE_EVERY: Duration = Duration::from_secs(3);
const SURVEY_EVERY: Duration = Duration::from_secs(180);

pub struct Handoff<'a> {
    api: Api,
    settings: &'a Settings,
    reporter: Reporter,
    probe: Probe,
    shown: Vec<Gate>,
    said: HashSet<String>,
}

impl<'a> Handoff<'a> {
    pub fn new(api: &Api, settings: &'a Settings, reporter: &Reporter) -> Self {
        let probe = Probe::new(api, settings.probe_port, settings.probe_grace);
        Self {
            api: api.clone(),
            settings,
            reporter: reporter.clone(),
            probe,
            shown: Vec::new(),
            said: HashSet::new(),
        }
    }

    /// Returns once the gates hold, and hold again after the delay.
    pub async fn settle(&mut self) {
        loop {
            let requirements = self.requirements().await;
            self.check(&requirements, true).await;
            if requirements.delay.is_zero() {
                return;
            }
            let detail = format!(
                "waiting {} for load balancers",
                duration::show(requirements.delay)
            );
            let delay = Gate {
                name: "delay".into(),
                holds: false,
                detail,
            };
            self.show([self.shown.clone(), vec![delay]].concat());
            sleep(requirements.delay).await;
            if self.check(&requirements, false).await {
                return;
            }
        }
    }

    /// Returns once the gates hold on fresh lists.
    pub async fn confirm(&mut self) {
        let requirements = self.requirements().await;
        self.check(&requirements, true).await;
    }

    /// Guessing at a broken cluster-config.yaml could hand a large cluster to one master.
    async fn requirements(&mut self) -> Requirements {
        let path = self.settings.assets().cluster_config();
        loop {
            match Topology::read(self.settings.assets()) {
                Ok(topology) => return Requirements::of(self.settings, topology.masters()),
                Err(problem) => {
                    let detail = format!(
                        "{}: {}; {}",
                        problem.place(&path),
                        problem.cause,
                        problem.fix
                    );
                    self.show(vec![Gate {
                        name: "topology".into(),
                        holds: false,
                        detail,
                    }]);
                    self.log_details();
                }
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    /// Whether every gate holds. A `patient` check returns only when they do.
    async fn check(&mut self, requirements: &Requirements, patient: bool) -> bool {
        let watches = Watches::start(&self.api, requirements);
        loop {
            let mut gates = watches.gates(requirements).await;
            let masters = watches.masters();
            let is_probed = all_hold(&gates) && requirements.probe != ProbeMode::Off;
            if is_probed {
                let gate = self.probe_gate(requirements, &masters).await;
                // The survey took a while, and may be about masters that have changed since.
                gates = watches.gates(requirements).await;
                if watches.masters() != masters {
                    continue;
                }
                gates.push(gate);
            }
            let holds = all_hold(&gates);
            self.show(gates);
            if holds || !patient {
                return holds;
            }
            if is_probed {
                self.log_details();
                self.await_mended_master(&watches, &masters, requirements)
                    .await;
            } else if timeout(SETTLED_AFTER, watches.changed()).await.is_err() {
                self.log_details();
                watches.changed().await;
            }
        }
    }

    async fn await_mended_master(
        &self,
        watches: &Watches,
        masters: &BTreeMap<String, Master>,
        requirements: &Requirements,
    ) {
        let started = Instant::now();
        let news = async {
            loop {
                sleep(GLANCE_EVERY).await;
                if started.elapsed() > SURVEY_EVERY || self.probe.has_news().await {
                    return;
                }
            }
        };
        let change = async {
            while watches.masters() == *masters && all_hold(&watches.gates(requirements).await) {
                watches.changed().await;
            }
        };
        tokio::select! {
            () = news => {}
            () = change => {}
        }
    }

    async fn probe_gate(
        &mut self,
        requirements: &Requirements,
        masters: &BTreeMap<String, Master>,
    ) -> Gate {
        let needed = requirements.masters_needed(masters.len());
        let is_ready = |name: &String| masters.get(name).is_some_and(|master| master.ready.is_ok());
        let counting = |verdicts: &BTreeMap<String, Verdict>| {
            verdicts
                .iter()
                .filter(|(name, verdict)| is_ready(name) && !matches!(verdict, Verdict::Lacks(_)))
                .count()
        };
        // One sample can miss an API that flaps, so a pass must repeat.
        let mut verdicts = self.probe.survey(masters).await;
        if counting(&verdicts) >= needed && requirements.probe == ProbeMode::Enforce {
            verdicts = self.probe.survey(masters).await;
        }

        let working = counting(&verdicts);
        let mut details = vec![format!("{working} of {needed} work")];
        for (name, verdict) in verdicts.iter().filter(|(name, _)| is_ready(name)) {
            let remark = match verdict {
                Verdict::Works => continue,
                Verdict::Waived => {
                    format!("{name} cannot be reached from this host, so its probe is waived")
                }
                Verdict::Lacks(what) => format!("{name} {what}"),
            };
            if self.said.insert(remark.clone()) {
                self.reporter
                    .emit(Event::new(Kind::Probe, format!("Master {remark}")).with("NODE", name));
            }
            details.push(remark);
        }
        if !self.probe.covers_front_proxy() {
            details.push("front-proxy settings not checked, as no aggregated API is live".into());
        }
        let holds = working >= needed || requirements.probe == ProbeMode::Warn;
        Gate {
            name: "master-apis".into(),
            holds,
            detail: details.join("; "),
        }
    }

    /// Logs the gates that are new, or have opened or closed.
    fn show(&mut self, gates: Vec<Gate>) {
        for gate in &gates {
            if !self
                .shown
                .iter()
                .any(|shown| shown.name == gate.name && shown.holds == gate.holds)
            {
                self.log(gate, true);
            }
        }
        if gates != self.shown {
            self.reporter
                .update(|progress| progress.gates.clone_from(&gates));
            self.shown = gates;
        }
    }

    /// Logs what the gates lack now, unless they have lacked just that before.
    fn log_details(&mut self) {
        for gate in self.shown.clone() {
            self.log(&gate, false);
        }
    }

    fn log(&mut self, gate: &Gate, even_again: bool) {
        // The probe's remarks on single masters have had lines of their own.
        let news: Vec<&str> = gate
            .detail
            .split("; ")
            .filter(|part| !self.said.contains(*part))
            .collect();
        let state = if gate.holds { "holds" } else { "waits" };
        let message = format!("Gate {} {state}: {}", gate.name, news.join("; "));
        if self.said.insert(message.clone()) || even_again {
            self.reporter.emit(
                Event::new(Kind::Gate, message)
                    .with("GATE", &gate.name)
                    .with("HOLDS", gate.holds),
            );
        }
    }
}

fn all_hold(gates: &[Gate]) -> bool {
    gates.iter().all(|gate| gate.holds)
}
