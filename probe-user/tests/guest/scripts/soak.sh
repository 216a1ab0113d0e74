#!/bin/bash
# A million reads, as fast as a reader can make them.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

# The recording would not fit in the guest's memory.
mkfifo soak.jsonl
tail -n 1 soak.jsonl >last.jsonl &
start soak --probe perf
ready
for _ in {1..10}; do
    perf-reader spin:100000
    sed -n 's/^RssAnon:\s*\([0-9]*\) kB/\1/p' "/proc/${tracers[soak]}/status"
done >memory.txt
stop
wait
rm soak.jsonl
