#![no_main]

use muster::fuzz::REQUESTS;

libfuzzer_sys::fuzz_target!(init: REQUESTS.prepare(), |input| REQUESTS.run(input));
