# shellcheck shell=bash
# The Grafana dashboard's queries, against a real Prometheus. Source it after lib.sh.

# check_dashboard SCRAPE_CONFIGS [UNFED]: the first is Prometheus' list, in YAML. Each query must give
# series, except that those which match the regex UNFED need only be valid.
check_dashboard() {
  local address title query wanted
  address=127.0.0.1:$(free_port)
  printf 'global: {scrape_interval: 1s}\nscrape_configs: %s\n' "$1" >"$WORK/dashboard.yaml"
  start prometheus prometheus --config.file "$WORK/dashboard.yaml" \
    --storage.tsdb.path "$WORK/dashboard-data" --web.listen-address "$address"
  while IFS=$'\t' read -r title query; do
    wanted='.data.result | length > 0'
    [[ -z ${2:-} || ! $query =~ $2 ]] || wanted='.status == "success"'
    check "the dashboard's $title" eventually 20 query_gives "$address" "$query" "$wanted"
  done < <(jq -r '.panels[] | .title as $title | .targets[] | "\($title) has a working query \(.refId)\t\(
    .expr | gsub("\\$namespace"; ".*") | gsub("\\$__(range|rate_interval)"; "1m"))"' charts/wattsched/dashboards/*.json)
  stop prometheus
}

# query_gives ADDRESS QUERY FILTER
query_gives() { curl -sS --fail-with-body "http://$1/api/v1/query" --data-urlencode "query=$2" | jq -en "input | $3"; }
