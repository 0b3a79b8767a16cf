{{- $accounts := dict "server" true "reader" true "admin" .Values.auth.admin "agent" .Values.agent.enabled "scheduler" .Values.scheduler.enabled "extender" .Values.extender.controlPlane.enabled }}
{{- range $component, $enabled := $accounts }}
{{- if $enabled }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "wattsched.metadata" (list $ $component (print "-" $component)) | nindent 2 }}
automountServiceAccountToken: {{ has $component (list "server" "scheduler") }}
{{- end }}
{{- end }}
