# The Debian packages, from installation to purge. Runs in the box, where /job holds them.
# shellcheck shell=bash source-path=SCRIPTDIR source=checks.bash
. /box/checks.bash

# The triggers of this machine's other packages expect its own /etc.
dpkg --no-triggers --install ./*.deb
ldconfig -X
systemctl -q is-enabled xportd
systemctl -q is-active xportd
try_example /usr/share/doc/libxportclient-dev/examples/pingpong.c

echo "== an upgrade keeps the settings, the socket and a stream"
printf '[net]\npeer_timeout = 1min\n' >/etc/xportd.conf
daemon=$(property MainPID)
socket=$(systemctl show -p InvocationID xportd.socket)
xportctl recv 7000 >/tmp/got &
{
    echo before
    eventually grep -q before /tmp/got
    dpkg --no-triggers --install xportd_*.deb >&2
    echo after
} | xportctl send local:7000
wait $!
[[ $(</tmp/got) == $'before\nafter' ]]
[[ $(property MainPID) != "$daemon" ]]
[[ $(systemctl show -p InvocationID xportd.socket) == "$socket" ]]
grep -q 1min /etc/xportd.conf

echo "== a purge stops the service"
dpkg --no-triggers --purge xportd
fails pgrep -x xportd
fails systemctl -q is-active xportd.socket
[[ ! -e /etc/xportd.conf ]]
