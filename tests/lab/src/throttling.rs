//! Real API Priority and Fairness, with as little room as it can be given.

use serde_json::json;

use crate::cluster::Cluster;
use crate::objects::{object, with};
use crate::pki::Subject;
use crate::wait::until;

impl Cluster {
    /// The text of a kubeconfig for `user`, who may do anything, but only about three things
    /// at a time. The server answers the rest with 429.
    pub fn throttled_kubeconfig_for(&self, user: &str) -> String {
        let group = self.get("/apis/flowcontrol.apiserver.k8s.io");
        let group = group.expect("the server has flow control");
        let version = group["preferredVersion"]["groupVersion"].as_str();
        let flow = |kind, spec| {
            let identity = object(version.expect("a version"), kind, "", user);
            with(identity, json!({"spec": spec}))
        };
        // The first of the two is the older name.
        let limited = json!({
            "assuredConcurrencyShares": 1,
            "nominalConcurrencyShares": 1,
            "borrowingLimitPercent": 0,
            "limitResponse": {"type": "Reject"},
        });
        let level = json!({"type": "Limited", "limited": limited});
        self.create(&flow("PriorityLevelConfiguration", level));

        let all = ["*"];
        let rule = json!({
            "subjects": [{"kind": "User", "user": {"name": user}}],
            "resourceRules": [
                {"verbs": all, "apiGroups": all, "resources": all, "namespaces": all, "clusterScope": true},
            ],
        });
        let schema = json!({
            "matchingPrecedence": 2,
            "priorityLevelConfiguration": {"name": user},
            "rules": [rule],
        });
        let schema = self.create(&flow("FlowSchema", schema));

        let binding = object(
            "rbac.authorization.k8s.io/v1",
            "ClusterRoleBinding",
            "",
            user,
        );
        let rights = json!({
            "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "User", "name": user}],
        });
        self.create(&with(binding, rights));
        until("the limit and the rights are in force", || {
            let schema = self.live(&schema).unwrap_or_default();
            let reply = self
                .impersonate(user, &[])
                .request("GET", "/api/v1/nodes", None);
            schema["status"]["conditions"][0]["status"] == "False" && reply.is_success()
        });
        // The group system:masters would be exempt.
        let identity = self.authority.issue(&Subject::user(user, "throttled"));
        self.authority.kubeconfig(self.url(), &identity)
    }
}
