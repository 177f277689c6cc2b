# From the packages of 0.1.0, with an edited configuration and a key, to today's. Runs in the box,
# where /job holds the new packages and /job/old the old ones.
# shellcheck shell=bash source-path=SCRIPTDIR source=checks.bash
. /box/checks.bash || exit

network() {
    xportctl status --json | jq -c '.network | [.port, .keys]'
}

# With no policy-rc.d in their way, the packages start and restart the service themselves.
rm -f /usr/sbin/policy-rc.d
dpkg --no-triggers --install old/*.deb
ldconfig -X
sed -i 's/^#port = 7476/port = 7500/; s/^#peer_timeout = .*/peer_timeout = 2min  # slow switch/
        s/^#memory = .*/memory = 1GiB/' /etc/xportd.conf
xportctl keygen /etc/xportd.key
systemctl restart xportd
before=$(network)
[[ $before == '[7500,["'* && $(xportd --version) == "xportd 0.1.0" ]]
sha256sum /etc/xportd.conf /etc/xportd.key >/tmp/sums
try_example /usr/share/doc/libxportclient-dev/examples/pingpong.c
cp /tmp/pingpong /tmp/old-pingpong
/tmp/old-pingpong 7100 >/tmp/old-client.log 2>&1 &
old_client=$!
eventually bash -c 'xportctl status | grep -w 7100'

echo "== the upgrade"
dpkg --no-triggers --force-confold --install ./*.deb
ldconfig -X
eventually systemctl -q is-active xportd
[[ $(readlink "/proc/$(property MainPID)/exe") == /usr/sbin/xportd && $(xportd --version) != *0.1.0 ]]
sha256sum --check --quiet /tmp/sums
[[ $(network) == "$before" ]]
xportd --print-config >/tmp/settings
grep -q '^peer_timeout = 2min$' /tmp/settings
grep -q '^memory = 1GiB$' /tmp/settings

echo "== a program that still runs the old library hears of the loss, and its port is free"
eventually fails kill -0 $old_client
fails wait $old_client
grep "state went away" /tmp/old-client.log
xportctl recv 7100 >/tmp/got &
echo hello | xportctl send local:7100
wait $!

echo "== a program built for 0.1.0 runs on the new library"
/tmp/old-pingpong 7000 &
/tmp/old-pingpong local:7000
wait $!
