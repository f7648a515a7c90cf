#![no_main]

use muster::fuzz::TEMPLATES;

libfuzzer_sys::fuzz_target!(init: TEMPLATES.prepare(), |input| TEMPLATES.run(input));
