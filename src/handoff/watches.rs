//! The watches behind the gates.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use tokio::sync::Notify;

use super::gates::{self, Condition, Master, OPERATORS};
use super::requirements::Requirements;
use crate::cluster::{Api, NODES, Query, Watch, escape};
use crate::state::progress::Gate;

pub struct Watches {
    wake: Rc<Notify>,
    /// Each list is empty if its gate does not apply.
    nodes: Vec<Watch<Option<Master>>>,
    pods: Vec<Watch<Condition>>,
    operators: Vec<Watch<usize>>,
}

impl Watches {
    pub fn start(api: &Api, requirements: &Requirements) -> Self {
        let wake = Rc::new(Notify::new());
        let nodes = (requirements.masters > 0)
            .then(|| Watch::start(api, Query::at(NODES), &wake, gates::master));

        let prefixes = requirements.pods.iter().flat_map(|clause| &clause.prefixes);
        let namespaces: BTreeSet<String> =
            prefixes.map(|prefix| escape(&prefix.namespace)).collect();
        let pods = namespaces
            .iter()
            .map(|namespace| Query::at(format!("/api/v1/namespaces/{namespace}/pods")));

        let operators = OPERATORS.iter().filter(|_| requirements.operators);
        let operators = operators
            .map(|plural| Query::custom("operator.openshift.io", "v1", plural).named("cluster"));
        Self {
            nodes: nodes.into_iter().collect(),
            pods: pods
                .map(|query| Watch::start(api, query, &wake, gates::pod))
                .collect(),
            operators: operators
                .map(|query| Watch::start(api, query, &wake, gates::rolled_out))
                .collect(),
            wake,
        }
    }

    pub async fn changed(&self) {
        self.wake.notified().await;
    }

    pub fn masters(&self) -> BTreeMap<String, Master> {
        merged(&self.nodes)
            .into_iter()
            .filter_map(|(name, master)| Some((name, master?)))
            .collect()
    }

    /// Waits only for the first reply to each watch.
    pub async fn gates(&self, requirements: &Requirements) -> Vec<Gate> {
        while !(have_answered(&self.nodes)
            && have_answered(&self.pods)
            && have_answered(&self.operators))
        {
            self.changed().await;
        }
        let masters = self.masters();
        // An operator whose CRD is missing has rolled out nothing.
        let rolled_out = |watch: &Watch<usize>| {
            let view = watch.view();
            view.items
                .get("cluster")
                .copied()
                .filter(|_| view.is_current())
                .unwrap_or(0)
        };
        let operators: Vec<usize> = self.operators.iter().map(rolled_out).collect();
        let gates = [
            trusted(
                &self.nodes,
                gates::masters_gate(&masters, requirements.masters_needed(masters.len())),
            ),
            trusted(
                &self.pods,
                gates::pods_gate(&requirements.pods, &merged(&self.pods)),
            ),
            trusted(&self.operators, gates::operators_gate(&operators)),
        ];
        gates.into_iter().flatten().collect()
    }
}

fn have_answered<T: PartialEq + 'static>(watches: &[Watch<T>]) -> bool {
    watches.iter().all(Watch::has_answered)
}

fn merged<T: Clone + PartialEq + 'static>(watches: &[Watch<T>]) -> BTreeMap<String, T> {
    watches
        .iter()
        .flat_map(|watch| watch.view().items.clone())
        .collect()
}

/// A gate never holds on what may be out of date. `None` if it does not apply.
fn trusted<T: PartialEq + 'static>(watches: &[Watch<T>], gate: Gate) -> Option<Gate> {
    watches.first()?;
    let mut errors = watches
        .iter()
        .filter_map(|watch| watch.view().error().cloned());
    Some(
        match errors.find(|error| gate.holds || !error.is_not_found()) {
            Some(error) => Gate {
                holds: false,
                detail: format!("cannot ask the API: {error}"),
                ..gate
            },
            None => gate,
        },
    )
}
