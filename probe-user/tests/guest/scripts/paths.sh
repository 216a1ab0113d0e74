#!/bin/bash
# Makes every kind of read, with the test readers and stock tools, under several tracers at once.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"
source "$(dirname "$0")/reads.sh"

# Loads the same modules as when the kernel folder was saved.
modprobe --all rdma_cm mlx5_ib
start all -v
start fallback --no-fexit
start perf --probe perf --no-kprobes
start device --device kctest1
start comm --comm perfquery --comm cat
ready

read_uverbs
read_mlx5
read_hwstats
read_cached
read_bound
read_soft_roce
read_mad
read_with_perfquery
read_perf
read_ethtool
stop
