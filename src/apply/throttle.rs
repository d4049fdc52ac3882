//! How many writes may be in flight while the server, or this host, is short of room.
//! No I/O, and no clock of its own.

use std::time::Duration;

use tokio::time::Instant;

/// Each try at a wider window that fails costs one object its Retry-After, so tries get rarer.
const SHORTEST_CALM: Duration = Duration::from_secs(1);
const LONGEST_CALM: Duration = Duration::from_secs(32);

pub struct Throttle {
    /// What the settings allow.
    most: usize,
    /// Below `most` from the first refusal until it has grown back.
    window: usize,
    /// Writes that got through since the window last changed.
    passed: usize,
    has_widened: bool,
    /// How long after a refusal's Retry-After the window stays as it is.
    calm: Duration,
    widens_from: Option<Instant>,
    paused_until: Option<Instant>,
}

impl Throttle {
    pub fn new(most: usize) -> Self {
        Self {
            most,
            window: most,
            passed: 0,
            has_widened: false,
            calm: SHORTEST_CALM,
            widens_from: None,
            paused_until: None,
        }
    }

    /// The limit on all writes in flight, if it is tighter than the settings.
    pub fn limit(&self, now: Instant) -> Option<usize> {
        if self.resumes_at(now).is_some() {
            return Some(0);
        }
        (self.window < self.most).then_some(self.window)
    }

    pub fn resumes_at(&self, now: Instant) -> Option<Instant> {
        self.paused_until.filter(|until| *until > now)
    }

    /// A write was refused for lack of room, while `others` were in flight.
    pub fn refused(&mut self, others: usize, retry_after: Duration, now: Instant) {
        // Even one write is too many, so the load is not ours, and only waiting helps.
        if self.window == 1 && others == 0 {
            self.paused_until = Some(now + retry_after);
        }
        // What is still in flight is the best guess at what fits.
        self.window = (self.window - 1).min(others).max(1);
        self.passed = 0;
        if std::mem::take(&mut self.has_widened) {
            self.calm = (2 * self.calm).min(LONGEST_CALM);
        }
        self.widens_from = Some(now + retry_after + self.calm);
    }

    /// A write got through. A window's worth of them widens it by one.
    pub fn passed(&mut self, now: Instant) {
        if self.window == self.most || self.widens_from.is_some_and(|from| now < from) {
            return;
        }
        self.passed += 1;
        if self.passed < self.window {
            return;
        }
        (self.window, self.passed, self.has_widened) = (self.window + 1, 0, true);
        if self.window == self.most {
            *self = Self::new(self.most);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn it_narrows_to_what_fits_and_widens_by_steps_after_a_calm() {
        let (mut throttle, now) = (Throttle::new(32), Instant::now());
        (3..32)
            .rev()
            .for_each(|others| throttle.refused(others, SECOND, now));
        (0..100).for_each(|_| throttle.passed(now + SECOND));
        assert_eq!(throttle.limit(now), Some(3));

        let later = now + 2 * SECOND;
        let mut limits: Vec<usize> = (0..1000)
            .map(|_| {
                throttle.passed(later);
                throttle.limit(later).unwrap_or(32)
            })
            .collect();
        limits.dedup();
        assert_eq!(limits, (3..=32).collect::<Vec<_>>());
    }

    #[test]
    fn when_one_write_is_too_many_all_wait_for_retry_after() {
        for most in [1, 32] {
            let (mut throttle, now) = (Throttle::new(most), Instant::now());
            (0..most)
                .rev()
                .for_each(|others| throttle.refused(others, 4 * SECOND, now));
            assert_eq!(throttle.limit(now + 3 * SECOND), Some(0));
            assert_eq!(throttle.limit(now + 4 * SECOND).unwrap_or(most), 1);
        }
    }

    #[test]
    fn a_server_with_fixed_room_refuses_few_writes() {
        for seats in [1, 3, 10] {
            let (mut throttle, mut now) = (Throttle::new(32), Instant::now());
            let (mut stored, mut refused) = (0, 0);
            // Ten minutes, in rounds that each fill the window.
            for _ in 0..6000 {
                let sent = throttle.limit(now).unwrap_or(32);
                for others in (seats..sent).rev() {
                    throttle.refused(others, SECOND, now);
                    refused += 1;
                }
                (0..sent.min(seats)).for_each(|_| throttle.passed(now));
                stored += sent.min(seats);
                now += SECOND / 10;
            }
            assert_eq!(stored, 6000 * seats);
            assert!(refused < 60, "{refused} refused with {seats} seats");
        }
    }
}
