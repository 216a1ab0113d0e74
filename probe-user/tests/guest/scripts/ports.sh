#!/bin/bash
# Reads and resets ports by every route, and saves the metrics after each step.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

# read_port DEVICE/PORT FILE
read_port() {
    cat "/sys/class/infiniband/${1%/*}/ports/${1#*/}/$2" >/dev/null
}

start ports --metrics 9879
ready

# A port's own LID before its first read, another device's LID, and a reset by another node.
reset_wait 1001
for port in kctest0/1 kctest0/2 kctest1/1; do read_port $port counters/port_xmit_wait; done
reset_wait 1002 --Ca kctest1
set_device remote_reset 2001
await has_metric resets 'kcompat_resets_total.*source_lid="5999"'
for port in kctest0/1 kctest0/2 kctest1/1; do read_port $port counters/port_xmit_wait; done

umad-reader sweep 520 5000 5000 >sweep.lines
reset_wait 5001

# LinkDownedCounter stops on three ports. One is then reset, one falls, and one's device goes.
set_device pma_saturated $((1 << 2))
for port in kctest0/1 kctest0/2 kctest1/2; do read_port $port counters/link_downed; done
set_device pma_saturated 0
await has_metric saturated 'kcompat_saturated.*LinkDowned.*device="kctest1".* 1$'
perfquery --Ca kctest1 --Port 1 --timeout 5000 -R 1001 1 0x4
read_port kctest0/2 counters/link_downed

set_device fail_errno 5
read_port kctest1/2 hw_counters/small 2>/dev/null || true
set_device fail_errno 0
await has_metric cleared 'kcompat_errors_total'

perf stat -a -A -I 300 --interval-count 3 -x, -o perf-stat.csv -e context-switches

rmmod kctest
has_no_local_value() {
    scrape removed && ! grep -q 'kcompat_saturated.*device="kctest' removed.prom
}
await has_no_local_value
stop
