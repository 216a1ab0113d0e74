#!/bin/bash
# vendor.sh [FOLDER]: makes the RDMA reads on modules without BTF: those in FOLDER, or stripped ones.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/reads.sh"

if [ $# = 1 ]; then
    for module in ib_core ib_uverbs ib_umad kctest; do
        insmod "$1/$module.ko"
    done
else
    load-without-btf ib_core ib_uverbs ib_umad
    load-test-device
fi
ls /sys/kernel/btf >btf.txt
cp $parameters/name_offset name-offset.txt

start all --fail-on-loss
ready
read_uverbs
read_hwstats
read_cached
read_bound
read_mad
read_with_perfquery
stop

start wire --probe mad --count 1
ready
set_device remote_reset 2002
ended wire

attempt doctor kcompat doctor --format json
attempt check kcompat check --builtin --no-boot --format json
