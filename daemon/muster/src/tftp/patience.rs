//! How long to wait for a file. async-tftp opens one at a time, so all other requests wait as long.

use std::{
    pin::pin,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, timeout};

const LONG_WAIT: Duration = Duration::from_secs(2);
/// Enough for a file that is stored already.
const SHORT_WAIT: Duration = Duration::from_millis(10);
/// After a wait in vain, waits are short for so long, while an image is being fetched.
const WARINESS: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Patience {
    last_in_vain: Mutex<Option<Instant>>,
}

impl Patience {
    /// `None` if the file is not ready in time.
    pub async fn wait<T>(&self, open: impl Future<Output = T>, is_fetching: impl Fn() -> bool) -> Option<T> {
        let mut open = pin!(open);
        let mut opened = timeout(SHORT_WAIT, &mut open).await.ok();
        let is_wary = || self.last_in_vain().is_some_and(|time| time.elapsed() < WARINESS) && is_fetching();
        if opened.is_none() && !is_wary() {
            opened = timeout(LONG_WAIT, open).await.ok();
        }
        if opened.is_none() {
            *self.last_in_vain() = Some(Instant::now());
        }
        opened
    }

    fn last_in_vain(&self) -> MutexGuard<'_, Option<Instant>> {
        self.last_in_vain.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test]
    async fn only_the_first_request_for_a_stalled_image_holds_up_the_others() {
        let (patience, slow) = (Patience::default(), || tokio::time::sleep(SHORT_WAIT * 50));
        assert_eq!(patience.wait(pending::<()>(), || true).await, None);
        assert_eq!(patience.wait(slow(), || true).await, None);
        assert_eq!(patience.wait(async {}, || true).await, Some(()));
        assert_eq!(patience.wait(slow(), || false).await, Some(()), "a busy controller is waited for");
    }
}
