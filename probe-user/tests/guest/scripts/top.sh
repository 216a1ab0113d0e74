#!/bin/bash
# Runs `top` in tmux, and saves the screen after each step.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/lib.sh"

tmux() {
    command tmux -S /run/lab/tmux "$@"
}

# shows NAME PATTERN: saves the screen as NAME.txt, and succeeds if a line matches.
shows() {
    tmux capture-pane -p >"$1.txt" && grep -q "$2" "$1.txt"
}

hides() {
    shows "$1" Resets && ! grep -q "$2" "$1.txt"
}

attempt piped kcompat top

# shellcheck disable=SC2016 # The terminal's shell expands it.
tmux -f /dev/null new-session -d -x 170 -y 40 \
    'echo before; stty -g >modes.txt; kcompat top --probe mad,hwstats; echo "status $?"; stty -g >>modes.txt; echo after; sleep 600'
await shows empty tracing

port=/sys/class/infiniband/kctest0/ports/1
# A name with an escape sequence, which must not reach the terminal.
cp "$(command -v cat)" $'/run/lab/c\e[2Jat'
for _ in 1 2 3; do
    $'/run/lab/c\e[2Jat' $port/counters/port_rcv_packets >value.txt
done
set_device fail_errno 5
cat $port/hw_counters/small 2>/dev/null || true
set_device fail_errno 0
reset_wait 2002
await shows full 'Resets (1)'

tmux send-keys Tab Tab Tab Enter
await hides zoomed Readers
tmux send-keys Enter
tmux resize-window -x 30 -y 12
await shows small Readers

tmux resize-window -x 80 -y 24
tmux send-keys q
await shows ended after
