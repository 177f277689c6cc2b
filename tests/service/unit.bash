# The service under the real systemd. Runs in the box, where /job/stage holds an installation.
# shellcheck shell=bash source-path=SCRIPTDIR source=checks.bash
. /box/checks.bash

configure() {
    printf '%s\n' "$@" >/etc/xportd.conf
}

key_count_is() {
    [[ $(xportctl status --json | jq '.network.keys | length') == "$1" ]]
}

stored_count_is() {
    [[ $(property NFileDescriptorStore) == "$1" ]]
}

runs_other_than() {
    [[ $(property MainPID) != "$1" ]] && systemctl -q is-active xportd
}

as_user() {
    setpriv --reuid 1234 --regid 1234 "$@"
}

on_peer() {
    XPORT_SOCKET=/run/peer/xportd.sock "$@"
}

it_starts_with_no_key_and_no_edit() {
    systemctl start xportd
    xportctl status
    [[ $(ps -o user= "$(property MainPID)") == xport ]]
    [[ -z $(ss -Hlun) ]]
    eventually logged 'is ready' -p info..info
    fails pgrep -x xport-keeper
}

it_is_confined() {
    systemd-analyze verify --man=no xportd.service
    systemd-analyze security --offline=yes --threshold=25 "$(property FragmentPath)" | tail -n 1
}

its_socket_starts_it() {
    systemctl stop xportd 2>/dev/null
    fails systemctl -q is-active xportd
    xportctl status >/dev/null
    systemctl -q is-active xportd
}

group_and_mode_decide_who_attaches() {
    fails as_user --clear-groups xportctl status
    as_user --groups xport xportctl status >/dev/null
    configure '[control]' 'group = users'
    systemctl reload xportd
    fails as_user --groups xport xportctl status
    as_user --groups users xportctl status >/dev/null
    configure '[control]' 'mode = 0666'
    systemctl stop xportd.socket
    systemctl start xportd
    as_user --clear-groups xportctl status >/dev/null
}

it_reads_the_key_that_root_made() {
    xportctl keygen /etc/xportd.key
    systemctl reload xportd
    key_count_is 1
    xportctl keygen - >>/etc/xportd.key
    systemctl reload xportd
    key_count_is 2
    [[ $(stat -c '%U %a' /etc/xportd.key) == 'root 600' ]]
    fails as_user --groups xport cat /run/xportd/key
}

a_bad_file_fails_a_reload_and_changes_nothing() {
    local daemon
    daemon=$(property MainPID)

    configure '[net]' 'prot = 1'
    fails systemctl reload xportd
    eventually logged 'xportd.conf:2: net.prot: .* net.port' -p err
    configure '[net]' 'port = 1111'
    systemctl reload xportd
    eventually logged 'net.port has changed, and needs a restart' -p warning
    [[ $(property MainPID) == "$daemon" ]]
    key_count_is 2
}

an_exposed_key_fails_a_start_once() {
    chmod 644 /etc/xportd.key
    fails systemctl restart xportd
    eventually logged '/etc/xportd.key: others can read' -p err
    systemctl -q is-failed xportd
    chmod 600 /etc/xportd.key
    systemctl start xportd
}

# usage: start_stream NAME ADDRESS [WRAPPER OF THE SENDER] [WRAPPER OF THE RECEIVER]
start_stream() {
    ${4:-} xportctl recv "${2#*:}" >"/tmp/$1.got" &
    streams+=($!)
    until [[ -e /tmp/enough ]]; do head -c 100000 /dev/urandom && sleep 0.002; done |
        tee "/tmp/$1.sent" | ${3:-} xportctl send "$2" &
    streams+=($!)
}

has_grown() {
    (($(stat -c %s "$1") > $2))
}

await_traffic() {
    for got in /tmp/{local,in,out}.got; do
        eventually has_grown "$got" $(($(stat -c %s "$got") + 300000))
    done
}

# Each argument is "restart" or a signal.
stream_through() {
    local streams=() daemon

    rm -f /tmp/enough
    truncate -s 0 /tmp/{local,in,out}.got
    start_stream local local:7001
    start_stream in 127.0.0.1:7002 on_peer
    start_stream out 127.0.0.2:7003 '' on_peer
    for way; do
        await_traffic
        daemon=$(property MainPID)
        if [[ $way == restart ]]; then systemctl restart xportd; else kill "-$way" "$daemon"; fi
        eventually runs_other_than "$daemon"
    done
    await_traffic
    touch /tmp/enough
    for stream in "${streams[@]}"; do wait "$stream"; done
    for name in local in out; do cmp /tmp/$name.sent /tmp/$name.got; done
}

amend_unit() {
    mkdir -p /etc/systemd/system/xportd.service.d
    printf '%s\n' '[Service]' "$@" >/etc/systemd/system/xportd.service.d/override.conf
    systemctl daemon-reload
    systemctl stop xportd.socket
    systemctl start xportd
}

no_way_of_restarting_loses_anything() {
    local idle_count

    configure '[net]' 'listen = 127.0.0.1' '[shm]' 'fbox_max = 0'
    amend_unit WatchdogSec=3s
    on_peer xportd -c /dev/null -o net.listen=127.0.0.2 &
    eventually on_peer xportctl status >/dev/null 2>&1
    idle_count=$(property NFileDescriptorStore)
    stream_through restart KILL TERM restart KILL STOP
    logged 'Watchdog timeout'
    eventually stored_count_is "$idle_count"
}

the_keeper_can_stand_in_for_the_store() {
    amend_unit Environment=FDSTORE=0 KillMode=process
    stream_through restart KILL
    stored_count_is 0
    amend_unit
    eventually fails pgrep -u xport -r S,R -x xport-keeper
}

a_healthy_daemon_feeds_the_watchdog() {
    local daemon
    daemon=$(property MainPID)

    sleep 4
    [[ $(property MainPID) == "$daemon" ]]
}

has_backlog() {
    [[ $(xportctl status) == *:7009* ]]
}

a_stop_drains_for_a_bounded_time_and_logs_the_rest() {
    configure '[daemon]' 'drain_timeout = 300ms' '[net]' 'listen = 127.0.0.1'
    systemctl restart xportd
    echo unwanted | xportctl send 127.0.0.3:7009 &
    eventually has_backlog
    systemctl stop xportd.socket
    eventually logged 'port 7009.*bytes undelivered' -p warning
    [[ $(property Result) == success ]]
    fails wait $!
    stored_count_is 0
    fails xportctl status
}

cp -a stage/. /
ldconfig -X
systemd-sysusers
systemctl daemon-reload
for behaviour in \
    it_starts_with_no_key_and_no_edit \
    it_is_confined \
    its_socket_starts_it \
    group_and_mode_decide_who_attaches \
    it_reads_the_key_that_root_made \
    a_bad_file_fails_a_reload_and_changes_nothing \
    an_exposed_key_fails_a_start_once \
    no_way_of_restarting_loses_anything \
    a_healthy_daemon_feeds_the_watchdog \
    the_keeper_can_stand_in_for_the_store \
    a_stop_drains_for_a_bounded_time_and_logs_the_rest; do
    echo "== $behaviour, after ${SECONDS}s"
    $behaviour
done
