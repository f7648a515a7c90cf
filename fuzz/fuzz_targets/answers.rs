#![no_main]

use muster::fuzz::ANSWERS;

libfuzzer_sys::fuzz_target!(init: ANSWERS.prepare(), |input| ANSWERS.run(input));
