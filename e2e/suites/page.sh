#!/usr/bin/env bash
# The page in headless Chromium, and the dashboard's queries, on the demo and on servers fed here.
# needs: nothing
# apt: chromium node=nodejs npm prometheus
# timeout: 600
source e2e/lib.sh
source e2e/checks/dashboard.sh

# The libraries stay in the cache, so that the checkout gets no node_modules.
export PAGE_LIBRARIES=$CACHE/page
if ! cmp -s e2e/page/package.json "$PAGE_LIBRARIES/installed.json"; then
  install -D -m 644 e2e/page/package.json "$PAGE_LIBRARIES/package.json"
  npm install --prefix "$PAGE_LIBRARIES" --ignore-scripts --no-audit --no-fund >"$WORK/npm.log"
  cp e2e/page/package.json "$PAGE_LIBRARIES/installed.json"
fi
CHROMIUM=$(type -P chromium)
export CHROMIUM

# browse SCENARIO: one of page/scenarios.mjs, against $SERVER. E2E_KEEP keeps its screenshots.
browse() { node e2e/page/browse.mjs "$1" "$SERVER" "$WORK"; }

start_server demo --demo
demo=$SERVER
check "the overview shows the API's figures, and says that they are generated" browse overview
check "a node shows its curve over its readings, and its forecast with its bound" browse node
check "the form ranks nodes as the API does" browse score
check "it works by keyboard, and an update takes no focus away" browse keyboard
check "every view passes axe and fits its window, light and dark, wide and narrow" browse looks
check "an outage is told, and so is the recovery" browse outage

start_server odd
check "a server without data gives a page that says so" browse empty
check "names that look like markup stay text" browse hostile
odd=$SERVER
check_dashboard "[{job_name: demo, static_configs: [{targets: ['${demo#http://}']}]},
  {job_name: vms, static_configs: [{targets: ['${odd#http://}']}]}]"
stop demo
stop odd

start_server large
check "5,000 nodes are paged, sorted and searched" browse large
stop large

echo "the-token-of-a-reader" >"$WORK/token"
echo "auth: {tokens: [{name: reader, file: $WORK/token, roles: [read]}]}" >"$WORK/guarded.yaml"
start_server guarded --config "$WORK/guarded.yaml"
check "it asks for a token, tells a wrong one, and signs out" browse token
