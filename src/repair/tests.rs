use fastrand::Rng;
use serde_json::json;

use super::*;

fn version(status: Value) -> Value {
    json!({"schema": {"openAPIV3Schema": {"type": "object", "properties": {"status": status}}}})
}

fn mended(version: &Value, status: Value) -> Repairer<'_> {
    let mut repairer = Repairer::new(version, Scope::of(Mode::Status), json!({"status": status}));
    repairer.repair_by_schema();
    repairer
}

#[test]
fn the_four_rules_apply_in_order() {
    let id = json!({"type": "string", "pattern": "^rg-\\w+$"});
    let holder = json!({"type": "object", "required": ["id"], "properties": {"id": id, "n": {"type": "integer"}}});
    // The schema of status.f, its value, and what is left of it.
    let cases = [
        (
            json!({"enum": ["A", "B"], "default": "B"}),
            json!(""),
            Some(json!("B")),
        ),
        (json!({"enum": ["A"]}), json!(""), Some(json!("A"))),
        (json!({"enum": ["A", "B"]}), json!(""), None),
        (
            json!({"enum": ["", "B"], "default": "B"}),
            json!(""),
            Some(json!("")),
        ),
        (json!({"type": "integer"}), json!(""), None),
        (json!({"type": "string"}), json!(null), None),
        (
            json!({"type": "array", "nullable": true}),
            json!(null),
            Some(json!(null)),
        ),
        (json!({"pattern": "^(a+)?$"}), json!(""), Some(json!(""))),
        (
            json!({"pattern": "\\Qonly Go\\E"}),
            json!(""),
            Some(json!("")),
        ),
        (id.clone(), json!("wrong"), Some(json!("wrong"))),
        (holder.clone(), json!({"id": ""}), None),
        (
            holder.clone(),
            json!({"id": "", "n": 0}),
            Some(json!({"id": "", "n": 0})),
        ),
        (
            json!({"items": id}),
            json!(["", "rg-1", ""]),
            Some(json!(["rg-1"])),
        ),
        (json!({"items": id, "minItems": 1}), json!([""]), None),
        (
            json!({"items": holder}),
            json!([{"id": ""}, {"id": "rg-1"}]),
            Some(json!([{"id": "rg-1"}])),
        ),
        (
            json!({"additionalProperties": id}),
            json!({"a.b/c": "", "d": "rg-1"}),
            Some(json!({"d": "rg-1"})),
        ),
    ];
    for (schema, value, expected) in cases {
        let version = version(json!({"type": "object", "properties": {"f": schema}}));
        let repairer = mended(&version, json!({"f": value, "other": 1}));
        assert_eq!(
            repairer.object["status"].get("f"),
            expected.as_ref(),
            "{value} under {schema}"
        );
        assert_eq!(
            repairer.repairs.is_empty(),
            expected.as_ref() == Some(&value),
            "{value} under {schema}"
        );
    }
}

#[test]
fn the_mode_sets_the_scope() {
    let part = json!({"properties": {"f": {"minLength": 1}}});
    let version = json!({"schema": {"openAPIV3Schema": {"properties": {"metadata": part, "spec": part, "status": part}}}});
    let object = json!({"metadata": {"f": ""}, "spec": {"f": ""}, "status": {"f": ""}});
    for (mode, expected) in [
        (Mode::Off, vec![]),
        (Mode::Status, vec!["status.f"]),
        (Mode::All, vec!["status.f", "spec.f"]),
    ] {
        let mut repairer = Repairer::new(&version, Scope::of(mode), object.clone());
        repairer.repair_by_schema();
        assert_eq!(
            repairer
                .repairs
                .iter()
                .map(|repair| &repair.path)
                .collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn a_rule_is_given_without_the_value() {
    let cases = [
        (
            r#"Invalid value: "a\": b": status.f in body should match 'x: y'"#,
            "should match 'x: y'",
        ),
        (
            r#"Invalid value: {"k": "hunter2"}: needs a name"#,
            "needs a name",
        ),
        (
            r#"Invalid value: core.Env{Value:"hunter2"}: not both"#,
            "not both",
        ),
        (
            r#"Unsupported value: "": supported values: "A""#,
            r#"supported values: "A""#,
        ),
        (r#"Duplicate value: "hunter2""#, "duplicate value"),
        ("Invalid value: needs a name", "needs a name"),
        (
            r#"Invalid value: "x": f in body must be of type date-time: "x""#,
            "must be of type date-time",
        ),
        ("Required value", "Required value"),
        (
            r#"Invalid value: map[string]interface {}{"k":"hunter2"}: no"#,
            "no",
        ),
        ("Invalid value: -1.5: too small", "too small"),
        ("Invalid value: null: too little", "too little"),
        ("Invalid value: [1, 2]", "invalid value"),
        // From Kubernetes 1.35 on, a CEL rule on an object or a list shows no value.
        ("Invalid value: immutable", "immutable"),
        (
            "Invalid value: failed rule: self.a == ''",
            "failed rule: self.a == ''",
        ),
        ("Invalid value: type: needs a name", "type: needs a name"),
        (
            r#"Invalid value: "a" must be one of {x, y}"#,
            r#""a" must be one of {x, y}"#,
        ),
        (
            "Invalid value: 2 at most: see the docs",
            "2 at most: see the docs",
        ),
    ];
    for (message, rule) in cases {
        assert_eq!(
            FieldError {
                field: "f".into(),
                message: message.into()
            }
            .rule(),
            rule
        );
    }
}

/// The values that the schema accepts, by their path with list indexes blanked.
fn accepted(repairer: &Repairer, with_empties: bool) -> Vec<(String, String)> {
    let mut found = Vec::new();
    let mut pending = vec![(FieldPath::default(), &repairer.object)];
    while let Some((path, value)) = pending.pop() {
        pending.extend(path.children(value));
        let is_leaf = !value.is_object() && !value.is_array();
        let is_refused =
            is_empty(value) && schema::refusal(schema::at(repairer.schema, &path), value).is_some();
        if is_leaf && !is_refused && (with_empties || !is_empty(value)) {
            found.push((
                path.to_string().replace(|c: char| c.is_ascii_digit(), ""),
                value.to_string(),
            ));
        }
    }
    found
}

#[test]
fn repair_is_idempotent_and_keeps_every_accepted_value() {
    let mut repaired = 0;
    for seed in 0..1500 {
        let (schema, status) = lab::schemas::random_status(&mut Rng::with_seed(seed));
        let version = version(schema);
        let before = Repairer::new(&version, Scope::of(Mode::Status), json!({"status": status}));
        let after = mended(&version, status);
        repaired += usize::from(!after.repairs.is_empty());

        if let Some(status) = after.object.get("status") {
            let again = mended(&version, status.clone());
            assert_eq!(
                (&again.object, &again.repairs[..]),
                (&after.object, &[][..]),
                "seed {seed}"
            );
        }
        // Only a parent that is left out whole takes accepted empty values with it.
        let lost_parent = after.object.get("status").is_none()
            || after
                .repairs
                .iter()
                .any(|repair| repair.action.contains("held nothing else"));
        let mut kept = accepted(&after, true);
        for value in accepted(&before, !lost_parent) {
            let position = kept.iter().position(|other| *other == value);
            kept.swap_remove(position.unwrap_or_else(|| panic!("seed {seed} lost {value:?}")));
        }
    }
    assert!(
        repaired > 500,
        "the generator made only {repaired} cases that need repair"
    );
}

#[test]
fn no_mutation_of_a_schema_or_a_refusal_panics_or_loops() {
    use futures_util::FutureExt;

    let original = "schema: {openAPIV3Schema: {properties: {status: {required: [l], properties: {\
        l: {minItems: 1, items: {required: [a], properties: {a: {pattern: '^(x{2,9}|\\d)+$'}}}}, \
        m: {additionalProperties: {enum: [A], default: {n: ''}}}}}}}}\n\
        object: {status: {l: [{a: ''}, {a: xx, b: ''}], m: {k.é: null}, c: ''}}\n\
        causes: [{field: 'status.l[0]', message: 'Invalid value: \"é\": no'}, \
        {field: <nil>, message: 'Invalid value: \"\": \"status.c\" must'}]";
    crate::mutation::mutate(original.as_bytes(), 4000, |bytes| {
        let Ok(input) = crate::manifest::single_document(bytes) else {
            return false;
        };
        let causes: Vec<FieldError> =
            serde_json::from_value(input["causes"].clone()).unwrap_or_default();
        let mut repairer = Repairer::new(&input, Scope::of(Mode::All), input["object"].clone());
        repairer.repair_by_schema();
        // A server that never relents.
        let dry_run = async |_: &Value| Ok::<_, ()>(causes.clone());
        let mut round = || {
            repairer
                .repair_by_causes(&causes, dry_run)
                .now_or_never()
                .unwrap()
                .unwrap()
        };
        assert!(
            (0..50).any(|_| !round()),
            "{}",
            String::from_utf8_lossy(bytes)
        );
        true
    });
}

#[test]
fn one_slip_in_many_items_takes_few_dry_runs() {
    use futures_util::FutureExt;

    let judge = |object: &Value| {
        let items = object["status"]["l"].as_array().unwrap().iter().enumerate();
        let refused = items.filter(|(_, item)| item.get("bad").is_some());
        let error = |(index, _)| FieldError {
            field: format!("status.l[{index}]"),
            message: "Invalid value: bad must not be set".into(),
        };
        refused.map(error).collect::<Vec<_>>()
    };
    let items = vec![json!({"bad": "", "fine": "", "n": 1}); 1000];
    let version = version(Value::Null);
    let mut repairer = mended(&version, json!({"l": items}));
    let dry_runs = std::cell::Cell::new(0);
    let dry_run = async |object: &Value| {
        dry_runs.set(dry_runs.get() + 1);
        Ok::<_, ()>(judge(object))
    };

    let errors = judge(&repairer.object);
    let round = repairer.repair_by_causes(&errors, dry_run).now_or_never();
    assert_eq!(round, Some(Ok(true)));
    assert_eq!(
        repairer.object["status"]["l"],
        json!(vec![json!({"fine": "", "n": 1}); 1000])
    );
    assert!(dry_runs.get() < 10, "{}", dry_runs.get());
}
