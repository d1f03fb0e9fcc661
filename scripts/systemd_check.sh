#!/usr/bin/env bash
# Takes the service through its life under a real systemd, in a container without a network:
#
#     sudo scripts/systemd_check.sh [EARLIER_REVISION]
#
# It needs Debian bookworm with debootstrap, and some five minutes. The container's root is kept in CACHE.
set -euo pipefail
cd "$(dirname "$0")/.."
earlier=${1:-98f1440}
cache=${CACHE:-/var/tmp/aqgate-systemd}
work=$(mktemp -d "$cache-XXXXXX")
cgroup=$(findmnt --types cgroup2 --noheadings --first-only --output TARGET)/aqgate-check-$$
keeper=

prepare() {
    if [ ! -e "$cache/root/.ready" ]; then
        mirror=$(apt-get indextargets --format "\$(REPO_URI)" 'Codename: bookworm' 'Origin: Debian' | sort -u | head -n 1)
        rm -rf "$cache/root" && mkdir -p "$cache"
        debootstrap --variant=minbase --include=systemd,dbus,python3-venv,mosquitto,mosquitto-clients \
            bookworm "$cache/root" "$mirror" >"$cache/debootstrap.log"
        touch "$cache/root/.ready"
    fi
    python3 -m pip download --quiet --dest "$cache/root/wheels" --python-version 3.11 --only-binary :all: hatchling \
        "$(python3 -m pip wheel --quiet --no-deps --wheel-dir "$work" . && echo "$work"/aqgate-*.whl)"
    rm -f "$cache"/root/wheels/aqgate-*
    mkdir -p "$work"/{upper/src/{earlier,new,dying},scratch,root}
    git archive "$earlier" | tar -x -C "$work/upper/src/earlier"
    for copy in new dying; do
        git ls-files -z --cached --others --exclude-standard | tar -c --null -T - | tar -x -C "$work/upper/src/$copy"
    done
    # It stores some readings first, which the earlier release must then be able to open.
    sed -i 's/^    loop.run(.*/    import os, threading; threading.Timer(6, os._exit, [1]).start()\n&/' \
        "$work/upper/src/dying/gateway/cli/run.py"
    cp scripts/systemd_steps.sh "$work/upper/src/steps.sh"
}

# Runs in the new namespaces, and becomes the container's init.
enter() {
    set -e
    mount -t overlay overlay -o "lowerdir=$1,upperdir=$2/upper,workdir=$2/scratch" "$2/root"
    cd "$2/root"
    mount -t proc proc proc
    mount --bind -o ro proc/sys proc/sys
    mount -t sysfs -o ro sysfs sys
    mount -t cgroup2 cgroup2 sys/fs/cgroup
    mount -t tmpfs -o mode=755 tmpfs dev
    for device in null zero full random urandom tty; do
        touch "dev/$device" && mount --bind "/dev/$device" "dev/$device"
    done
    mkdir -p dev/pts dev/shm .former
    mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
    ln -s pts/ptmx dev/ptmx
    for name in systemd-{sysctl,modules-load,binfmt,logind}.service {console-getty,getty@,getty-static}.service \
        proc-sys-fs-binfmt_misc.{auto,}mount; do
        ln -sf /dev/null "etc/systemd/system/$name"
    done
    pivot_root . .former
    umount --lazy /.former
    exec env -i container=other /lib/systemd/systemd
}

inside() {
    nsenter --target "$init" --all --root --wd env -i PATH=/usr/local/bin:/usr/sbin:/usr/bin "$@"
}

boot() {
    mkdir "$cgroup"
    (
        echo "$BASHPID" >"$cgroup/cgroup.procs"
        exec unshare --pid --mount --net --uts --ipc --cgroup --fork --kill-child \
            bash -c "$(declare -f enter); enter \"\$@\"" enter "$cache/root" "$work"
    ) >>"$work/console" 2>&1 &
    keeper=$!
    for _ in $(seq 60); do
        sleep 1
        init=$(pgrep --parent "$keeper" --exact systemd) || continue
        case $(inside systemctl is-system-running 2>&1) in running | degraded) return ;; esac
    done
    cat "$work/console"
    return 1
}

power_off() {
    [ -n "$keeper" ] || return 0
    if [ -n "${init:-}" ]; then kill -s RTMIN+4 "$init"; else kill "$keeper" || true; fi
    wait "$keeper" || true
    keeper=
    find "$cgroup" -depth -type d -exec rmdir {} +
}

trap 'power_off; rm -rf "$work"' EXIT
prepare
boot
for step in install_earlier roll_back upgrade watchdog run_as_root other_disk; do
    inside bash /src/steps.sh "$step"
done
power_off
boot
for step in after_reboot stay_disabled uninstall install_anew; do
    inside bash /src/steps.sh "$step"
done
echo "The service passed every step."
