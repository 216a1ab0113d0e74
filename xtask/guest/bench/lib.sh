# shellcheck shell=bash
# Starts and stops the tracers. A script takes ROUNDS, and then the command of the newest bpftrace.
set -euo pipefail
# shellcheck disable=SC2034 # The scripts use it.
rounds=$1
newest=("${@:2}")

mkdir /run/lab/work
cp "$(dirname "$0")/perf.bt" "$(command -v kcompat)" /run/lab/work
cd /run/lab/work
trap 'rm -rf kcompat messages.fifo cache; cp -r . "$OUT"' EXIT
export KCOMPAT_CACHE=/run/lab/work/cache __BPFTRACE_NOTIFY_PROBES_ATTACHED=1
mkfifo messages.fifo

# start NAME OUTPUT: starts a tracer, and notes how many microseconds it takes to attach.
start() {
    local begun=${EPOCHREALTIME/./} line lines=
    case $1 in
    bpftrace) bpftrace -o "$2" perf.bt &>messages.fifo & ;;
    newest) "${newest[@]}" -o "$2" perf.bt &>messages.fifo & ;;
    empty) bpftrace -e 'kretfunc:vfs_read, kretfunc:__x64_sys_ioctl {}' &>messages.fifo & ;;
    perf) ./kcompat trace --probe perf --force -o "$2" 2>messages.fifo & ;;
    all) ./kcompat trace --fail-on-loss -o "$2" 2>messages.fifo & ;;
    esac
    tracer=$! running=$1
    exec 3<messages.fifo
    while read -r line <&3; do
        if [[ $line == tracing* || $line == __BPFTRACE* ]]; then
            echo $((${EPOCHREALTIME/./} - begun)) >>"$1.start"
            return
        fi
        lines+=$line$'\n'
    done
    echo "$1 did not start: $lines" >&2
    return 1
}

stop() {
    kill -INT "$tracer"
    until timeout 20 cat <&3 >summary; do
        [[ $running != perf && $running != all ]] || { echo "$running did not stop" >&2 && return 1; }
        # bpftrace misses a signal that arrives while it is not polling.
        kill -INT "$tracer"
    done
    wait "$tracer" || { cat summary >&2 && return 1; }
}
