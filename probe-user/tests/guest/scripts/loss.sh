#!/bin/bash
# Loses events three ways: a full ring buffer, a call that outlasts the trace, and a full disk.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

start small --ring-kib 4 --fail-on-loss
ready
# Stopped, so that the ring fills however fast this machine is.
kill -STOP "${tracers[small]}"
port=/sys/class/infiniband/kctest0/ports/1
files=() targets=() index=$(device_index kctest0)
for _ in {1..50}; do
    files+=("$port/hw_counters/small" "$port/counters/symbol_error")
    targets+=("$index/1")
done
{
    uverbs-reader read:8191 repeat:99:2
    sysfs-reader each "${files[@]}"
    netlink-reader batch "${targets[@]}"
    umad-reader plain 50 2001 5000
    perf-reader spin:100
} >readers.lines
kill -CONT "${tracers[small]}"
stop

start unfinished --probe uverbs
ready
set_device delay_ms 600000
uverbs-reader --quiet read:1 &
await has_sleepers 1
stop
set_device delay_ms 0

mkdir /run/lab/disk
mount -t tmpfs -o size=16k tmpfs /run/lab/disk
attempt full kcompat trace --probe perf -o /run/lab/disk/full.jsonl -- perf-reader spin:1000
