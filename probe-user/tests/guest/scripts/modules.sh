#!/bin/bash
# Loads and unloads modules and devices during a trace, and then loads a module without BTF.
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
load-test-device
await_hooks 2 attach
read_all kctest1
unload
await_hooks 2 detach

# Imitates a vendor's build: out of tree, and without BTF.
module=$(modinfo --filename ib_core)
case $module in
*.xz) xz --decompress <"$module" ;;
*) cat "$module" ;;
esac >/run/lab/stock.ko
objcopy --remove-section .BTF /run/lab/stock.ko /run/lab/ib_core.ko
LC_ALL=C sed -i 's/intree=Y/vendor=Y/' /run/lab/ib_core.ko
insmod /run/lab/ib_core.ko
await grep -q module-undescribed all.jsonl
stop
attempt vendor kcompat trace --probe hwstats
