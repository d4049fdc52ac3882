//! The one retry rhythm: quick at first, jittered, and never giving up.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

pub struct Backoff(ExponentialBackoff);

/// Jitter adds up to as much again, so the longest pause is twice this.
const CEILING: Duration = Duration::from_secs(4);

impl Default for Backoff {
    fn default() -> Self {
        let builder = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(50))
            .with_max_delay(CEILING)
            .without_max_times()
            .with_jitter();
        Self(builder.build())
    }
}

impl Backoff {
    pub fn next_delay(&mut self) -> Duration {
        self.0.next().unwrap_or(CEILING)
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.next_delay()).await;
    }
}
