#!/bin/sh
# Installs or upgrades aqgate as a service on 64-bit Raspberry Pi OS:  sudo systemd/install.sh [--with-train]
# The settings, the store and the calibrations are never touched. The running release is replaced only once the new
# one is built and accepts the settings. DESTDIR installs under another root.
set -eu

fail() {
    echo "install.sh: $*" >&2
    exit 1
}

source=$(cd "$(dirname "$0")/.." && pwd)
root=${DESTDIR:-}
home=$root/opt/aqgate
settings=$root/etc/aqgate/aqgate.env

case "$*" in
"" | --with-train) ;;
*) fail "the only option is --with-train, which adds training and refits" ;;
esac
# Not uname: a Pi can run a 64-bit kernel under a 32-bit system.
[ "$(getconf LONG_BIT)" = 64 ] ||
    fail "this is a 32-bit system, and onnxruntime has no build for 32-bit ARM; install 64-bit Raspberry Pi OS"
[ "$(id -u)" = 0 ] || fail "run it with sudo"
python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
    fail "aqgate needs Python 3.11 or later, which comes with Raspberry Pi OS bookworm"
python3 -c 'import ensurepip' 2>/dev/null || { apt-get update && apt-get install -y python3-venv; }

umask 022
mkdir -p "$home" "$root/etc/aqgate" "$root/etc/systemd/system" "$root/usr/local/bin"
extras=
if [ $# -gt 0 ] || [ -e "$home/current/with-train" ]; then
    extras='[train]'
fi
release=$(mktemp -d "$home/release-XXXXXX")
trap 'rm -rf "$release"' EXIT
trap 'exit 1' INT TERM
chmod 755 "$release"
python3 -m venv "$release"
"$release/bin/pip" install --quiet "$source$extras"
[ -z "$extras" ] || touch "$release/with-train"
[ -e "$settings" ] || install -m 600 "$source/systemd/aqgate.env.example" "$settings"
"$release/bin/python" -P -c '
import pathlib, sys
import gateway.daemon.loop, gateway.config.environment as environment
try:
    environment.parse_settings(environment.read_env_file(pathlib.Path(sys.argv[1])))
except environment.InputError as error:
    sys.exit(str(error))' "$settings" || fail "the new release does not start, so the installed one stays"

groupadd --force --system bluetooth
id aqgate >/dev/null 2>&1 || useradd --system --user-group --home-dir /var/lib/aqgate --shell /usr/sbin/nologin aqgate
usermod --append --groups dialout,bluetooth aqgate
mkdir -p "$root/var/lib/aqgate"
chown aqgate:aqgate "$root/var/lib/aqgate"
chown root:aqgate "$settings"
chmod 640 "$settings"

trap - EXIT
ln -sfn "$release" "$home/next"
mv -T "$home/next" "$home/current"
ln -sfn "$home/current/bin/aqgate" "$root/usr/local/bin/aqgate"
install -m 644 "$source/systemd/aqgate.service" "$root/etc/systemd/system/aqgate.service"
systemctl daemon-reload
systemctl enable --quiet aqgate
if grep -qiE '^ *(export +)?AQGATE_NODES__' "$settings"; then
    systemctl restart aqgate
    echo "aqgate is running. See: sudo -u aqgate aqgate status"
else
    echo "aqgate is installed. Next: sudo -u aqgate aqgate scan, and paste its lines into $settings"
fi
find "$home" -maxdepth 1 -name 'release-*' ! -path "$release" -exec rm -rf {} +
