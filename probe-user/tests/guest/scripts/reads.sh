# shellcheck shell=bash
# Every kind of read, with the test readers and stock tools. Each writes what its readers got.

read_uverbs() {
    uverbs-reader early read:0 read:8191 read:16 read:17 cached:3 flags:2 no-flags:1 odd:23 \
        bad-buffer bad-handle compat:4 cold:5 threads:3:7
    set_device fail_errno 5
    uverbs-reader --device kctest1 read:2
    set_device fail_errno 0
} >>uverbs.lines

read_mlx5() {
    set_device mlx5_read "0x$(sed -n 's/ . mlx5_ib_read_counters\s.*//p' /proc/kallsyms)"
    uverbs-reader read:5 read:3 | tee -a uverbs.lines >mlx5.lines
    set_device mlx5_read 0
}

read_hwstats() {
    local device=/sys/class/infiniband/kctest0 zero
    zero=$(device_index kctest0)
    sysfs-reader each $device/hw_counters/device_* $device/ports/2/hw_counters/{small,large,huge,Sw*}
    sysfs-reader bytewise $device/ports/2/hw_counters/huge
    sysfs-reader bad-buffer $device/ports/2/hw_counters/huge
    netlink-reader batch "$zero/1" "$zero/9" "$zero/2" 99/1 "$zero/1"
    sleep 0.1
    set_device fail_errno 5
    sysfs-reader each $device/ports/2/hw_counters/small
    netlink-reader batch "$zero/1"
    set_device fail_errno 0
} >>hwstats.lines

# A value's last digits count the driver's calls, so they show which reads were cached.
read_cached() {
    local folder=/sys/class/infiniband/kctest1/ports/2/hw_counters files=()
    for _ in {1..100}; do files+=("$folder/small"); done
    sysfs-reader each "${files[@]}"
    # The kernel never caches what a driver updated only in part.
    set_device hwstats_limit 1
    sleep 0.1
    sysfs-reader each "${files[@]:0:10}"
    set_device hwstats_limit 0
} >cached.lines

read_bound() {
    local file=/sys/class/infiniband/kctest0/ports/1/hw_counters/small
    rdma statistic qp set link kctest0/1 auto type on
    : >bound.lines
    uverbs-reader bind:1 early sleep:600000 >>bound.lines &
    await test -s bound.lines
    rdma -j statistic qp show >rdma-bound.json
    rdma -j statistic show link kctest0/1 >rdma-port.json
    cat $file
    kill $!
    wait $! || true
    cat $file
    tee -a uverbs.lines <bound.lines >/dev/null
} >>cat.txt

read_soft_roce() {
    ip link add dummy0 type dummy
    ip link set dummy0 up
    rdma link add rxe0 type rxe netdev dummy0
    ip link set dummy0 down
    rdma -j statistic show link rxe0/1 >rdma-rxe.json
    cat /sys/class/infiniband/rxe0/ports/1/hw_counters/link_downed >>cat.txt
}

read_mad() {
    local folder=/sys/class/infiniband/kctest0/ports/2/counters
    sysfs-reader each $folder/*
    set_device pma_absent 1
    sysfs-reader each $folder/symbol_error
    set_device pma_absent 0
    for step in plain old-header pipelined bad-agent; do
        umad-reader $step 1 1002 5000
    done
    umad-reader same-id 3 1002 5000
    umad-reader plain 1 77 50
    umad-reader abandon 1 77 60000
} >>mad.lines

ask_perfquery() {
    local name=$1
    shift
    perfquery --Ca kctest0 --Port 1 --timeout 5000 "$@" >"perfquery-$name.txt"
}

read_with_perfquery() {
    ask_perfquery plain 2001 1
    ask_perfquery extended -x 2001 2
    # LinkDownedCounter, PortXmitWait, and the extended PortRcvData.
    set_device pma_saturated $((1 << 2 | 1 << 16 | 1 << 18))
    ask_perfquery saturated 2001 1
    sysfs-reader each /sys/class/infiniband/kctest0/ports/1/counters/{link_downed,port_rcv_data} >>mad.lines
    set_device pma_saturated 0
    ask_perfquery some -R 2001 1 0x10002
    ask_perfquery after-some 2001 1
    ask_perfquery all -R 2001 1
    ask_perfquery all-extended -x -R 2001 1
}

read_perf() {
    perf-reader formats largest faults >perf.lines
    perf stat -x, -o perf-stat.csv -e '{page-faults,context-switches},minor-faults:u,sched:sched_switch' \
        sleep 0.01
}

read_ethtool() {
    ethtool-reader kcnet0 kcnet1 lo absent0 >ethtool.lines
    {
        ethtool -S kcnet0
        ethtool -S kcnet1
        # A stock driver, under a name that another namespace has too.
        unshare --net sh -ec 'readlink /proc/self/ns/net >netns.txt
            ip link add kcnet0 type veth peer name peer
            ethtool -S kcnet0'
    } >ethtool-ioctl.txt
    attempt groups ethtool -S kcnet0 --all-groups
    attempt dump ethtool -S '*' --groups eth-ctrl
    set_device fail_errno 5
    attempt failed-groups ethtool -S kcnet1 --groups eth-ctrl
    set_device fail_errno 0
}
