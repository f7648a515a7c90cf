#!/bin/bash
# Cargo's runner for `make test` and `make bench`: programs that use the lab run as root, all others as the caller.
set -euo pipefail

case ${1##*/} in
daemon-* | network-* | faults-* | vm-* | namespace-* | bench-*) exec "$(dirname "$0")/as-root.sh" "$@" ;;
*) exec "$@" ;;
esac
