//! `doctor` with an agent that never ran, runs, or has died.

use std::fs;

use crate::support::*;

#[test]
fn before_start_a_silent_api_is_no_error() {
    let found = doctor_of_assets(&Dark::new().host);
    assert_eq!(found.ids(), ["never-started", "cluster-unchecked"]);
}

#[test]
fn a_dead_agent_and_a_damaged_state_are_named() {
    sealed(|| {
        let dark = Dark::new();
        let mut agent = dark.start();
        assert!(doctor(&dark.host).is_fine("agent"));

        agent.kill();
        let found = doctor(&dark.host);
        found.expect(
            "error",
            "agent-dead",
            &["waiting-for-api", "start --asset-dir"],
        );
        assert_eq!(found.errors(), ["api-down", "agent-dead"]);

        let state = dark.host.state.join("state.json");
        fs::write(&state, "{\"vers").unwrap();
        doctor(&dark.host).expect("error", "state-damaged", &["recover retry"]);
        assert_eq!(fs::read_to_string(state).unwrap(), "{\"vers");
    });
}
