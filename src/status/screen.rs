//! The text of `status`. No I/O.

use std::path::Path;

use super::snapshot::{RunStatus, Snapshot, between};
use crate::diagnosis::{Blocked, BlockedAs, Located};
use crate::report::screen::hanging;
use crate::{duration, text};

const LABEL_WIDTH: usize = 10;

/// How much of each list is shown.
#[derive(Clone, Copy)]
struct Limits {
    entries: usize,
    objects: usize,
    chars: usize,
}

const ONE_SCREEN: Limits = Limits {
    entries: 3,
    objects: 2,
    chars: 280,
};
const EVERYTHING: Limits = Limits {
    entries: usize::MAX,
    objects: usize::MAX,
    chars: usize::MAX,
};

pub fn render(snapshot: &Snapshot, all: bool) -> String {
    let mut screen = Screen {
        snapshot,
        limits: if all { EVERYTHING } else { ONE_SCREEN },
        text: String::new(),
        is_cut: false,
    };
    screen.overview();
    screen.gates();
    screen.decisions();
    if snapshot.standing() != RunStatus::Finished {
        screen.hindrances();
    }
    screen.footer();
    screen.text
}

struct Screen<'a> {
    snapshot: &'a Snapshot,
    limits: Limits,
    text: String,
    is_cut: bool,
}

impl Screen<'_> {
    fn row(&mut self, label: &str, text: &str) {
        let shown = text::shorten(text, self.limits.chars);
        self.is_cut |= shown != text;
        self.text += &hanging(&format!("{label:LABEL_WIDTH$}"), &shown);
    }

    /// The label stands beside the first entry only.
    fn rows(&mut self, mut label: &str, entries: Vec<String>, most: usize) {
        for entry in entries.iter().take(most) {
            self.row(std::mem::take(&mut label), entry);
        }
        if entries.len() > most {
            self.is_cut = true;
            self.row("", &format!("and {} more", entries.len() - most));
        }
    }

    fn overview(&mut self) {
        let snapshot = self.snapshot;
        self.text += &hanging("", &headline(snapshot));
        self.text.push('\n');
        self.row("Agent", &agent(snapshot));
        let phases: Vec<String> = (snapshot.phases().into_iter())
            .map(|(phase, _, length)| format!("{} {}", phase.name(), duration::show(length)))
            .collect();
        if !phases.is_empty() {
            self.row("Phases", &phases.join(", "));
        }
        if snapshot.progress.objects.total > 0 {
            self.row("Objects", &snapshot.progress.objects.to_string());
        }
    }

    fn gates(&mut self) {
        let gates = self.snapshot.progress.gates.iter().map(|gate| {
            let verdict = if gate.holds { "met" } else { "NOT met" };
            format!("{} {verdict}: {}", gate.name, gate.detail)
        });
        self.rows("Gates", gates.collect(), usize::MAX);
    }

    /// Where the cluster departs from the files, by the agent's doing or a person's.
    fn decisions(&mut self) {
        let repairs = self.snapshot.progress.repairs.iter();
        let repairs = repairs.map(|record| format!("{}: {}", record.object, record.repair));
        self.rows("Repaired", repairs.collect(), self.limits.objects);
        let skipped = self.snapshot.state.skipped.iter();
        let skipped = skipped.map(|target| self.short_path(Path::new(target)));
        self.rows("Skipped", skipped.collect(), self.limits.entries);
    }

    fn hindrances(&mut self) {
        let progress = &self.snapshot.progress;
        if let Some(obstacle) = &progress.obstacle {
            self.text.push('\n');
            self.row("Held up", &obstacle.statement());
            self.row("  fix", &obstacle.fix.in_one_line());
        }
        for blocked in progress.blocked.iter().take(self.limits.entries) {
            self.blocked(blocked);
        }
        let unshown = progress.blocked.len().saturating_sub(self.limits.entries);
        if unshown > 0 {
            self.is_cut = true;
            self.text += &format!("\nand {}\n", text::count(unshown, "more cause"));
        }
    }

    fn blocked(&mut self, blocked: &Blocked) {
        let label = match blocked.outcome {
            BlockedAs::Rejected => "Rejected",
            BlockedAs::Retrying => "Retrying",
            BlockedAs::Waiting => "Waiting",
        };
        self.text.push('\n');
        let objects = blocked.objects.iter().map(|object| self.place(object));
        self.rows(label, objects.collect(), self.limits.objects);
        self.row("  cause", &blocked.cause.summary);
        if !blocked.cause.fix.0.is_empty() {
            self.row("  fix", &blocked.cause.fix.to_string());
        }
    }

    fn footer(&mut self) {
        let next = self.snapshot.next_command();
        if next.is_some() || self.is_cut {
            self.text.push('\n');
        }
        if self.is_cut {
            self.row("In full", "pilotlight status --all");
        }
        if let Some(command) = next {
            self.row("Next", command);
        }
    }

    fn place(&self, located: &Located) -> String {
        let file = self.short_path(&located.file).into();
        Located {
            file,
            ..located.clone()
        }
        .to_string()
    }

    /// `recover` takes paths relative to the asset folder too.
    fn short_path(&self, path: &Path) -> String {
        let assets = &self.snapshot.state.settings.asset_dir;
        let short = path.strip_prefix(assets).unwrap_or(path);
        short.display().to_string()
    }
}

fn headline(snapshot: &Snapshot) -> String {
    let state = &snapshot.state;
    let total = snapshot.phases().iter().map(|(.., length)| *length).sum();
    let total = duration::show(total);
    match snapshot.standing() {
        RunStatus::Running => format!("{} ({total} since the start)", state.phase.activity()),
        RunStatus::Stopped => format!("Stopped in phase {}, unfinished", state.phase.name()),
        RunStatus::Finished if state.abandoned.is_some() => format!("Torn down after {total}"),
        RunStatus::Finished => format!("Finished: handed off after {total}"),
        RunStatus::Abandoned => format!(
            "Torn down after {total}, with {} missing",
            text::count(state.abandoned.unwrap_or(0), "object")
        ),
    }
}

fn agent(snapshot: &Snapshot) -> String {
    let (agent, progress) = (&snapshot.state.agent, &snapshot.progress);
    let mut parts = vec![match (snapshot.agent_is_alive, &progress.failure) {
        (true, _) => format!("running as process {}", agent.pid),
        (false, _) if snapshot.is_over() => return "exited".into(),
        (false, Some(failure)) => format!("NOT running: {failure}"),
        (false, None) => "NOT running, and left no reason: killed, or the host rebooted".into(),
    }];
    parts.extend(agent.unit.as_ref().map(|unit| format!("unit {unit}")));
    if progress.updated_at != jiff::Timestamp::UNIX_EPOCH {
        let age = between(progress.updated_at, snapshot.taken_at);
        parts.push(format!("last news {} ago", duration::show(age)));
    }
    parts.join("; ")
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::state::{Phase, PhaseStart, Progress, State};

    fn snapshot(phase: Phase, agent_is_alive: bool, abandoned: Option<usize>) -> Snapshot {
        let start = |phase, second| PhaseStart {
            phase,
            at: Timestamp::from_second(second).unwrap(),
        };
        Snapshot {
            state: State {
                phase,
                abandoned,
                history: vec![start(Phase::Checking, 100), start(phase, 190)],
                ..State::default()
            },
            progress: Progress::default(),
            agent_is_alive,
            taken_at: Timestamp::from_second(220).unwrap(),
        }
    }

    #[test]
    fn the_first_line_says_how_the_run_stands() {
        let cases = [
            (Phase::WaitingForApi, true, None, "Waiting for the API (2m "),
            (Phase::Applying, false, None, "Stopped in phase applying"),
            (
                Phase::Finished,
                false,
                None,
                "Finished: handed off after 1m30s",
            ),
            (
                Phase::Finished,
                false,
                Some(2),
                "Torn down after 1m30s, with 2",
            ),
        ];
        for (phase, alive, abandoned, expected) in cases {
            let screen = render(&snapshot(phase, alive, abandoned), false);
            assert!(screen.starts_with(expected), "{screen}");
        }
    }

    #[test]
    fn a_clock_that_was_set_back_gives_no_negative_time() {
        let mut snapshot = snapshot(Phase::Applying, true, None);
        snapshot.taken_at = Timestamp::from_second(5).unwrap();
        assert!(render(&snapshot, false).contains("checking 1m30s, applying 0s"));
    }

    #[test]
    fn long_lists_are_cut_unless_all_is_asked_for() {
        let mut snapshot = snapshot(Phase::Applying, true, None);
        let object = |number| Located {
            object: Some(format!("Widget/w{number}")),
            file: "w\x1b[2J.yaml".into(),
            line: Some(1),
        };
        let blocked = Blocked {
            outcome: BlockedAs::Waiting,
            cause: BlockedAs::Waiting
                .cause("word ".repeat(30))
                .with_fix("wait"),
            objects: (0..50).map(object).collect(),
        };
        snapshot.progress.blocked = vec![blocked; 9];

        let short = render(&snapshot, false);
        assert!(short.contains("and 48 more") && short.contains("and 6 more causes"));
        assert!(short.lines().all(|line| line.len() <= 80));
        assert!(!short.contains('\x1b'));
        let full = render(&snapshot, true);
        assert!(full.contains("Widget/w49") && !full.contains("--all"));
    }
}
