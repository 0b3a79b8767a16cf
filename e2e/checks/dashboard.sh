# shellcheck shell=bash
# The Grafana dashboard's queries, against a real Prometheus. Source it after lib.sh.

source e2e/prometheus/common.sh

# check_dashboard SCRAPE_CONFIGS [UNFED]: the first is Prometheus' list, in YAML. Each query must give
# series, except that those which match the regex UNFED need only be valid.
check_dashboard() {
  local title query wanted
  printf 'global: {scrape_interval: 1s}\nscrape_configs: %s\n' "$1" >"$WORK/dashboard.yaml"
  start_prometheus "$WORK/dashboard.yaml"
  while IFS=$'\t' read -r title query; do
    wanted='.data.result | length > 0'
    [[ -z ${2:-} || ! $query =~ $2 ]] || wanted='.status == "success"'
    check "the dashboard's $title" eventually 20 query_gives "$query" "$wanted"
  done < <(jq -r '.panels[] | .title as $title | .targets[] | "\($title) has a working query \(.refId)\t\(
    .expr | gsub("\\$namespace"; ".*") | gsub("\\$__(range|rate_interval)"; "1m"))"' charts/wattsched/dashboards/*.json)
  stop prometheus
}

# query_gives QUERY FILTER
query_gives() { curl -sS --fail-with-body "http://$PROMETHEUS/api/v1/query" --data-urlencode "query=$1" | gives "$2"; }
