#!/usr/bin/env bash
# Wraps rustc for this workspace's crates alone, so that wasmtime need not be built again.
exec "$@" --cfg fuzzing -Copt-level=2 -Cdebug-assertions -Coverflow-checks -Cpasses=sancov-module \
  -Cllvm-args=-sanitizer-coverage-{level=4,inline-8bit-counters,pc-table,trace-compares}
