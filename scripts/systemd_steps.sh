#!/usr/bin/env bash
# One step of systemd_check.sh, inside its container.
set -Eeuo pipefail
[ -e /src/earlier ] || { echo "only systemd_check.sh runs this" >&2; exit 1; }
trap 'echo "FAILED at line $LINENO: $BASH_COMMAND"; journalctl --unit aqgate --lines 30 --no-pager' ERR
export PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels PIP_NO_COMPILE=0 TRIAL_SECONDS=10
settings=/etc/aqgate/aqgate.env

aq() { runuser -u aqgate -- aqgate "$@"; }
rows() { aq export --by window | tail -n +2; }
process() { systemctl show --property=MainPID --value aqgate; }
fails() { ! "$@"; }
says() { grep -- "$1" >/dev/null; }
format() {
    runuser -u aqgate -- python3 -c 'import sqlite3
print(*sqlite3.connect("file:/var/lib/aqgate/store.sqlite?mode=ro", uri=True).execute("PRAGMA user_version").fetchone())'
}
has_format() { [ "$(format)" = "$1" ]; }

eventually() {
    for _ in $(seq 60); do
        "$@" && return
        sleep 1
    done
    return 1
}

has_more_rows_than() { [ "$(rows 2>/dev/null | wc -l)" -gt "$1" ]; }
stores_and_publishes() {
    mosquitto_sub -h 127.0.0.1 -t aqgate/pi/nodes/a/reading -C 1 -W 60 | grep '"pm25"' | fails says not_stored
    eventually has_more_rows_than 0
    eventually has_more_rows_than "$(rows | wc -l)"
}
still_has() { rows | cut -d, -f1-5 | sort | comm -13 - <(cut -d, -f1-5 "$1" | sort) | fails says .; }
set_state_dir() { sed -i "s|^AQGATE_STATE_DIR=.*|AQGATE_STATE_DIR=$1|" $settings; }

install_earlier() {
    mkdir /srv/node
    echo '{"pm25_cf1": 20, "rh_pct": 50}' >/srv/node/json
    printf '%s\n' '[Service]' 'ExecStart=python3 -m http.server --bind 127.0.0.1 --directory /srv/node 8000' \
        'StandardError=null' '[Install]' 'WantedBy=multi-user.target' >/etc/systemd/system/node.service
    systemctl enable --quiet --now node mosquitto
    /src/earlier/systemd/install.sh
    printf 'AQGATE_%s\n' ID=pi WINDOW_SECONDS=1 NODES__A__URL=http://127.0.0.1:8000/json NODES__A__POLL_SECONDS=0.3 >>$settings
    systemctl restart aqgate
    stores_and_publishes
}

roll_back() {
    before=$(readlink /opt/aqgate/current)
    rows >/root/rows
    fails /src/dying/systemd/install.sh 2>/root/said
    says "the former one is back" </root/said
    [ "$(readlink /opt/aqgate/current)" = "$before" ]
    cmp /src/earlier/systemd/aqgate.service /etc/systemd/system/aqgate.service
    has_format 1
    still_has /root/rows
    stores_and_publishes
}

upgrade() {
    rows >/root/rows
    /src/new/systemd/install.sh
    aqgate --version | says '^aqgate [0-9]'
    eventually has_format 2
    still_has /root/rows
    stores_and_publishes
    journalctl --identifier aqgate | says "reading a at"
    aq check
}

watchdog() {
    mkdir -p /run/systemd/system/aqgate.service.d
    printf '[Service]\nWatchdogSec=6\nTimeoutAbortSec=2\n' >/run/systemd/system/aqgate.service.d/short.conf
    systemctl daemon-reload
    systemctl restart aqgate
    first=$(process)
    sleep 14
    [ "$(process)" = "$first" ]
    kill -STOP "$first"
    eventually fails test -e "/proc/$first"
    stores_and_publishes
    rm -r /run/systemd/system/aqgate.service.d
    systemctl daemon-reload
}

run_as_root() {
    systemctl stop aqgate
    (umask 077 && timeout --preserve-status 5 aqgate run 2>/dev/null && aqgate node place a --site roof)
    find /var/lib/aqgate ! -user aqgate | fails says .
    systemctl start aqgate
    stores_and_publishes
}

other_disk() {
    install -d -o aqgate /mnt/ssd/aqgate /data/aqgate
    set_state_dir /mnt/ssd/aqgate
    systemctl restart aqgate
    stores_and_publishes
    set_state_dir /data/aqgate
    fails systemctl restart aqgate 2>/dev/null
    journalctl --unit aqgate | says "the service may not write in /data/aqgate"
    fails aq check >/root/said 2>&1
    says "FAIL  state folder: the service may not write" </root/said
    set_state_dir /home/aqgate-data
    /src/new/systemd/install.sh
    stores_and_publishes
    aq check >/dev/null
    rows >/root/rows
}

after_reboot() {
    systemctl is-active --quiet aqgate
    still_has /root/rows
    stores_and_publishes
}

stay_disabled() {
    systemctl disable --quiet --now aqgate
    /src/new/systemd/install.sh
    fails systemctl is-enabled --quiet aqgate
    fails systemctl is-active --quiet aqgate
    systemctl start aqgate
    stores_and_publishes
}

uninstall() {
    /src/new/systemd/install.sh --uninstall
    fails systemctl is-active --quiet aqgate
    find /opt /etc/systemd /usr/local/bin -name 'aqgate*' | fails says .
    [ -s $settings ]
    [ -s /home/aqgate-data/store.sqlite ]
}

install_anew() {
    /src/new/systemd/install.sh
    systemctl is-enabled --quiet aqgate
    still_has /root/rows
    stores_and_publishes
}

"$1"
echo "ok: $1"
