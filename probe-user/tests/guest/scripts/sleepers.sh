#!/bin/bash
# 200 readers asleep at once on each RDMA path; then readers that are killed in their sleep.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

# A port's statistics have one lock, so 200 readers need 200 ports.
load-test-device ports=100
ports=(/sys/class/infiniband/kctest[01]/ports/*)
zero=$(device_index kctest0) one=$(device_index kctest1)

# sleep_then ACTION SLEEPERS COMMAND...
sleep_then() {
    local action=$1 sleepers=$2
    shift 2
    set_device delay_ms 600000
    "$@" &
    await has_sleepers "$sleepers"
    # Requests from the wire are served one at a time, and the other clients wait in read().
    [ "$1" != umad-reader ] || await all_wait_in_umad $! "$3"
    [ "$action" = wake ] || kill -KILL $!
    [ "$action" = wake ] || wait $! 2>/dev/null || echo "$! $1" >>killed.txt
    set_device delay_ms 0
    [ "$action" != wake ] || wait $!
}

all_wait_in_umad() {
    [ "$(grep -l ib_umad_read /proc/"$1"/task/*/stack | wc -l)" = "$2" ]
}

start all
start fallback --no-fexit
ready
{
    sleep_then wake 200 uverbs-reader threads:200:3
    sleep_then wake 200 sysfs-reader together "${ports[@]/%//hw_counters/huge}"
    sleep_then wake 200 sysfs-reader together "${ports[@]/%//counters/port_rcv_data}"
    sleep_then wake 200 netlink-reader together {"$zero","$one"}/{1..100}
    sleep_then wake 1 umad-reader plain 200 2001 600000
} >readers.lines

{
    sleep_then kill 5 uverbs-reader threads:5:3
    sleep_then kill 1 sysfs-reader together "${ports[0]}/hw_counters/huge"
    sleep_then kill 1 sysfs-reader together "${ports[0]}/counters/port_rcv_data"
    sleep_then kill 1 netlink-reader together "$zero/1"
    sleep_then kill 1 umad-reader plain 5 2001 600000
} >/dev/null

{
    uverbs-reader threads:5:3
    sysfs-reader each "${ports[0]}"/{hw_counters/huge,counters/port_rcv_data}
    umad-reader plain 5 2001 5000
} >>readers.lines

# When a umad file closes, the tracers expire its pending requests; the kernel does not.
has_cancelled() {
    [ "$(grep -c ECANCELED "$1")" = 5 ]
}
await has_cancelled all.jsonl
await has_cancelled fallback.jsonl
for table in $(call_tables); do
    bpftool --json map dump id "$table"
done >tables.json
stop
