#!/bin/bash
# Has Prometheus scrape a trace, with the shipped alert rules.
# shellcheck source-path=SCRIPTDIR
packaging=$(realpath "$(dirname "$0")/../../../packaging")
source "$(dirname "$0")/lib.sh"

start fleet --metrics 9879
ready

cat >prometheus.yml <<END
global: {scrape_interval: 3s, evaluation_interval: 3s}
rule_files: [$packaging/alerts.yml]
scrape_configs: [{job_name: kcompat, static_configs: [{targets: ["127.0.0.1:9879"]}]}]
END
prometheus --config.file=prometheus.yml --storage.tsdb.path=/run/lab/tsdb --web.listen-address=127.0.0.1:9090 &>prometheus.txt &

# Keeps a client connected that never finishes its request.
exec 3<>/dev/tcp/127.0.0.1/9879
printf 'GET /met' >&3

for _ in 1 2 3; do
    cat /sys/class/infiniband/kctest0/ports/1/counters/symbol_error >cat.txt
done
reset_wait 2001

# query NAME EXPRESSION: succeeds once there is a result.
query() {
    busybox wget -qO "$1.json" --post-data "query=$2" http://127.0.0.1:9090/api/v1/query 2>/dev/null && grep -q '"metric"' "$1.json"
}
await query resets kcompat_resets_total
await query reads 'kcompat_reads_total{comm="cat"}'
await query value 'kcompat_last_value{counter="SymbolErrorCounter",target_lid=""}'
await query alerts 'ALERTS{alertstate="firing"}'
scrape last
attempt lint promtool check metrics <last.prom
