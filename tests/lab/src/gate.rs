//! Keeps tests that need root out of a plain `cargo test`, visibly.

use std::io::Write;

/// Whether lab tests are to run. If not, says so on the terminal.
pub fn enabled() -> bool {
    is_open("MUSTER_LAB", "needs root and the lab's tools; run `make test`")
}

/// Whether the slow stories are to run too. If not, says so on the terminal.
pub fn full_enabled() -> bool {
    is_open("MUSTER_LAB_FULL", "is a slow story; run `make test-full`") && enabled()
}

/// Returns from a test unless the lab is enabled, with `Ok(())` if the test returns a `Result`.
///
/// `skip_unless_enabled!(full)` is for slow stories.
#[macro_export]
macro_rules! skip_unless_enabled {
    () => {
        if !$crate::enabled() {
            return $crate::Skipped::skipped();
        }
    };
    (full) => {
        if !$crate::full_enabled() {
            return $crate::Skipped::skipped();
        }
    };
}

/// What a skipped test returns.
#[doc(hidden)]
pub trait Skipped {
    fn skipped() -> Self;
}

impl Skipped for () {
    fn skipped() {}
}

impl<E> Skipped for Result<(), E> {
    fn skipped() -> Self {
        Ok(())
    }
}

fn is_open(variable: &str, why_not: &str) -> bool {
    let open = std::env::var_os(variable).is_some_and(|value| value == "1");
    if !open {
        let thread = std::thread::current();
        let test = thread.name().unwrap_or("this test");
        note(&format!("skipped: {test} {why_not}, which sets {variable}=1"));
    }
    open
}

/// Writes a line to the real standard error; the test harness would swallow `eprintln!`.
pub fn note(line: &str) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}
