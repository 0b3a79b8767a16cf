#!/usr/bin/env bash
# The tables of docs/placement.md: each policy on each scenario, with all nodes on and empty ones off.
# Usage: benches/placement.sh BINARY SCENARIOS [POLICIES]
set -euo pipefail
policies=${3:-all,wattsched-no-forecast,wattsched-no-history,wattsched-catalog,wattsched-true-curves}

printf '%s\t' scenario 'empty nodes' policy kWh 'over default' && echo 'unserved %'
for scenario in "$2"/*/; do
  for empty in on off; do
    "$1" simulate "$scenario" --policy "$policies" --empty-nodes $empty -o json |
      jq -r --arg scenario "$(basename "$scenario")" '.emptyNodes as $empty | .policies[] |
        [$scenario, $empty, .policy, (.kwh, .ratio, .unservedPercent | . * 1e4 | round / 1e4)] | @tsv'
  done
done
