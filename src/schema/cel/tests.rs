use serde_json::{Value, json};

use super::*;

fn verdicts(mut schema: Value, rule: Value, value: &Value) -> Vec<Verdict> {
    budget::grant(1 << 15);
    schema["x-kubernetes-validations"] = json!([rule]);
    let mut walk = Walk::default();
    check(&mut walk, &schema, value);
    walk.found.iter().map(|found| found.verdict).collect()
}

fn verdicts_of(rule: &str) -> Vec<Verdict> {
    let schema = json!({"properties": {
        "at": {"format": "date-time"}, "ratio": {"type": "number"}, "none": {"nullable": true},
    }});
    let value = json!({
        "a_b": 1, "a-b": 2, "a__b": 3, "namespace": 4, "list": [1, 2, 2], "none": null,
        "at": "2024-01-01T00:00:00Z", "ratio": 1, "ips": ["10.0.0.1"],
    });
    verdicts(schema, json!({"rule": rule}), &value)
}

#[test]
fn rules_hold_as_on_the_server_and_their_opposites_do_not() {
    let rules = [
        "self.a_b == 1 && self.a__dash__b == 2 && self.a__underscores__b == 3",
        "self.__namespace__ == 4 && self.namespace == 4",
        "self.?a__dash__b.orValue(0) == 2 && !self.?absent.deeper.hasValue()",
        "!has(self.none) && type(self.ratio) == double",
        "self.list.exists_one(x, x == 1) && self.list.filter(x, x > 1).map(x, x * 2) == [4, 4]",
        "self.list.sum() == 5 && self.list.max() == 2 && self.list.min() == 1 && self.list.isSorted()",
        "sets.equivalent(self.list, [2, 1]) && !sets.intersects(self.list, [3])",
        "self.absent == 1 || true",
        "self.ips.all(ip, ip.startsWith('10.') && ip(ip).family() == 4)",
        "!isIP('010.0.0.1') && !isIP('::ffff:1.2.3.4') && !ip.isCanonical('FD00::')",
        "cidr('10.0.0.1/8').containsCIDR('10.1.0.0/16') && string(cidr('10.0.0.1/8').masked()) == '10.0.0.0/8'",
        "url('https://a:1/b?c=d').getQuery() == {'c': ['d']} && !isURL('a')",
        "quantity('1Gi').isGreaterThan(quantity('1G')) && quantity('2k').asInteger() == 2000",
        "self.at + duration('1h') > timestamp('2024-01-01T00:30:00Z')",
        "format.dns1123Label().validate('A').hasValue() && !format.dns1123LabelPrefix().validate('a-').hasValue()",
        "'a1b22'.findAll('[0-9]+') == ['1', '22'] && 'a'.find('b') == '' && matches('a', '^a$')",
        "'A,b'.lowerAscii().split(',').join('-').replace('-', '') == 'ab'",
    ];
    for rule in rules {
        assert_eq!(verdicts_of(rule), [], "{rule}");
        assert_eq!(
            verdicts_of(&format!("!({rule})")),
            [Verdict::Refused],
            "{rule}"
        );
    }
}

#[test]
fn only_errors_that_the_server_meets_too_are_refusals() {
    for rule in [
        "self.absent == 1",
        "self.list[3] == 1",
        "ip('x').family() == 4",
    ] {
        assert_eq!(verdicts_of(rule), [Verdict::Refused], "{rule}");
    }
    let unknown = [
        "isSemver('1.0.0') || self.absent == 1",
        "self.list.all(i, v, v > 0)",
        "'a'.matches('\\\\p{L}')",
        "self.a_b ==",
    ];
    for rule in unknown {
        assert_eq!(verdicts_of(rule), [Verdict::Unchecked], "{rule}");
    }
}

#[test]
fn a_rule_on_changes_runs_only_if_it_asks_to() {
    let verdicts = |rule| verdicts(json!({}), rule, &json!(1));
    assert_eq!(
        verdicts(json!({"rule": "self != oldSelf && unknown()"})),
        []
    );
    let optional = json!({"rule": "oldSelf.hasValue()", "optionalOldSelf": true});
    assert_eq!(verdicts(optional), [Verdict::Refused]);
}

#[test]
fn costly_rules_end_without_a_verdict() {
    // The stack of a main thread, which is where `check` runs.
    let thread = std::thread::Builder::new().stack_size(8 << 20);
    thread.spawn(run_costly_rules).unwrap().join().unwrap();
}

fn run_costly_rules() {
    let nested = |depth: usize| "self.all(x, ".repeat(depth) + "true" + &")".repeat(depth);
    let rules = [
        format!("!{}", nested(6)),
        format!("['ab']{}.size() == 0", ".map(s, s + s)".repeat(28)),
        format!(
            "[self]{}.size() == 0",
            ".map(l, [l, l, l, l, l, l])".repeat(20)
        ),
        format!(
            "['abcdefgh']{}.size() == 0",
            ".map(s, s.replace('', s))".repeat(8)
        ),
        format!("{}1 == 0", "1+".repeat(4000)),
        format!("({}1).size() == 0", "1+".repeat(4000)),
        format!("self{} == 0", ".a".repeat(4000)),
        format!("self{} == 0", ".a()".repeat(2000)),
        format!("{}1{} == 0", "[".repeat(4000), "]".repeat(4000)),
    ];
    let numbers: Value = (0..100).collect();
    for rule in rules {
        let found = verdicts(json!({}), json!({"rule": rule}), &numbers);
        assert!(
            found == [Verdict::Unchecked] || budget::is_spent(),
            "{rule:.60}: {found:?}"
        );
        assert!(!found.contains(&Verdict::Refused), "{rule:.60}");
    }
}

#[test]
fn a_rule_can_point_at_a_field() {
    let keys = ["a", "b.c", "d"].map(|key| Segment::Key(key.into()));
    assert_eq!(field_path(".a['b.c'].d"), keys);
}
