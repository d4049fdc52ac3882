//! Rules on single fields of built-in kinds.

use serde_json::Value;

use super::metadata::{check_form, check_key, check_labels};
use super::table::Struct;
use crate::json::Lenient;
use crate::schema::names::Form::{self, DnsLabel, DnsName, PortName, Qualified};
use crate::schema::violation::Walk;

#[derive(Clone, Copy)]
enum Rule {
    /// Though the schema says that it is optional.
    Required,
    /// Though the schema says that it is required: the empty value will do.
    Optional,
    Has(Form),
    OneOf(&'static str),
    Between(i64, i64),
    /// A number or a name.
    TargetPort,
    Labels,
    DataKeys,
}
use Rule::{Between, DataKeys, Has, Labels, OneOf, Optional, Required, TargetPort};

const PORT: Rule = Between(1, 65535);
/// Zero stands for none.
const PORT_IF_ANY: Rule = Between(0, 65535);
const COUNT: Rule = Between(0, i64::MAX);
const PROTOCOL: Rule = OneOf("TCP UDP SCTP");

/// Types by their short names, their fields, and the rule.
#[rustfmt::skip]
const RULES: &[(&str, &str, Rule)] = &[
    ("CronJob DaemonSet Deployment Job JobTemplateSpec PersistentVolumeClaim", "spec", Required),
    ("Pod PodTemplateSpec ReplicaSet Service StatefulSet", "spec", Required),
    ("CustomResourceDefinitionVersion", "schema", Required),
    ("Ingress", "spec", Required),
    ("IngressServiceBackend", "port", Required),
    ("PersistentVolumeClaimSpec", "accessModes resources", Required),
    ("VolumeResourceRequirements", "requests", Required),
    ("CustomResourceDefinitionVersion", "served storage", Optional),
    ("CSIDriver CSINode", "spec", Optional),
    ("CSINodeSpec", "drivers", Optional),
    ("Event", "involvedObject", Optional),
    ("EvictionResponder", "priority", Optional),
    ("GroupResource", "group", Optional),
    ("HTTPHeader Sysctl", "value", Optional),
    ("ISCSIVolumeSource ISCSIPersistentVolumeSource", "lun", Optional),
    ("LimitRangeSpec", "limits", Optional),
    ("LocalObjectReference", "name", Optional),
    ("PodFailurePolicy", "rules", Optional),
    ("PreferredSchedulingTerm", "preference", Optional),
    ("SleepAction", "seconds", Optional),
    ("TokenRequest", "audience", Optional),

    ("Container IngressServiceBackend ServicePort Volume", "name", Has(DnsLabel)),
    ("ContainerPort", "name", Has(PortName)),
    ("ConfigMapKeySelector SecretKeySelector", "name", Has(DnsName)),
    ("ConfigMapKeySelector SecretKeySelector", "key", Has(Form::DataKey)),
    ("PodSpec", "serviceAccountName priorityClassName nodeName", Has(DnsName)),
    ("LabelSelectorRequirement NodeSelectorRequirement Taint Toleration", "key", Has(Qualified)),
    ("LabelSelector", "matchLabels", Labels),
    ("PodSpec", "nodeSelector", Labels),
    ("ServiceSpec", "selector", Labels),
    ("ConfigMap Secret", "data binaryData stringData", DataKeys),

    ("ContainerPort", "containerPort", PORT),
    ("ContainerPort", "hostPort", PORT_IF_ANY),
    ("EndpointPort GRPCAction ServicePort", "port", PORT),
    ("ServicePort ServiceBackendPort", "nodePort number", PORT_IF_ANY),
    ("ServicePort", "targetPort", TargetPort),
    ("HTTPGetAction NetworkPolicyPort TCPSocketAction", "port", TargetPort),
    ("DeploymentSpec ReplicaSetSpec StatefulSetSpec", "replicas", COUNT),
    ("JobSpec", "backoffLimit completions parallelism", COUNT),
    ("Probe", "failureThreshold initialDelaySeconds periodSeconds timeoutSeconds", COUNT),
    ("PodSecurityContext SecurityContext", "fsGroup runAsGroup runAsUser", COUNT),
    // 644 without its leading zero is read as a decimal number.
    ("ConfigMapVolumeSource SecretVolumeSource KeyToPath", "defaultMode mode", Between(0, 0o777)),

    ("ContainerPort EndpointPort NetworkPolicyPort ServicePort", "protocol", PROTOCOL),
    ("Container", "imagePullPolicy", OneOf("Always IfNotPresent Never")),
    ("Container", "terminationMessagePolicy", OneOf("File FallbackToLogsOnError")),
    ("PodSpec", "restartPolicy", OneOf("Always OnFailure Never")),
    ("PodSpec", "dnsPolicy", OneOf("ClusterFirst ClusterFirstWithHostNet Default None")),
    ("HTTPGetAction", "scheme", OneOf("HTTP HTTPS")),
    ("HostPathVolumeSource", "type", OneOf("Directory DirectoryOrCreate File FileOrCreate Socket CharDevice BlockDevice")),
    ("Taint Toleration", "effect", OneOf("NoSchedule PreferNoSchedule NoExecute")),
    ("Toleration", "operator", OneOf("Exists Equal Gt Lt")),
    ("LabelSelectorRequirement", "operator", OneOf("In NotIn Exists DoesNotExist")),
    ("NodeSelectorRequirement", "operator", OneOf("In NotIn Exists DoesNotExist Gt Lt")),
    ("ServiceSpec", "type", OneOf("ClusterIP NodePort LoadBalancer ExternalName")),
    ("DeploymentStrategy", "type", OneOf("RollingUpdate Recreate")),
    ("DaemonSetUpdateStrategy", "type", OneOf("RollingUpdate OnDelete")),
    ("CronJobSpec", "concurrencyPolicy", OneOf("Allow Forbid Replace")),
    ("HTTPIngressPath", "pathType", OneOf("Exact Prefix ImplementationSpecific")),
    ("CustomResourceDefinitionSpec", "scope", OneOf("Namespaced Cluster")),
    ("RoleRef", "kind", OneOf("ClusterRole Role")),
    ("RoleRef", "apiGroup", OneOf("rbac.authorization.k8s.io")),
    ("Subject", "kind", OneOf("ServiceAccount User Group")),
];

pub fn check(walk: &mut Walk, found: &Struct, value: &Value) {
    let name = found.short_name();
    let applies = |types: &str| types.contains(name) && types.split(' ').any(|other| other == name);
    let rules = RULES.iter().filter(|(types, ..)| applies(types));
    let rules: Vec<(&str, Rule)> = rules
        .flat_map(|(_, fields, rule)| fields.split(' ').map(|field| (field, *rule)))
        .collect();

    for field in &found.fields {
        let mut is_required = field.is_required && field.name != "metadata";
        for (_, rule) in rules.iter().filter(|(name, _)| *name == field.name) {
            match rule {
                Required => is_required = true,
                Optional => is_required = false,
                _ => apply(walk, *rule, value, field.name),
            }
        }
        // Device requests have defaults and alternatives that their schemas do not show.
        if is_required && is_unset(&value[field.name]) && !found.name.starts_with("resource.") {
            walk.missing(field.name);
        }
    }
}

pub fn is_unset(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

fn apply(walk: &mut Walk, rule: Rule, parent: &Value, key: &str) {
    let value = &parent[key];
    match rule {
        Required | Optional => {}
        Has(form) => check_form(walk, parent, key, form),
        Labels => check_labels(walk, parent, key),
        TargetPort if value.is_string() => check_form(walk, parent, key, PortName),
        TargetPort => apply(walk, PORT_IF_ANY, parent, key),
        OneOf(words) => {
            let allowed: Vec<Value> = words.split(' ').map(Value::from).collect();
            if !value.text().is_empty() && !allowed.contains(value) {
                walk.in_field(key, |walk| walk.not_among(value, &allowed));
            }
        }
        Between(least, most) => {
            let rule = match value.as_i64() {
                Some(number) if number < least => format!("must be at least {least}"),
                Some(number) if number > most && most == 0o777 => "must be at most 0777".into(),
                Some(number) if number > most => format!("must be at most {most}"),
                _ => return,
            };
            walk.in_field(key, |walk| walk.refuse_value(rule));
        }
        DataKeys => walk.in_field(key, |walk| {
            for (name, _) in value.as_object().into_iter().flatten() {
                check_key(walk, name, name, Form::DataKey);
            }
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_rule_names_types_and_fields_that_exist() {
        let table = include_str!("types.txt");
        for (types, fields, _) in RULES {
            let has = |name: &str, field: &str| {
                let (name, field) = (format!(".{name} "), format!(" {field}:"));
                table
                    .lines()
                    .any(|line| line.contains(&name) && line.contains(&field))
            };
            for name in types.split(' ') {
                assert!(fields.split(' ').any(|field| has(name, field)), "{name}");
            }
            for field in fields.split(' ') {
                assert!(types.split(' ').any(|name| has(name, field)), "{field}");
            }
        }
    }
}
