//! Which node names the flags allow.

use std::ops::RangeInclusive;

use super::names;
use crate::config::NodeSelection;
use crate::failure::Failure;

/// Refuses names and patterns that no node could ever match.
pub fn check(selection: &NodeSelection) -> Result<(), Failure> {
    if let Some(name) = selection
        .node
        .iter()
        .find(|name| !names::is_valid_name(name))
    {
        let fix = if name.contains(['*', '?', '[']) {
            "use --node-pattern for a pattern"
        } else {
            "give the name that the kubelet registers: lower-case letters, digits, - and ."
        };
        return Err(Failure::usage(format!("--node {name:?} is not a node name")).with_fix(fix));
    }
    match selection
        .node_pattern
        .iter()
        .find(|glob| parse(glob).is_none())
    {
        Some(glob) => Err(Failure::usage(format!(
            "--node-pattern {glob:?} cannot match a node name"
        ))
        .with_fix("use lower-case letters, digits, - and . with *, ? and closed sets like [0-9]")),
        None => Ok(()),
    }
}

/// A selection with no names and no patterns allows any node.
pub fn allows(selection: &NodeSelection, name: &str) -> bool {
    let is_empty = selection.node.is_empty() && selection.node_pattern.is_empty();
    let fits = |glob: &String| parse(glob).is_some_and(|parts| matches(&parts, name.as_bytes()));
    selection.any_node
        || is_empty
        || selection.node.iter().any(|wanted| wanted == name)
        || selection.node_pattern.iter().any(fits)
}

enum Part {
    Anything,
    One {
        ranges: Vec<RangeInclusive<u8>>,
        negated: bool,
    },
}

fn parse(glob: &str) -> Option<Vec<Part>> {
    let within = |range| Part::One {
        ranges: vec![range],
        negated: false,
    };
    let mut parts = Vec::new();
    let mut rest = glob.as_bytes();
    while let Some((&first, tail)) = rest.split_first() {
        rest = tail;
        parts.push(match first {
            b'*' => Part::Anything,
            b'?' => within(0..=u8::MAX),
            b'[' => {
                let end = tail.iter().position(|byte| *byte == b']')?;
                rest = &tail[end + 1..];
                parse_set(&tail[..end])?
            }
            _ if names::is_name_byte(first) => within(first..=first),
            _ => return None,
        });
    }
    Some(parts)
}

fn parse_set(set: &[u8]) -> Option<Part> {
    let (negated, mut rest) = match set {
        [b'!' | b'^', rest @ ..] => (true, rest),
        _ => (false, set),
    };
    if rest.is_empty() || !rest.iter().copied().all(names::is_name_byte) {
        return None;
    }
    let mut ranges = Vec::new();
    loop {
        let (range, tail) = match rest {
            [] => return Some(Part::One { ranges, negated }),
            [low, b'-', high, ..] if low > high => return None,
            [low, b'-', high, tail @ ..] => (*low..=*high, tail),
            [only, tail @ ..] => (*only..=*only, tail),
        };
        ranges.push(range);
        rest = tail;
    }
}

/// Tracks every prefix of the name that the parts so far can match, so nothing backtracks.
fn matches(parts: &[Part], name: &[u8]) -> bool {
    let mut reached = vec![false; name.len() + 1];
    reached[0] = true;
    for part in parts {
        match part {
            Part::Anything => {
                if let Some(shortest) = reached.iter().position(|reached| *reached) {
                    reached[shortest..].fill(true);
                }
            }
            Part::One { ranges, negated } => {
                for (index, byte) in name.iter().enumerate().rev() {
                    let is_listed = ranges.iter().any(|range| range.contains(byte));
                    reached[index + 1] = reached[index] && is_listed != *negated;
                }
                reached[0] = false;
            }
        }
    }
    reached[name.len()]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_whole_names() {
        let table = [
            ("worker-*", "worker-1.example.com", true),
            ("worker-*", "my-worker-1", false),
            ("worker", "worker-1", false),
            ("w?", "w1", true),
            ("w?", "w10", false),
            ("w.1", "wx1", false),
            ("*a*a", "banana", true),
            ("w[0-2x]", "wx", true),
            ("w[0-2]", "w3", false),
            ("w[!0-2]", "w3", true),
            ("w[^0-2]", "w1", false),
            ("w[a-]1", "w-1", true),
        ];
        for (glob, name, expected) in table {
            let found = matches(&parse(glob).unwrap(), name.as_bytes());
            assert_eq!(found, expected, "{glob} on {name}");
        }
    }

    #[test]
    fn a_pattern_that_can_match_nothing_is_refused() {
        for glob in ["w[", "w[]", "w[!]", "w[9-0]", "W*", "w{1,2}", "é"] {
            assert!(parse(glob).is_none(), "{glob}");
        }
    }
}
