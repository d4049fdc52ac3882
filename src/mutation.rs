//! Damaged input for the readers' tests. The seed is fixed; `MUTATION_SEED` picks another.

/// What means something to one of the readers.
const PIECES: &str = "/ .. : @ \" ' \\ \n \r \t é \u{85} \u{feff} \0 [ ] { } , ? % # | >- \
    *. *a &a << ! !! !!int ---\n \\x \\u \\U99 http: null 0x 99999999999";

pub fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(std::env::var("MUTATION_SEED").map_or(1, |seed| seed.parse().unwrap()))
}

/// Calls `read` on many mutants. Some must be accepted and some refused, or they test little.
pub fn mutate(original: &[u8], rounds: usize, mut read: impl FnMut(&[u8]) -> bool) {
    assert!(read(original), "the original must be valid");
    let pieces: Vec<&str> = PIECES.split(' ').chain([" "]).collect();
    let mut random = random();
    let mut accepted = 0;
    for _ in 0..rounds {
        let mut bytes = original.to_vec();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..8));
            let replacement = match random.u8(..4) {
                0 => Vec::new(),
                1 => pieces[random.usize(..pieces.len())].into(),
                2 => bytes[start..end].repeat(2),
                _ => (start..end).map(|_| random.u8(..)).collect(),
            };
            bytes.splice(start..end, replacement);
        }
        accepted += usize::from(read(&bytes));
    }
    assert!(
        0 < accepted && accepted < rounds,
        "{accepted} of {rounds} accepted"
    );
}
