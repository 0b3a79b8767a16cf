# The least that the chart can install: a server that reads Prometheus and changes nothing.
agent: {enabled: false}
scheduler: {enabled: false}
annotations: {enabled: false}
tls: {existingSecret: wattsched-tls}
server: {persistence: {enabled: false}}
config:
  prometheus: {url: "http://prometheus-operated.monitoring.svc:9090"}
