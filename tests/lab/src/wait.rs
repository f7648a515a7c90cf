//! Waiting on a condition instead of for a fixed time.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use crate::interrupt::ensure_not_interrupted;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
/// Conditions often start a program, and an emulated guest needs the CPU more.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// Polls until `condition` is true. An error from it ends the wait at once.
///
/// `what` completes the sentence "waiting for …".
pub fn wait_until(what: &str, timeout: Duration, mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_for(what, timeout, || Ok(condition()?.then_some(())))
}

/// Polls until `probe` has a value, and returns it. An error from it ends the wait at once.
pub fn wait_for<T>(what: &str, timeout: Duration, mut probe: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + timeout;
    let mut pause = FIRST_PAUSE;
    loop {
        ensure_not_interrupted()?;
        match probe() {
            Ok(Some(value)) => return Ok(value),
            Ok(None) => {}
            Err(error) => return Err(error.context(format!("gave up waiting for {what}"))),
        }
        if Instant::now() >= deadline {
            bail!("timed out after {timeout:?} waiting for {what}");
        }
        std::thread::sleep(pause);
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timeout_says_what_was_awaited() {
        let error = wait_until("a lease", Duration::from_millis(20), || Ok(false)).unwrap_err();
        assert_eq!(error.to_string(), "timed out after 20ms waiting for a lease");
    }

    #[test]
    fn an_error_ends_the_wait_at_once() {
        let error = wait_until("a lease", Duration::from_secs(3600), || bail!("no client"));
        assert_eq!(format!("{:#}", error.unwrap_err()), "gave up waiting for a lease: no client");
    }
}
