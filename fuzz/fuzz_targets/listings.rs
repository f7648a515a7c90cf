#![no_main]

use muster::fuzz::LISTINGS;

libfuzzer_sys::fuzz_target!(init: LISTINGS.prepare(), |input| LISTINGS.run(input));
