# An installation from source, as the README gives it. Runs in the box, where /job has the history.
# shellcheck shell=bash source-path=SCRIPTDIR source=checks.bash
. /box/checks.bash

git clone -q file:///job/xport.git /root/xport
cd /root/xport
# Unoptimised only to save time.
meson setup build -Doptimization=0 >/dev/null
meson install -C build --quiet
cmp etc/xportd.conf /etc/xportd.conf

echo "# mine" >/etc/xportd.conf
meson install -C build --quiet
[[ $(</etc/xportd.conf) == "# mine" ]]

cp libclient/examples/pingpong.c /tmp
cd / && rm -r /root/xport
systemctl enable --now xportd.socket xportd
try_example /tmp/pingpong.c
[[ $(python3 /job/job.py) == /usr/local/* ]]
