{{- range $component, $enabled := dict "server" true "scheduler" .Values.scheduler.enabled }}
{{- if $enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "wattsched.metadata" (list $ $component (print "-" $component)) | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "wattsched.selector" (list $ $component) | nindent 6 }}
{{- end }}
{{- end }}
