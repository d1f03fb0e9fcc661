#!/bin/sh
# Installs, upgrades or removes aqgate as a service on 64-bit Raspberry Pi OS:
#
#     sudo systemd/install.sh [--with-train | --uninstall]
#
# The settings, the store and the calibrations are never changed. A new release is built beside the installed one and
# then tried; if it does not keep running, the installed one comes back. DESTDIR installs under another root.
set -eu

source=$(cd "$(dirname "$0")/.." && pwd)
root=${DESTDIR:-}
home=$root/opt/aqgate
settings=$root/etc/aqgate/aqgate.env
unit=$root/etc/systemd/system/aqgate.service
drop_in=$unit.d/10-state-folder.conf
command=$root/usr/local/bin/aqgate
usual_state=/var/lib/aqgate
trial_seconds=${TRIAL_SECONDS:-20}

fail() {
    echo "install.sh: $*" >&2
    exit 1
}

uninstall() {
    systemctl disable --quiet --now aqgate 2>/dev/null || true
    rm -rf "$home" "$command" "$unit" "$drop_in"
    rmdir "$unit.d" 2>/dev/null || true
    systemctl daemon-reload
    systemctl reset-failed aqgate 2>/dev/null || true
    echo "aqgate is removed. Its settings in /etc/aqgate, its state folder and the user aqgate are kept."
}

check_machine() {
    # Not uname: a Pi can run a 64-bit kernel under a 32-bit system.
    [ "$(getconf LONG_BIT)" = 64 ] ||
        fail "this is a 32-bit system, and onnxruntime has no build for 32-bit ARM; install 64-bit Raspberry Pi OS"
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "aqgate needs Python 3.11 or later, which comes with Raspberry Pi OS bookworm"
    python3 -c 'import ensurepip' 2>/dev/null || { apt-get update && apt-get install -y python3-venv; }
}

build() {
    chmod 755 "$release"
    python3 -m venv "$release"
    if [ "$1" = --with-train ] || [ -e "$home/current/with-train" ]; then
        "$release/bin/pip" install --quiet "${source}[train]"
        touch "$release/with-train"
    else
        "$release/bin/pip" install --quiet "$source"
    fi
    # While this is there, the daemon keeps the store in a format that the former release can open.
    [ -z "$former" ] || touch "$release/on-trial"
}

# Loads the new daemon, has it read the settings, and prints the state folder as the service will find it.
state_folder() {
    cd /
    HOME=$usual_state "$release/bin/python" -P -c '
import pathlib, sys
import gateway.daemon.loop, gateway.config.environment as environment
try:
    settings = environment.parse_settings(environment.read_env_file(pathlib.Path(sys.argv[1])))
except environment.InputError as error:
    sys.exit(str(error))
print(settings.state_dir if "state_dir" in settings.model_fields_set else sys.argv[2])' "$settings" "$usual_state"
}

make_user() {
    groupadd --force --system bluetooth
    id aqgate >/dev/null 2>&1 || useradd --system --user-group --home-dir $usual_state --shell /usr/sbin/nologin aqgate
    usermod --append --groups dialout,bluetooth aqgate
    chown root:aqgate "$settings"
    chmod 640 "$settings"
}

# Only what is aqgate's own changes hands, in case the folder holds other things too.
give_state_folder() {
    folder=$root$state
    case $state in
    *[!A-Za-z0-9/._+\ -]*) fail "AQGATE_STATE_DIR may hold only letters, digits, spaces and / . _ + -" ;;
    esac
    mkdir -p "$folder"
    if [ "$state" != $usual_state ] && [ ! -e "$folder/store.sqlite" ] && [ "$(stat -c %U "$folder")" != aqgate ] &&
        [ -n "$(find "$folder/" -mindepth 1 -maxdepth 1 ! -name lost+found ! -name models -print -quit)" ]; then
        fail "$state holds other files; set AQGATE_STATE_DIR to a folder of aqgate's own, such as $state/aqgate"
    fi
    chown aqgate:aqgate "$folder"
    for own in "$folder"/store.sqlite* "$folder/history" "$folder/calibrations" "$folder/models" "$folder"/node-log.*; do
        [ ! -e "$own" ] || chown -R -h aqgate:aqgate "$own"
    done
}

install_unit() {
    # A masked service stays masked.
    [ "$(readlink "$unit" || true)" = /dev/null ] || install -m 644 "$source/systemd/aqgate.service" "$unit"
    rm -f "$drop_in"
    [ "$state" != $usual_state ] || return 0
    mkdir -p "$unit.d"
    cat >"$drop_in" <<END
# Written by install.sh, from AQGATE_STATE_DIR.
[Unit]
RequiresMountsFor="$state"
[Service]
ProtectHome=tmpfs
BindPaths="$state"
ReadWritePaths="$state"
END
}

switch_to() {
    ln -sfn "$1" "$home/next"
    mv -T "$home/next" "$home/current"
    ln -sfn "$home/current/bin/aqgate" "$command"
    systemctl daemon-reload
}

# systemd restarts a daemon that dies, so it is the process that must stay the same.
keeps_running() {
    process=$(systemctl show --property=MainPID --value aqgate)
    echo "Trying the new release for $trial_seconds seconds."
    for _ in $(seq "$trial_seconds"); do
        sleep 1
        systemctl is-active --quiet aqgate || return 1
        [ "$(systemctl show --property=MainPID --value aqgate)" = "$process" ] || return 1
    done
}

go_back() {
    trap '' INT TERM HUP
    set +e
    journalctl --unit aqgate --lines 15 --no-pager --output cat >&2
    [ -z "$should_run" ] || systemctl stop aqgate
    rm -f "$drop_in"
    [ ! -e "$release/former.conf" ] || cp "$release/former.conf" "$drop_in"
    [ ! -e "$release/former.service" ] || cp --remove-destination -P "$release/former.service" "$unit"
    switch_to "$former"
    rm -rf "$release"
    systemctl reset-failed aqgate 2>/dev/null
    [ -z "$should_run" ] || systemctl restart aqgate
    fail "the new release did not keep running, so the former one is back, with all its data"
}

case "$*" in
"" | --with-train | --uninstall) ;;
*) fail "the options are --with-train, which adds training and refits, and --uninstall" ;;
esac
[ "$(id -u)" = 0 ] || fail "run it with sudo"
if [ "$*" = --uninstall ]; then
    uninstall
    exit
fi
check_machine

umask 022
mkdir -p "$home" "$root/etc/aqgate" "$root/etc/systemd/system" "$root/usr/local/bin"
former=$(readlink "$home/current" || true)
release=$(mktemp -d "$home/release-XXXXXX")
trap 'rm -rf "$release"' EXIT
trap 'exit 1' INT TERM HUP
build "$*"
[ -e "$settings" ] || install -m 600 "$source/systemd/aqgate.env.example" "$settings"
state=$(state_folder) || fail "the new release does not start, so the installed one stays"
make_user
give_state_folder

has_nodes=$(grep -iE '^ *(export +)?AQGATE_NODES__' "$settings" | head -n 1)
should_run=
if [ -z "$former" ] || systemctl is-enabled --quiet aqgate 2>/dev/null || systemctl is-active --quiet aqgate; then
    should_run=${has_nodes:+yes}
fi
if [ -n "$former" ]; then
    [ ! -e "$unit" ] || cp -P "$unit" "$release/former.service"
    [ ! -e "$drop_in" ] || cp "$drop_in" "$release/former.conf"
    trap go_back EXIT
else
    trap - EXIT
fi
install_unit
switch_to "$release"
[ -n "$former" ] || systemctl enable --quiet aqgate
if [ -n "$should_run" ]; then
    systemctl restart aqgate
    [ -z "$former" ] || keeps_running
fi

trap - EXIT
rm -f "$release/on-trial" "$release/former.service" "$release/former.conf"
find "$home" -maxdepth 1 -name 'release-*' ! -path "$release" -exec rm -rf {} +
if [ -n "$should_run" ]; then
    echo "aqgate is running. See: sudo -u aqgate aqgate status"
elif [ -n "$has_nodes" ]; then
    echo "aqgate is upgraded. Its service was disabled, and still is."
else
    echo "aqgate is installed. Next: sudo -u aqgate aqgate scan, and paste its lines into $settings"
fi
