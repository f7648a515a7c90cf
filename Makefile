# Everything is built as the calling user, and but for the benchmarks in the dev profile, so that the demo and the tests share one build.
# Only the lab's programs run as root.

BIN := $(or $(CARGO_TARGET_DIR),target)/debug
# Cargo would look for a job server that make does not pass on.
RUN_CARGO := MAKEFLAGS= MFLAGS= cargo
RUNNER := --config 'target."cfg(unix)".runner = ["$(CURDIR)/scripts/run-test.sh"]'
CARGO_TEST := $(RUN_CARGO) test --workspace --no-fail-fast $(RUNNER)
# Making the guest images and compiling take minutes each, and neither needs the other.
TOGETHER := $(MAKE) --no-print-directory -j2

.PHONY: demo test test-full bench rpm lint setup artefacts preparer programs test-programs
.SILENT:

demo: setup
	$(TOGETHER) artefacts programs
	scripts/as-root.sh $(BIN)/muster-demo $(BIN)/muster

test: setup
	$(TOGETHER) artefacts test-programs
	MUSTER_LAB=1 $(CARGO_TEST) -- --skip full::

test-full:
	scripts/setup.sh full
	$(TOGETHER) artefacts test-programs
	MUSTER_LAB=1 MUSTER_LAB_FULL=1 $(CARGO_TEST)

# ONLY="tftp http" chooses among them.
bench: setup
	$(RUN_CARGO) bench --package muster --bench bench $(RUNNER) -- $(ONLY)

rpm:
	scripts/setup.sh rpm
	MAKEFLAGS= MFLAGS= scripts/rpm.sh all $(or $(CARGO_TARGET_DIR),target)/rpm

lint: setup
	$(RUN_CARGO) fmt --all --check
	$(RUN_CARGO) fmt --manifest-path fuzz/Cargo.toml --check
	$(RUN_CARGO) clippy --workspace --all-targets -- -D warnings
	scripts/shellcheck.sh
	cd dashboard && npm ci --no-audit --no-fund && npm run lint

# It has the name of a folder.
.PHONY: fuzz
fuzz:
	scripts/setup.sh fuzz
	MAKEFLAGS= MFLAGS= scripts/fuzz.sh

setup:
	scripts/setup.sh

artefacts: preparer
	scripts/as-root.sh $(BIN)/muster-lab-prepare

# Built first and alone, because cargo runs one build at a time.
preparer:
	$(RUN_CARGO) build --package muster-lab --bin muster-lab-prepare

programs: preparer
	$(RUN_CARGO) build --workspace

test-programs: preparer
	$(CARGO_TEST) --no-run
