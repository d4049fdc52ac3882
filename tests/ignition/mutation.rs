//! Damaged base configs: each is refused with a reason, or gives a config that is stable.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::openshift::{bootstrap_ign, newest_bootstrap_ign};
use crate::workshop::{Workshop, file_entry};

const ROUNDS: u64 = 150;
const SCRIPT: &str = include_str!("fixtures/bootkube-function.sh");

/// `MUTATION_SEED` picks another run of seeds, and a failure names its own.
fn survives(damaged: impl Fn(&mut Rng) -> Vec<u8>) {
    let workshop = Workshop::new();
    let arguments = ["--base", "base.ign", "--insecure-registry", "a.test"];
    let (mut accepted, mut refused) = (0, 0);
    let run: u64 = std::env::var("MUTATION_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in run * ROUNDS..(run + 1) * ROUNDS {
        workshop.write("base.ign", damaged(&mut Rng::with_seed(seed)));
        let run = workshop.run(&arguments);
        match run.0.status.code() {
            Some(0) => {
                workshop.write("base.ign", run.config());
                let again = workshop.run(&arguments);
                assert!(
                    again.0.stdout == run.0.stdout,
                    "seed {seed}: {}",
                    again.stderr()
                );
                accepted += 1;
            }
            Some(3) => {
                run.assert_refused(3, "error: base.ign: ");
                refused += 1;
            }
            other => panic!("seed {seed} ended with {other:?}: {}", run.stderr()),
        }
    }
    assert!(
        accepted > 0 && refused > 0,
        "{accepted} accepted, {refused} refused"
    );
}

fn damage_bytes(rng: &mut Rng, text: &str) -> Vec<u8> {
    let mut bytes = text.as_bytes().to_vec();
    for _ in 0..rng.usize(1..4) {
        let at = rng.usize(..bytes.len());
        let end = (at + rng.usize(..12)).min(bytes.len());
        let insert = rng.choice([
            "", "\"", "'", "\\\n", "\n", "#", "{", "=", ":", "é", "\0", " start ",
        ]);
        bytes.splice(at..end, insert.unwrap().bytes());
    }
    bytes
}

fn pointers(value: &Value, here: String, found: &mut Vec<String>) {
    for (key, child) in value.as_object().into_iter().flatten() {
        pointers(child, format!("{here}/{key}"), found);
    }
    for (index, child) in value.as_array().into_iter().flatten().enumerate() {
        pointers(child, format!("{here}/{index}"), found);
    }
    found.push(here);
}

#[test]
fn damaged_bytes() {
    survives(|rng| damage_bytes(rng, &newest_bootstrap_ign().to_string()));
}

#[test]
fn damaged_scripts() {
    survives(|rng| {
        let script = damage_bytes(rng, SCRIPT);
        bootstrap_ign(&String::from_utf8_lossy(&script))
            .to_string()
            .into_bytes()
    });
}

#[test]
fn values_of_the_wrong_type() {
    let mut base = newest_bootstrap_ign();
    let registries = file_entry(
        "/etc/containers/registries.conf",
        "[[registry]]\nlocation = 'a.test'\n",
    );
    base["storage"]["files"][1] = registries;
    base["storage"]["files"][0]["append"] = json!([{ "source": "data:,true" }]);
    base["systemd"]["units"][1]["dropins"] = json!([{ "name": "10-pilotlight.conf" }]);
    let mut places = Vec::new();
    pointers(&base, String::new(), &mut places);

    survives(|rng| {
        let values = [
            json!(null),
            json!(-1),
            json!(""),
            json!("data:"),
            json!([[]]),
            json!({}),
        ];
        let mut config = base.clone();
        *config.pointer_mut(rng.choice(&places).unwrap()).unwrap() = rng.choice(values).unwrap();
        config.to_string().into_bytes()
    });
}
