//! Approves until a goal is reached, and says how far each node got if it is not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::Instant;

use super::approver::{Approver, moment};
use super::standing::{JoinProgress, Stage};
use crate::cluster::ApiError;
use crate::diagnosis::{Cause, Diagnosis};
use crate::failure::Failure;
use crate::report::{Event, Kind, Reporter};
use crate::{duration, text};

const FILE_POLL: Duration = Duration::from_millis(200);

pub enum Goal {
    /// These nodes are Ready and hold their serving certificates.
    Joined {
        nodes: Vec<String>,
        /// How long a Ready node is given to ask for a serving certificate.
        serving_grace: Duration,
    },
    FileExists(PathBuf),
    Endless,
}

/// A `limit` of zero is none. `address` names the API in messages.
pub async fn pursue(
    approver: Approver,
    goal: &Goal,
    limit: Duration,
    address: String,
    reporter: &Reporter,
) -> Result<(), Failure> {
    let mut pursuit = NodeWait {
        approver,
        goal,
        address,
        reporter,
        outage: BTreeSet::new(),
        announced: BTreeMap::new(),
        unasked_since: BTreeMap::new(),
    };
    tokio::select! {
        biased;
        path = appearance(goal) => {
            pursuit.approver.sweep().await;
            reporter.say(Kind::Node, format!("Done: {} exists", path.display()));
            Ok(())
        }
        () = pursuit.follow() => Ok(()),
        () = duration::expiry(limit) => Err(pursuit.give_up(limit)),
    }
}

/// Polls, since the file's folder need not exist yet either.
async fn appearance(goal: &Goal) -> &Path {
    let Goal::FileExists(path) = goal else {
        return std::future::pending().await;
    };
    while !path.exists() {
        tokio::time::sleep(FILE_POLL).await;
    }
    path
}

struct NodeWait<'a> {
    approver: Approver,
    goal: &'a Goal,
    address: String,
    reporter: &'a Reporter,
    /// The errors reported since the API last worked.
    outage: BTreeSet<String>,
    /// What was last said of each node.
    announced: BTreeMap<String, JoinProgress>,
    unasked_since: BTreeMap<String, Instant>,
}

impl NodeWait<'_> {
    /// Completes only for `Goal::Joined`.
    async fn follow(&mut self) {
        loop {
            self.approver.pass().await;
            self.report_outage();
            let standings = self.standings();
            let obstacle = self.diagnose(&standings);
            self.reporter
                .update(|progress| progress.obstacle = obstacle.map(as_obstacle));

            let mut done_at = None;
            if self.approver.is_current() {
                self.announce(&standings);
                done_at = self.completion(&standings);
            }
            tokio::select! {
                biased;
                () = self.approver.changed() => {}
                () = moment(done_at) => break,
            }
            // A busy cluster may never leave the timer its turn.
            if done_at.is_some_and(|done_at| done_at <= Instant::now())
                && self.standings() == standings
            {
                break;
            }
        }
        if let Goal::Joined { nodes, .. } = self.goal {
            let nodes: BTreeSet<&String> = nodes.iter().collect();
            let message = format!("Done: {} joined", text::some_of(nodes, 5));
            self.reporter.say(Kind::Node, message);
        }
        self.reporter.update(|progress| progress.obstacle = None);
    }

    fn standings(&self) -> BTreeMap<String, JoinProgress> {
        let names = match self.goal {
            Goal::Joined { nodes, .. } => nodes.iter().cloned().collect(),
            _ => self.approver.nodes_of_interest(),
        };
        let with_standing = |name: String| {
            let standing = self.approver.standing(&name);
            (name, standing)
        };
        names.into_iter().map(with_standing).collect()
    }

    /// When the goal will be reached if nothing changes.
    fn completion(&mut self, standings: &BTreeMap<String, JoinProgress>) -> Option<Instant> {
        let Goal::Joined { serving_grace, .. } = self.goal else {
            return None;
        };
        let now = Instant::now();
        for (name, standing) in standings {
            if standing.stage == Stage::ReadyUnasked {
                self.unasked_since.entry(name.clone()).or_insert(now);
            } else {
                self.unasked_since.remove(name);
            }
        }
        let latest = self.unasked_since.values().max();
        let done_at = latest.map_or(now, |since| *since + *serving_grace);
        standings.values().all(lacks_nothing).then_some(done_at)
    }

    fn announce(&mut self, standings: &BTreeMap<String, JoinProgress>) {
        for (name, standing) in standings {
            // The approver has spoken of these requests, and signing takes only a moment.
            let is_told = matches!(standing.stage, Stage::Pending | Stage::Unsigned);
            let last_stage = self.announced.get(name).map(|last| last.stage);
            if !is_told && last_stage != Some(standing.stage) {
                self.say(name, standing);
                self.announced.insert(name.clone(), standing.clone());
            }
        }
    }

    fn say(&self, name: &str, standing: &JoinProgress) {
        let event = Event::new(Kind::Node, format!("Node {name}: {}", standing.detail));
        self.reporter.emit(event.with("NODE", name));
    }

    fn report_outage(&mut self) {
        match self.approver.error() {
            Some(error) => {
                let cause = self.api_trouble(&error).cause;
                if self.outage.insert(cause.clone()) {
                    self.reporter
                        .say(Kind::ApiWaiting, format!("Waiting: {cause}"));
                }
            }
            None if self.approver.is_current() && !self.outage.is_empty() => {
                self.outage.clear();
                let message = format!("The API at {} answers", self.address);
                self.reporter.say(Kind::ApiWaiting, message);
            }
            None => {}
        }
    }

    fn api_trouble(&self, error: &ApiError) -> Diagnosis {
        let fix = match error.code() {
            Some(401 | 403) => {
                "use a kubeconfig whose user may do this, such as an administrator's"
            }
            _ => "check that the API server runs, and that the kubeconfig is this cluster's",
        };
        Diagnosis {
            cause: format!("the API at {} cannot be read: {error}", self.address),
            fix: fix.into(),
        }
    }

    fn diagnose(&self, standings: &BTreeMap<String, JoinProgress>) -> Option<Diagnosis> {
        if let Some(error) = self.approver.error() {
            return Some(self.api_trouble(&error));
        }
        if !self.approver.is_current() {
            return Some(Diagnosis {
                cause: format!("the API at {} has not answered", self.address),
                fix: "check the route and the firewall between here and there".into(),
            });
        }
        let short = || {
            standings
                .iter()
                .filter(|(_, standing)| !lacks_nothing(standing))
        };
        let (_, first) = short().next()?;
        let details = short().map(|(name, standing)| format!("{name}: {}", standing.detail));
        Some(Diagnosis {
            cause: text::some_of(details, 3),
            fix: first.stage.fix().into(),
        })
    }

    fn give_up(&self, limit: Duration) -> Failure {
        let standings = self.standings();
        for (name, standing) in &standings {
            if self.approver.is_current() {
                self.say(name, standing);
            } else if self.announced.contains_key(name) {
                let detail = format!("when last seen, {}", standing.detail);
                self.say(
                    name,
                    &JoinProgress {
                        detail,
                        ..*standing
                    },
                );
            }
        }
        let cause = match self.goal {
            Goal::Joined { .. } => "the nodes are Ready, and --serving-grace is not over".into(),
            Goal::FileExists(path) => format!("{} does not exist", path.display()),
            Goal::Endless => "without --node or --until-file nothing else ends the run".into(),
        };
        let obstacle = self.diagnose(&standings).unwrap_or(Diagnosis {
            cause,
            fix: "give a longer --timeout, or 0 for none".into(),
        });
        self.reporter
            .update(|progress| progress.obstacle = Some(as_obstacle(obstacle)));
        Failure::failed(format!("timed out after {}", duration::show(limit)))
    }
}

fn lacks_nothing(standing: &JoinProgress) -> bool {
    matches!(standing.stage, Stage::Joined | Stage::ReadyUnasked)
}

fn as_obstacle(diagnosis: Diagnosis) -> Cause {
    Cause::warning("node-awaited", diagnosis.cause).with_fix(diagnosis.fix)
}
