#!/bin/bash
# Resets and reads counters from jobs, pods and services, which are gone before the tracers look.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

v2=/sys/fs/cgroup v1=/run/lab/v1
container=$(printf 'ab%.0s' {1..32})
pod=kubepods-besteffort-pod0d5c3f1e_7a42_4b8e_9c11_5f2a6e8d9b30.slice
file=/sys/class/infiniband/kctest0/ports/1/counters/symbol_error

# enter CGROUP: moves this shell.
enter() {
    mkdir -p "$1"
    echo $BASHPID >"$1/cgroup.procs"
}

# reset_in CGROUP UID NAME: resets as a child of `launcher`, with NAME as its first word.
reset_in() (
    enter "$1"
    printf launcher >/proc/$BASHPID/comm
    # shellcheck disable=SC2016 # The inner shell expands these.
    setpriv --reuid "$2" bash -c 'exec -a "$0" perfquery "$@"' "$3" -C kctest0 -P 1 -t 5000 -R 2001 1 0x10000 &
    echo "{\"pid\": $!, \"ppid\": $BASHPID, \"uid\": $2}" >>resets.lines
    wait $!
)

mkdir $v1
mount -t cgroup -o freezer none $v1
chmod 666 /dev/infiniband/umad*

start host --probe mad,perf --metrics 9879 --log-resets
(
    enter $v2/tracer
    exec unshare --pid --fork --mount-proc --cgroup kcompat trace --probe mad,perf -o contained.jsonl \
        --metrics 9880 --metrics-perf-values
) >contained.out 2>contained.err &
tracers[contained]=$!
start only --probe mad --only resets --metrics 9881
ready
contained=$(child_of "${tracers[contained]}")

kill -STOP "${tracers[host]}" "$contained"
reset_in $v2/system.slice/slurmstepd.scope/job_42/step_0/user/task_0 1001 perfquery
reset_in "$v2/kubepods.slice/kubepods-besteffort.slice/$pod/cri-containerd-$container.scope" 1002 'a secret'
reset_in $v2/user.slice/user-0.slice/session-3.scope 0 "$(printf 'x%.0s' {1..5000})"
reset_in $v1/slurm/uid_1003/job_43/step_batch 1003 perfquery

# One process, which changes its cgroup, and then its user and program.
(
    enter $v2/system.slice/first.service
    for _ in {1..20}; do read -r <$file; done
    enter $v2/system.slice/second.service
    read -r <$file
    exec setpriv --reuid 1004 cat $file >/dev/null
)
perf-reader spin:1
find $v2/{system,kubepods,user}.slice $v1/slurm -depth -type d -delete
kill -CONT "${tracers[host]}" "$contained"

await has_metric host 'kcompat_reads_total.*perf-reader'
await has_metric contained 'kcompat_reads_total.*perf-reader' 9880
await has_metric only 'kcompat_reads_total.*"cat"' 9881
kill -INT "$contained"
ended contained
stop
stat -c %a host.jsonl >mode.txt
