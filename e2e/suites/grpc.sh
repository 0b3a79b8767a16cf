#!/usr/bin/env bash
# Generated traces, streamed into a running server, train both models; grpcurl gets the ranking.
# needs: nothing
# conda: grpcurl
# timeout: 180
source e2e/lib.sh

# trace NAME IDLE WATTS_PER_CORE: two days of a daily wave around 8 cores, a row a minute.
trace() {
  awk -v idle="$2" -v slope="$3" 'BEGIN {
    srand(1); print "timestamp,cpu,watts"
    for (row = 0; row < 2880; row++) {
      cpu = 8 + 5 * sin(row * 6.2832 / 1440) + 2 * rand()
      print row * 60 "," cpu "," idle + slope * cpu + rand()
    }
  }' >"$WORK/$1.csv"
}

grpc() { grpcurl -plaintext ${2:+-d "$2"} "${SERVER#http://}" "$1"; }
score() { grpc wattsched.v1.PlacementService/Score "$1"; }
ranking_holds() {
  score '{"workload": {"requests": {"cpuCores": 2}}, "nodes": ["thirsty", "lean", "unknown"], "explain": true}' |
    gives ".scores | map({key: .node, value: .}) | from_entries | $1"
}

trace lean 60 4
trace thirsty 90 12
start_server server
scripts/stream_traces.py --server "$SERVER" --threads 24 "$WORK"/{lean,thirsty}.csv

check "reflection lists the services" matches wattsched.v1.PlacementService grpc list
check "health says serving" matches SERVING grpc grpc.health.v1.Health/Check
check "both models take part in the ranking" eventually 60 ranking_holds \
  '[.lean, .thirsty] | all(.source == "metered" and .terms.forecastSource == "mlmvn")'
check "the added watts are the traces' own" eventually 30 ranking_holds \
  '(.lean.addedWatts / 8 - 1 | fabs) < 0.15 and (.thirsty.addedWatts / 24 - 1 | fabs) < 0.15'
check "the forecast is the traces' load" ranking_holds '.lean.forecastLoad | . > 0.3 and . < 0.55'
check "the lean node wins, and an unknown one is neutral" ranking_holds \
  '.lean.score == 100 and .unknown.score == 50 and (.unknown.reason | test("no data"))'
check "no candidates is an error" refuses 'nodes is empty' score '{}'
check "NaN is an error" refuses 'requests: cpu is NaN' \
  score '{"workload": {"requests": {"cpuCores": "NaN"}}, "nodes": ["lean"]}'
check "the server goes on" ranking_holds '.lean.score == 100'
