#!/bin/bash
# Usage: [SECONDS_EACH=600] scripts/fuzz.sh [TARGET…]
# Fuzzes the targets, or all, two at a time. An input that fails is kept in fuzz/artifacts/TARGET, beside the log.
set -euo pipefail
cd "$(dirname "$0")/.."

cargo fuzz --version >/dev/null 2>&1 || cargo install --locked cargo-fuzz
targets=${*:-$(cargo fuzz list)}
host=$(rustc --print host-tuple)
# A sanitizer needs a nightly compiler, and has little to find in safe Rust.
cargo fuzz build --sanitizer none --codegen-units 16 --target "$host" --target-dir fuzz/target

run() {
    local corpus=fuzz/corpus/$1 artifacts=fuzz/artifacts/$1
    mkdir -p "$corpus" "$artifacts"
    if MUSTER_FUZZ_CORPUS=$corpus "fuzz/target/$host/release/$1" "$corpus" -artifact_prefix="$artifacts/" \
        -max_total_time="${SECONDS_EACH:-600}" -max_len=8192 -timeout=25 >"$artifacts/log" 2>&1; then
        awk -v target="$1" '$2 == "DONE" { print target ": " substr($1, 2) " runs, " $4 " edges" }' "$artifacts/log"
    else
        tail -n 30 "$artifacts/log"
        echo "$1: FAILED; see $artifacts"
        return 1
    fi
}

export host
export -f run
xargs --max-args=1 --max-procs=2 bash -c 'run "$@"' run <<<"$targets"
