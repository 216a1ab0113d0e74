#!/bin/bash
# Runs `trace` with each way of stopping it, with its flags, and with reduced privileges.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

trace() {
    kcompat trace --probe uverbs "$@"
}

mkfifo go
bash -c 'read -r <go; exec uverbs-reader read:4' >chosen.lines &
chosen=$!
start terminated --probe uverbs
start killed --probe uverbs
start counted --probe uverbs --count 2
start pid --probe uverbs --pid $chosen
ready
uverbs-reader read:1 read:2 read:3 >readers.lines
echo >go
wait $chosen
rm go
kill -TERM "${tracers[terminated]}"
ended terminated
await grep -q '"pid":'$chosen killed.jsonl
kill -KILL "${tracers[killed]}"
ended killed 2>/dev/null
ended counted
stop
has_no_tables() {
    [ -z "$(call_tables)" ]
}
await has_no_tables
bpftool --json prog list >programs.json

attempt existing trace -o killed.jsonl
attempt table trace -- uverbs-reader --quiet cached:9 early
attempt stream trace --format jsonl -- sh -c 'echo noise; uverbs-reader --quiet read:1; exit 7'
attempt missing trace -- no-such-command
echo old >timed.jsonl
attempt timed trace --duration 100ms -o timed.jsonl --force

attempt doctor kcompat doctor --format json --report text=doctor.txt
attempt nobody as_nobody -all trace
attempt nobody-doctor as_nobody -all doctor --format json
attempt only-bpf as_nobody +bpf trace
attempt only-perfmon as_nobody +perfmon trace
# Above 2, Debian's kernels open perf events, and so kprobes, only to CAP_SYS_ADMIN.
echo 2 >/proc/sys/kernel/perf_event_paranoid
# Before Linux 5.11, which also gave modules their BTF, maps count as locked memory.
[ -e /sys/kernel/btf/ib_core ] || ulimit -l unlimited
attempt least as_nobody +bpf,+perfmon doctor --format json

mount -t tmpfs tmpfs /sys/kernel/btf
attempt no-btf kcompat trace
attempt no-btf-check kcompat check -k host
attempt no-btf-doctor kcompat doctor
attempt no-btf-show kcompat show rdma_port_counter
umount /sys/kernel/btf

# Last, because it cannot be undone.
echo confidentiality >/sys/kernel/security/lockdown
attempt locked kcompat doctor --probe perf --format json
attempt locked-trace kcompat trace --probe perf -- perf-reader spin:1
