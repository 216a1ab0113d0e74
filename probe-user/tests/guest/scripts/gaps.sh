#!/bin/bash
# Runs each gate where a read path is not traced, with and without RDMA modules, and with filters
# that match nothing.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

# gates NAME: without kprobes, only perf can be traced.
gates() {
    attempt "$1-trace" kcompat trace --no-kprobes --fail-on-loss -o "$1.jsonl" --duration 1ms
    attempt "$1-doctor" kcompat doctor --no-kprobes
    attempt "$1-check" kcompat check --builtin --no-boot --no-kprobes
}

gates plain

# Debian's default kernel.perf_event_paranoid refuses kprobes to this user. The modules load later.
ulimit -l unlimited
as_nobody +bpf,+perfmon trace --metrics 9879 --format jsonl >refused.jsonl 2>refused.err &
await has_metric before 'kcompat_hooks{probe="perf"} [1-9]'
load-test-device
for probe in uverbs hwstats mad ethtool; do
    await has_metric after "kcompat_untraced{probe=\"$probe\"} 1"
done
kill -INT "$(child_of $!)"
wait $!

gates rdma

unmatched() {
    kcompat trace --fail-on-loss --duration 1ms "$@"
}
attempt device unmatched --probe mad --device mlx5_9 -o device.jsonl
attempt interface unmatched --probe mad --device kcnet0
attempt only unmatched --probe perf --only resets
attempt contained unshare --pid --fork --mount-proc kcompat trace --fail-on-loss --probe perf --pid 2 \
    -- perf-reader spin:1
