#!/bin/bash
# container.sh BUNDLE: runs the unpacked image with crun, as its config.json says.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

mkdir -p /var/lib/kcompat
crun run --no-pivot --bundle "$1" kcompat >container.out 2>container.err &
tracers[container]=$!
ready

sysfs-reader each /sys/class/infiniband/kctest0/ports/1/{hw_counters/small,counters/link_downed} >readers.lines
{
    uverbs-reader read:2
    ethtool-reader kcnet0
} >>readers.lines
reset_wait 2001
await has_metric container kcompat_resets_total
crun kill kcompat TERM
ended container
zstd --decompress --stdout /var/lib/kcompat/* >container.jsonl
