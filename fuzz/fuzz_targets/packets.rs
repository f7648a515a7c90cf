#![no_main]

use muster::fuzz::PACKETS;

libfuzzer_sys::fuzz_target!(init: PACKETS.prepare(), |input| PACKETS.run(input));
