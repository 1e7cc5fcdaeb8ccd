//! A token bucket and back-off delays.
//!
//! The bucket is written here because the libraries neither refund tokens nor follow tokio's test
//! clock.

use std::time::Duration;
use tokio::time::Instant;

pub struct TokenBucket {
    per_second: f64,
    burst: f64,
    /// Negative while callers are waiting for tokens that they have reserved.
    tokens: f64,
    last_refill: Instant,
}

impl TokenBucket {
    pub fn new(per_second: f64, burst: u32) -> Self {
        let burst = f64::from(burst.max(1));
        Self { per_second, burst, tokens: burst, last_refill: Instant::now() }
    }

    /// How long it is until a token is free.
    pub fn wait(&mut self) -> Duration {
        self.refill();
        let seconds = (1.0 - self.tokens).max(0.0) / self.per_second;
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
    }

    /// Takes a token, and says how long to wait before using it.
    pub fn reserve(&mut self) -> Duration {
        let wait = self.wait();
        self.tokens -= 1.0;
        wait
    }

    pub fn refund(&mut self, tokens: f64) {
        self.tokens = (self.tokens + tokens).min(self.burst);
    }

    fn refill(&mut self) {
        let now = Instant::now();
        let elapsed = now - self.last_refill;
        self.refund(elapsed.as_secs_f64() * self.per_second);
        self.last_refill = now;
    }
}

/// The delay after `failures` earlier ones: `first`, doubling up to `cap`.
pub fn backoff(first: Duration, failures: u32, cap: Duration) -> Duration {
    first.saturating_mul(1 << failures.min(20)).min(cap)
}

/// Up to a fifth longer, so that many clients do not act at the same instant.
pub fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(1.0 + fastrand::f64() / 5.0)
}
