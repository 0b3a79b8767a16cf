# The server fills these in, so that rendering holds no key and gives the same result every time.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "wattsched.metadata" (list . "server" "-ca") | nindent 2 }}
{{- if not .Values.tls.existingSecret }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "wattsched.metadata" (list . "server" "-ca") | nindent 2 }}
type: Opaque
{{- end }}
