# For the scripts that run in the box. Any command that fails ends the test.
# shellcheck shell=bash
set -Eeuo pipefail
trap 'echo "failed, line $LINENO: $BASH_COMMAND"; journalctl --no-pager -n 40 -u xportd' ERR

# Polls a command until it succeeds.
eventually() {
    local deadline=$((SECONDS + 60))

    until "$@"; do
        ((SECONDS < deadline))
        sleep 0.05
    done
}

fails() {
    ! "$@"
}

# Whether the service's journal matches a pattern. Further arguments go to journalctl.
logged() {
    [[ $(journalctl -u xportd -o cat "${@:2}") =~ $1 ]]
}

property() {
    systemctl show --value -p "$1" xportd.service
}

# Builds the ping-pong example from the given source as a user would, and passes messages.
try_example() {
    # shellcheck disable=SC2046
    cc -o /tmp/pingpong "$1" $(pkg-config --cflags --libs xportclient)
    /tmp/pingpong 7000 &
    /tmp/pingpong local:7000
    wait $!
}
