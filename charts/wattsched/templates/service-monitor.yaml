{{- if .Values.metrics.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "wattsched.metadata" (list . "server" "") | nindent 2 }}
    {{- with .Values.metrics.serviceMonitor.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
spec:
  selector:
    matchLabels:
      {{- include "wattsched.selector" (list . "server") | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: {{ .Values.metrics.serviceMonitor.interval }}
      # The namespace and pod labels are those of the measured pod, not of the server.
      honorLabels: true
      {{- with .Values.metrics.serviceMonitor.authorization }}
      authorization:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      tlsConfig:
        serverName: {{ include "wattsched.serverName" . }}
        ca:
          configMap: {name: {{ include "wattsched.name" . }}-ca, key: ca.crt}
{{- end }}
