#!/bin/bash
# Loads and unloads modules and devices during a trace, and then replaces them with a vendor's.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

# has_hook COUNT attach|detach FUNCTION
has_hook() {
    [ "$(grep "^{\"type\":\"$2\"" all.jsonl | grep -c "\"$3\"")" = "$1" ]
}

await_hooks() {
    for function in ib_uverbs_ioctl show_hw_stats show_pma_counter ib_umad_write; do
        await has_hook "$@" $function
    done
}

read_all() {
    uverbs-reader --device "$1" read:2
    sysfs-reader each /sys/class/infiniband/"$1"/ports/1/{hw_counters/small,counters/link_downed}
    umad-reader plain 1 1002 5000
} >>readers.lines

unload() {
    rmmod kctest
    modprobe --remove --all ib_umad ib_uverbs
    [ ! -e /sys/module/ib_core ] || rmmod ib_core
}

attempt named kcompat trace --probe uverbs,perf
attempt named-command kcompat trace --probe mad -- true

start all
ready
# ib_umad loads later than the other module of the mad read path.
modprobe ib_uverbs
await has_hook 1 attach show_pma_counter
load-test-device
await_hooks 1 attach
read_all kctest0
rdma dev set kctest1 name renamed
read_all renamed

unload
await_hooks 1 detach
load-without-btf ib_umad
load-test-device
await_hooks 2 attach
read_all kctest1

unload
await_hooks 2 detach
load-without-btf ib_core ib_uverbs ib_umad
load-test-device
await_hooks 3 attach
read_all kctest0
stop
