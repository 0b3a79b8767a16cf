//! A rate limit for each of many senders.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Denied;

const BURST: Duration = Duration::from_secs(1);

/// The generic cell rate algorithm, with bursts of one second's worth. It remembers only those
/// who called in the last two seconds.
pub struct RateLimit<K> {
    per_second: u32,
    state: Mutex<State<K>>,
}

struct State<K> {
    /// When each sender's allowance will be whole again.
    repaid: HashMap<K, Instant>,
    swept: Instant,
}

impl<K: Eq + Hash> RateLimit<K> {
    pub fn new(per_second: u32) -> Self {
        Self {
            per_second: per_second.max(1),
            state: Mutex::new(State {
                repaid: HashMap::new(),
                swept: Instant::now(),
            }),
        }
    }

    pub fn take(&self, sender: K, now: Instant) -> Result<(), Denied> {
        let mut state = self.state.lock();
        if now > state.swept + BURST {
            state.repaid.retain(|_, repaid| *repaid > now);
            state.swept = now;
        }
        let repaid = state.repaid.entry(sender).or_insert(now);
        let next = now.max(*repaid) + BURST / self.per_second;
        if next > now + BURST {
            return Err(Denied::Rate(self.per_second));
        }
        *repaid = next;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_sender_gets_its_own_rate_and_is_then_forgotten() {
        let limit = RateLimit::new(10);
        let start = Instant::now();
        let granted = |sender, millis| {
            let now = start + Duration::from_millis(millis);
            (0..50).filter(|_| limit.take(sender, now).is_ok()).count()
        };
        assert_eq!(granted("a", 0), 10);
        assert_eq!(granted("b", 0), 10);
        assert_eq!(granted("a", 300), 3);
        assert_eq!(granted("a", 5000), 10);
        assert_eq!(limit.state.lock().repaid.len(), 1);
    }
}
