# The Debian packages, from installation to purge. Runs in the box, where /job holds them.
# shellcheck shell=bash source-path=SCRIPTDIR source=checks.bash
. /box/checks.bash

# The triggers of this machine's other packages expect its own /etc.
dpkg --no-triggers --install ./*.deb
ldconfig -X
systemctl -q is-enabled xportd.service
systemctl -q is-enabled xportd.socket
# This machine's policy-rc.d may forbid packages to start or stop anything. So the test does that
# itself, and reads what they would have done.
dpkg-deb --info xportd_*.deb postinst >/tmp/postinst
grep -q "deb-systemd-invoke start 'xportd.socket'" /tmp/postinst
grep -q "deb-systemd-invoke ._dh_action 'xportd.service' >" /tmp/postinst
dpkg-deb --info xportd_*.deb prerm | grep "deb-systemd-invoke stop 'xport-keeper.socket'"
systemctl start xportd
try_example /usr/share/doc/libxportclient-dev/examples/pingpong.c
[[ $(python3 /job/job.py) == /usr/lib/python3/dist-packages/xport/* ]]

echo "== an upgrade keeps the settings, the socket and a stream"
printf '[net]\npeer_timeout = 1min\n' >/etc/xportd.conf
daemon=$(property MainPID)
socket=$(systemctl show -p InvocationID xportd.socket)
xportctl recv 7000 >/tmp/got &
{
    echo before
    eventually grep -qs before /tmp/got
    dpkg --no-triggers --install xportd_*.deb >&2
    systemctl restart xportd
    echo after
} | xportctl send local:7000
wait $!
[[ $(</tmp/got) == $'before\nafter' ]]
[[ $(property MainPID) != "$daemon" ]]
[[ $(systemctl show -p InvocationID xportd.socket) == "$socket" ]]
grep -q 1min /etc/xportd.conf

echo "== a purge leaves nothing"
systemctl stop xportd.socket
dpkg --no-triggers --purge xportd
fails systemctl -q is-enabled xportd.socket
[[ ! -e /etc/xportd.conf ]]
