#!/bin/bash
# Has each tracer record one reader, times their starts in turn, and then traces a million reads.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

# This also warms the caches.
for name in perf bpftrace newest; do
    start $name $name.values
    perf-reader formats >$name.reader
    sleep 2
    stop
    rm $name.start
done

for ((round = 0; round < rounds; round++)); do
    for name in perf bpftrace all newest; do
        start $name /dev/null
        stop
    done
done

start perf /dev/null
for _ in {1..10}; do
    perf-reader spin:100000
    sed -n 's/^RssAnon:\s*\([0-9]*\) kB/\1/p' "/proc/$tracer/status"
done >million.memory
stop
