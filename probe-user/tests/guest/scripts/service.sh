#!/bin/bash
# Runs the shipped unit under systemd, with Debian's node_exporter as the reader, through a restart,
# a full disk and rotation.
# shellcheck source-path=SCRIPTDIR
packaging=$(realpath "$(dirname "$0")/../../../packaging")
source "$(dirname "$0")/lib.sh"

units=/etc/systemd/system disk=/var/lib/private

inside() {
    nsenter --target "$systemd" --mount --pid "$@"
}

restart() {
    inside systemctl restart kcompat
    await scrape started
}

scrape_node() {
    scrape node 9100
}

# fails_after COMMAND...: whether the recording has failed, after one more run of COMMAND.
fails_after() {
    "$@" && has_metric full 'kcompat_recording_failed 1'
}

install "$(command -v kcompat)" /usr/local/bin/kcompat
install -D "$packaging/kcompat.service" $units/kcompat.service
# The guest has no disks or devices for the usual targets to wait for.
for unit in kcompat.service prometheus-node-exporter.service; do
    mkdir -p $units/$unit.d
    printf '[Unit]\nDefaultDependencies=no\nAfter=systemd-journald.service\n' >$units/$unit.d/lab.conf
done
printf '[Unit]\nDefaultDependencies=no\nWants=%s\n' \
    'systemd-journald.service kcompat.service prometheus-node-exporter.service' >$units/lab.target
echo 'ARGS="--collector.disable-defaults --collector.infiniband --collector.ethtool --collector.ethtool.device-include=kcnet0"' \
    >/etc/default/prometheus-node-exporter
mkdir -p $disk
mount -t tmpfs -o size=1m,mode=700 tmpfs $disk

# As in a container, systemd is the first process of a namespace.
container=lab unshare --pid --fork --mount-proc /lib/systemd/systemd --unit=lab.target --log-target=null &>systemd.txt &
await scrape started
systemd=$(child_of $!)
cp /proc/sys/kernel/perf_event_paranoid paranoid.txt
grep -E '^(Uid|CapEff)' "/proc/$(pgrep -x kcompat)/status" >identity.txt

await scrape_node
cp node.prom first-node.prom
grep -q ^node_infiniband node.prom || { inside journalctl --output cat >&2 && exit 1; }
reset_wait 1001
await has_metric first kcompat_resets_total
restart
reset_wait 1002

dd if=/dev/zero of=$disk/filler status=none 2>/dev/null || true
await fails_after scrape_node
restart
reset_wait 2001
await has_metric still-full kcompat_resets_total
rm $disk/filler
await has_metric freed 'kcompat_recording_failed 0'
reset_wait 2002
inside systemctl stop kcompat
stat -c %a $disk/kcompat $disk/kcompat/* >modes.txt
cp -r $disk/kcompat recordings
inside journalctl --sync
inside journalctl --unit kcompat --output cat >journal.txt

echo 'KCOMPAT_FLAGS="--metrics 9879 --probe perf --keep 48KiB"' >/etc/default/kcompat
restart
perf-reader spin:10000
await has_metric busy 'kcompat_reads_total.* 10000$'
inside systemctl stop kcompat
cp -r $disk/kcompat rotated

echo 'KCOMPAT_FLAGS="--metrics 9879 --probe perf -o /var/lib/kcompat/one.jsonl --force"' >/etc/default/kcompat
for _ in 1 2; do
    restart
    perf-reader spin:1
done
inside systemctl stop kcompat
cp $disk/kcompat/one.jsonl .
