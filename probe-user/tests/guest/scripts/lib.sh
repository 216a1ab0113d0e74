# shellcheck shell=bash
# Helpers for the guest scripts. A script writes files, and its Rust test makes the assertions.
set -euo pipefail

# The host's folder is slow to write to, so the files go there at the end.
mkdir /run/lab/work
cd /run/lab/work
trap 'cp -r . "$OUT"' EXIT
export KCOMPAT_CACHE=/run/lab/cache

declare -A tracers
parameters=/sys/module/kctest/parameters

# set_device PARAMETER VALUE
set_device() {
    echo "$2" >"$parameters/$1"
}

# attempt NAME COMMAND...: runs COMMAND, and writes NAME.out, NAME.err and NAME.status.
attempt() {
    local name=$1 status=0
    shift
    "$@" >"$name.out" 2>"$name.err" || status=$?
    echo $status >"$name.status"
}

# await COMMAND...: retries COMMAND until it succeeds, for up to five minutes.
await() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < deadline)) || { echo "timed out waiting for: $*" >&2 && exit 1; }
        sleep 0.5
    done
}

has_sleepers() {
    [ "$(<$parameters/sleepers)" = "$1" ]
}

# start NAME FLAG...: records into NAME.jsonl, in the background.
start() {
    local name=$1
    shift
    : >"$name.err"
    kcompat trace -o "$name.jsonl" "$@" >"$name.out" 2>"$name.err" &
    tracers[$name]=$!
}

is_tracing() {
    kill -0 "${tracers[$1]}" || { cat "$1.err" >&2 && exit 1; }
    grep -q ^tracing "$1.err"
}

# Waits until every tracer has attached its hooks.
ready() {
    local name
    for name in "${!tracers[@]}"; do
        await is_tracing "$name"
    done
}

# ended NAME: waits for a tracer to exit, and writes NAME.status.
ended() {
    local status=0
    wait "${tracers[$1]}" || status=$?
    echo $status >"$1.status"
    unset "tracers[$1]"
}

# Ends every tracer as Ctrl-C would.
stop() {
    local name
    kill -INT "${tracers[@]}"
    for name in "${!tracers[@]}"; do
        ended "$name"
    done
}

# Prints the id of each BPF map that holds in-flight calls.
call_tables() {
    bpftool map list | sed -nE 's/^([0-9]+): .* name (CALLS|REQUESTS) .*/\1/p'
}

# Prints a device's netlink index.
device_index() {
    rdma dev show "$1" | cut -d: -f1
}
