#![no_main]

use muster::fuzz::ARCHIVES;

libfuzzer_sys::fuzz_target!(init: ARCHIVES.prepare(), |input| ARCHIVES.run(input));
