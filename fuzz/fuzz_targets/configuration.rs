#![no_main]

use muster::fuzz::CONFIGURATION;

libfuzzer_sys::fuzz_target!(init: CONFIGURATION.prepare(), |input| CONFIGURATION.run(input));
