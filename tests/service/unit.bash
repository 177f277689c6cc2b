# The service under the real systemd. Runs in the box, where /job/stage holds an installation.
# shellcheck shell=bash source-path=SCRIPTDIR source=checks.bash
. /box/checks.bash

configure() {
    printf '%s\n' "$@" >/etc/xportd.conf
}

key_count_is() {
    [[ $(xportctl status --json | jq '.network.keys | length') == "$1" ]]
}

keeper_pid() {
    systemctl show --value -p MainPID xport-keeper.service
}

stored_count() {
    find "/proc/$(keeper_pid)/fd" -lname 'socket:*' -o -lname '/memfd:*' | wc -l
}

stored_count_is() {
    [[ $(stored_count) == "$1" ]]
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
    grep -q '/xport-keeper.service$' "/proc/$(keeper_pid)/cgroup"
    [[ $(pgrep -x xport-keeper) == "$(keeper_pid)" ]]
    [[ $(ps -o user= "$(keeper_pid)") == xport ]]
}

it_is_confined() {
    local unit

    systemd-analyze verify --man=no {xportd,xport-keeper}{,@test}.service
    for unit in xportd xport-keeper; do
        systemd-analyze security --offline=yes --threshold=25 \
            "$(systemctl show --value -p FragmentPath $unit)" | tail -n 1
    done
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

replace_keeper() {
    local keeper
    keeper=$(keeper_pid)

    "$@" xport-keeper.service
    # An attach waits until the new keeper is filled.
    eventually fails grep -qs keeper "/proc/$keeper/comm"
    xportctl bench --duration 1ms >/dev/null
}

# Each argument is "restart", a signal, or "keeper-" and a verb of systemctl.
stream_through() {
    local streams=() daemon

    rm -f /tmp/enough
    truncate -s 0 /tmp/{local,in,out}.got
    start_stream local local:7001
    start_stream in 127.0.0.1:7002 on_peer
    start_stream out 127.0.0.2:7003 '' on_peer
    for way; do
        await_traffic
        if [[ $way == keeper-* ]]; then
            replace_keeper systemctl "${way#*-}"
            continue
        fi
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
    idle_count=$(stored_count)
    stream_through restart KILL TERM restart KILL STOP
    logged 'Watchdog timeout'
    eventually stored_count_is "$idle_count"
    fails logged 'left-over'
}

the_keeper_may_die_or_be_restarted_too() {
    stream_through keeper-kill KILL keeper-restart restart
}

boost_is() {
    [[ $(property CPUWeight) == "$2" ]]
    # The daemon's own part needs a limit that not every machine lets the box raise.
    if [[ -e /proc/self/autogroup ]] && grep -q 'Max nice priority *40' "/proc/$(property MainPID)/limits"; then
        grep -q "nice $((-$1))\$" "/proc/$(property MainPID)/autogroup"
    fi
}

boost_counts_between_groups() {
    boost_is 5 305
    printf '%s\n' '[daemon]' 'boost = 10' >>/etc/xportd.conf
    systemctl reload xportd
    systemctl daemon-reload
    boost_is 10 931
}

on() {
    XPORT_SOCKET=/run/xport/xportd@$1.sock "${@:2}"
}

two_instances_run_side_by_side() {
    local name port=7480 daemon receiver

    for name in red blue; do
        printf '[net]\nport = %s\n' $((++port)) >/etc/xportd@$name.conf
        systemctl start xportd@$name
        [[ $(on $name xportctl status) == *"no key in /etc/xportd@$name.key"* ]]
        xportctl keygen /etc/xportd@$name.key >/dev/null
        systemctl reload xportd@$name
        [[ $(on $name xportctl status --json | jq .network.port) == "$port" ]]
    done
    [[ $({ on red xportctl status --json && on blue xportctl status --json && xportctl status --json; } |
        jq -s '[.[].network.keys[0]] | unique | length') == 3 ]]

    # Each has its own port 7000, and its own keeper.
    on red xportctl recv 7000 >/tmp/red.got &
    receiver=$!
    on blue xportctl recv 7000 >/tmp/blue.got &
    echo blue | on blue xportctl send local:7000
    wait $!
    daemon=$(systemctl show --value -p MainPID xportd@red)
    {
        echo before
        eventually grep -qs before /tmp/red.got
        systemctl stop xportd@blue.socket
        eventually fails systemctl -q is-active xport-keeper@blue.service
        [[ $(systemctl show --value -p MainPID xportd@red) == "$daemon" ]]
        systemctl restart xportd@red
        echo after
    } | on red xportctl send local:7000
    wait $receiver
    [[ $(</tmp/red.got) == $'before\nafter' && $(</tmp/blue.got) == blue ]]
    systemctl stop xportd@red.socket
}

# An endpoint takes two descriptors, and the box can have no higher limit than this machine gives it.
the_shipped_units_hold_ten_thousand_endpoints() {
    local limit thousands

    limit=$(awk '/Max open files/ { print $4 }' "/proc/$(property MainPID)/limits")
    thousands=$((limit / 2200 < 10 ? limit / 2200 : 10))
    ./crowd $thousands 'bash -ec "time systemctl daemon-reload; time systemctl restart xportd"'
    logged "took over ${thousands}000 endpoints"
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
    eventually fails systemctl -q is-active xport-keeper.{service,socket}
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
    the_shipped_units_hold_ten_thousand_endpoints \
    group_and_mode_decide_who_attaches \
    it_reads_the_key_that_root_made \
    a_bad_file_fails_a_reload_and_changes_nothing \
    an_exposed_key_fails_a_start_once \
    no_way_of_restarting_loses_anything \
    a_healthy_daemon_feeds_the_watchdog \
    the_keeper_may_die_or_be_restarted_too \
    boost_counts_between_groups \
    two_instances_run_side_by_side \
    a_stop_drains_for_a_bounded_time_and_logs_the_rest; do
    echo "== $behaviour, after ${SECONDS}s"
    $behaviour
done
