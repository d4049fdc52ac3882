//! What is known about Kubernetes' own kinds without asking a server.

use super::GroupKind;

/// Group, its namespaced kinds, its cluster-scoped kinds.
const BUILT_IN: &[(&str, &str, &str)] = &[
    (
        "",
        "Binding ConfigMap Endpoints Event LimitRange PersistentVolumeClaim Pod PodTemplate \
         ReplicationController ResourceQuota Secret Service ServiceAccount",
        "Namespace Node PersistentVolume",
    ),
    (
        "admissionregistration.k8s.io",
        "",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "", "APIService"),
    (
        "apps",
        "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet",
        "",
    ),
    ("autoscaling", "HorizontalPodAutoscaler", ""),
    ("batch", "CronJob Job", ""),
    (
        "certificates.k8s.io",
        "",
        "CertificateSigningRequest ClusterTrustBundle",
    ),
    ("coordination.k8s.io", "Lease", ""),
    ("discovery.k8s.io", "EndpointSlice", ""),
    ("events.k8s.io", "Event", ""),
    (
        "flowcontrol.apiserver.k8s.io",
        "",
        "FlowSchema PriorityLevelConfiguration",
    ),
    (
        "networking.k8s.io",
        "Ingress NetworkPolicy",
        "IngressClass IPAddress ServiceCIDR",
    ),
    ("node.k8s.io", "", "RuntimeClass"),
    ("policy", "PodDisruptionBudget", "PodSecurityPolicy"),
    (
        "rbac.authorization.k8s.io",
        "Role RoleBinding",
        "ClusterRole ClusterRoleBinding",
    ),
    (
        "resource.k8s.io",
        "ResourceClaim ResourceClaimTemplate",
        "DeviceClass ResourceSlice",
    ),
    ("scheduling.k8s.io", "", "PriorityClass"),
    (
        "storage.k8s.io",
        "CSIStorageCapacity",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
];

/// The namespaces that every API server creates for itself.
pub const SYSTEM_NAMESPACES: [&str; 4] =
    ["default", "kube-node-lease", "kube-public", "kube-system"];

/// Whether a built-in kind is namespaced; `None` for every other kind.
pub fn is_namespaced(kind: &GroupKind) -> Option<bool> {
    let (_, namespaced, cluster_scoped) =
        BUILT_IN.iter().find(|(group, ..)| *group == kind.group)?;
    let lists = |names: &str| names.split(' ').any(|name| name == kind.kind);
    (lists(namespaced) || lists(cluster_scoped)).then(|| lists(namespaced))
}

pub fn built_in() -> impl Iterator<Item = GroupKind> {
    BUILT_IN
        .iter()
        .flat_map(|(group, namespaced, cluster_scoped)| {
            let names = namespaced
                .split_whitespace()
                .chain(cluster_scoped.split_whitespace());
            names.map(|kind| GroupKind::new(group, kind))
        })
}

/// The known kind that `wanted` is most likely a slip for: a near name, or another group.
pub fn nearest<'a>(wanted: &GroupKind, known: &'a [GroupKind]) -> Option<&'a GroupKind> {
    let others = || known.iter().filter(|kind| *kind != wanted);
    let names = crate::text::nearest(&wanted.kind, others().map(|kind| kind.kind.as_str()));
    let name = names.first()?;
    others()
        .filter(|kind| kind.kind == *name)
        .min_by_key(|kind| strsim::levenshtein(&kind.group, &wanted.group))
}
