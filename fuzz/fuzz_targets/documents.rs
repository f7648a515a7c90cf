#![no_main]

use muster::fuzz::DOCUMENTS;

libfuzzer_sys::fuzz_target!(init: DOCUMENTS.prepare(), |input| DOCUMENTS.run(input));
