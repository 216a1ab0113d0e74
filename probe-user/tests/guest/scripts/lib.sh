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

# await COMMAND...: retries COMMAND until it succeeds, for up to ten minutes.
await() {
    local deadline=$((SECONDS + 600))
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

# scrape NAME [PORT]: saves the metrics as NAME.prom.
scrape() {
    busybox wget -qO- "http://127.0.0.1:${2:-9879}/metrics" >"$1.prom" 2>/dev/null
}

# has_metric NAME PATTERN [PORT]: scrapes, and succeeds if a line matches.
has_metric() {
    scrape "$1" "${3:-}" && grep -q "$2" "$1.prom"
}

# as_nobody CAPABILITIES ARGUMENT...: runs kcompat as another user.
as_nobody() {
    local capabilities=$1
    shift
    # The host's folders may be closed to other users.
    [ -e /run/lab/kcompat ] || cp "$(command -v kcompat)" /run/lab/kcompat
    setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps "$capabilities" \
        --ambient-caps "$capabilities" /run/lab/kcompat "$@"
}

# reset_wait LID [FLAG...]: resets PortXmitWait of a LID's port, from kctest0's first port.
reset_wait() {
    perfquery --Ca kctest0 --Port 1 --timeout 5000 "${@:2}" -R "$1" $(($1 % 1000)) 0x10000
}

# child_of PID: prints the pid of a process's only child.
child_of() {
    tr -d ' ' <"/proc/$1/task/$1/children"
}
