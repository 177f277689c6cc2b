# For tests that use xport as a user does, in a scratch folder outside the checkout.
# shellcheck shell=bash
set -Eeuo pipefail
trap 'echo "failed, line $LINENO: $BASH_COMMAND"' ERR

# shellcheck disable=SC2034
source=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
scratch=$(mktemp -d)
daemon=
export XPORT_SOCKET=$scratch/xportd.sock
unset LD_LIBRARY_PATH PYTHONPATH

# SIGUSR1 ends the keeper too.
stop_daemon() {
    if [[ $daemon ]]; then kill -USR1 "$daemon" && wait "$daemon"; fi
    daemon=
}
trap 'stop_daemon; rm -rf "$scratch"' EXIT
cd "$scratch"

skip() {
    echo "skipped: $*"
    exit 77
}

# Shows a command's output only if it fails.
quietly() {
    "$@" >"$scratch/quiet.log" 2>&1 || { tail -n 150 "$scratch/quiet.log" && return 1; }
}

# usage: start_daemon COMMAND...
start_daemon() {
    "$@" -c /dev/null -o net.key_file=/dev/null -o daemon.log_level=warning &
    daemon=$!
    until [[ -S $XPORT_SOCKET ]]; do
        kill -0 "$daemon"
        sleep 0.02
    done
}

# usage: play_pingpong COMMAND...
play_pingpong() {
    timeout 60 "$@" 7000 &
    timeout 60 "$@" local:7000
    wait $!
}
