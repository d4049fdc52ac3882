//! Kubeconfigs are found and merged as kubectl does it.

use lab::Run;
use serde_json::json;

use crate::support::{CLUSTER, Laptop, admin_token, cluster_entry, kubeconfig};

#[test]
fn listed_files_are_merged_and_the_first_definition_wins() {
    let laptop = Laptop::new("merged");
    laptop.write("empty", "");
    laptop.write("choice", "current-context: mine\n");
    let user = json!({"users": [{"name": "lab", "user": {"tokenFile": "token"}}]});
    laptop.write("keys/user", user.to_string());
    laptop.write("keys/token", admin_token("merged") + "\r\n");
    let mut rest = kubeconfig(cluster_entry(), json!({"token": "loses"}));
    rest["contexts"][0]["name"] = "mine".into();
    laptop.write("rest", rest.to_string());
    let list = "missing:empty::choice:keys/user:rest";

    let mut kubectl = CLUSTER.kubectl();
    kubectl
        .current_dir(laptop.host.root())
        .env("KUBECONFIG", list);
    kubectl.args(["get", "configmaps"]);
    Run::spawn(kubectl).expect_exit(0);

    let mut command = laptop.bare_apply(&[]);
    command.env("KUBECONFIG", list);
    laptop.expect_stored(&mut Run::spawn(command));
}

#[test]
fn the_home_folder_is_the_last_resort() {
    let laptop = Laptop::new("home");
    Run::spawn(laptop.bare_apply(&[]))
        .expect_exit(2)
        .assert_said(&["no kubeconfig was given", "~/.kube/config"]);

    let config = CLUSTER.kubeconfig_for("home");
    laptop.write(".kube/config", config);
    laptop.expect_stored(&mut Run::spawn(laptop.bare_apply(&[])));

    // A slip in the variable must not lead to whatever cluster the home folder names.
    let mut command = laptop.bare_apply(&[]);
    command.env("KUBECONFIG", "misspelt:other");
    Run::spawn(command)
        .expect_exit(3)
        .assert_said(&["misspelt is unusable"]);
}

#[test]
fn a_context_is_chosen_by_name() {
    let laptop = Laptop::new("context");
    let config = CLUSTER.kubeconfig_for("context");
    let config = config.replace("current-context: lab", "current-context: gone");
    laptop.write("kubeconfig", config);

    laptop
        .apply(&["--context=lbb"])
        .expect_exit(3)
        .assert_said(&["no context named \"lbb\", only lab"]);
    laptop.expect_stored(&mut laptop.apply(&["--context=lab"]));
}

#[test]
fn a_broken_file_of_the_list_is_named_and_not_quoted() {
    let laptop = Laptop::new("broken");
    laptop.write("good", CLUSTER.kubeconfig_for("broken"));
    laptop.write("bad", "users: [{token: \"hunter2\n");
    let mut command = laptop.bare_apply(&[]);
    command.env("KUBECONFIG", "good:bad");

    let mut run = Run::spawn(command);
    run.expect_exit(3).assert_said(&["kubeconfig bad is"]);
    assert!(!run.output().contains("hunter2"));
}

#[test]
fn a_token_file_beats_a_token_which_stands_in_while_it_is_missing() {
    let laptop = Laptop::new("token-file");
    let token = admin_token("token-file");
    laptop.log_in(json!({"token": token, "tokenFile": "token"}));
    laptop.expect_stored(&mut laptop.apply(&[]));

    laptop.write("token", format!("\u{feff}{token}\r\n"));
    laptop.log_in(json!({"token": "stale", "tokenFile": "token"}));
    laptop.expect_stored(&mut laptop.apply(&[]));
}
