//! Which objects a webhook would block while its server is not up. No I/O.

use serde_json::Value;

use crate::json::Lenient;
use crate::manifest::Object;

/// One fail-closed webhook of a configuration.
pub struct Hook {
    rules: Vec<Value>,
    /// Namespace and name; `None` if it is called by URL.
    pub service: Option<(String, String)>,
}

pub fn fail_closed(configuration: &Object) -> Vec<Hook> {
    let hook = |webhook: &Value| {
        let service = webhook["clientConfig"]
            .get("service")
            .filter(|service| service.is_object());
        Hook {
            rules: webhook["rules"].list().to_vec(),
            service: service.map(|service| {
                (
                    service["namespace"].text().into(),
                    service["name"].text().into(),
                )
            }),
        }
    };
    let configuration = configuration.value();
    configuration["webhooks"]
        .list()
        .iter()
        .filter(|webhook| webhook["failurePolicy"] != "Ignore")
        .map(hook)
        .collect()
}

impl Hook {
    /// Errs towards yes: it ignores selectors, and versions, which the server converts.
    /// `plural` is unknown while the object's kind is not served.
    pub fn matches(&self, object: &Object, plural: Option<&str>) -> bool {
        let kind = object.id.kind.kind.to_lowercase();
        let names_it = |name: &str| match plural {
            _ if name == "*" => true,
            Some(plural) => name == plural,
            None => name.starts_with(kind.strip_suffix('y').unwrap_or(&kind)),
        };
        self.rules.iter().any(|rule| {
            let lists = |field: &str, value: &str| {
                rule[field]
                    .list()
                    .iter()
                    .any(|entry| entry == value || entry == "*")
            };
            let covers = |resource: &Value| {
                let (name, part) = resource
                    .text()
                    .split_once('/')
                    .unwrap_or((resource.text(), ""));
                let on_create = lists("operations", "CREATE") && matches!(part, "" | "*");
                let on_status = object.has_status
                    && lists("operations", "UPDATE")
                    && matches!(part, "status" | "*");
                names_it(name) && (on_create || on_status)
            };
            lists("apiGroups", &object.id.kind.group) && rule["resources"].list().iter().any(covers)
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::manifest::ManifestFile;

    #[test]
    fn a_rule_matches_by_group_resource_and_operation() {
        let policy = b"{apiVersion: x.io/v1, kind: Policy, metadata: {name: p}, status: {}}";
        let file = ManifestFile::parse("p.yaml".as_ref(), policy);
        let cases = [
            ("x.io", "policies", "CREATE", true),
            ("*", "*", "*", true),
            ("x.io", "policies/status", "UPDATE", true),
            ("x.io", "policies", "DELETE", false),
            ("x.io", "widgets", "CREATE", false),
            ("", "*", "CREATE", false),
        ];
        for (group, resource, operation, expected) in cases {
            let rule =
                json!({"apiGroups": [group], "resources": [resource], "operations": [operation]});
            let hook = Hook {
                rules: vec![rule.clone()],
                service: None,
            };
            for plural in [None, Some("policies")] {
                assert_eq!(hook.matches(&file.objects[0], plural), expected, "{rule}");
            }
        }
    }
}
