apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "wattsched.metadata" (list . "server" "") | nindent 2 }}
data:
  config.yaml: |
    {{- include "wattsched.config" . | nindent 4 }}
