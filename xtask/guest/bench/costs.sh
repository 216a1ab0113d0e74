#!/bin/bash
# Measures calls with no tracer, and under each one.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

# Under the real-time policy, a tracer runs only while the reader pauses.
measure() {
    for ((round = 0; round < rounds; round++)); do
        chrt --fifo 1 cost-reader
    done >"$1.cost"
}

measure none
for name in perf all bpftrace newest empty; do
    start $name /dev/null
    measure $name
    stop
done
