{{- $extender := .Values.extender.controlPlane -}}
{{- if $extender.enabled }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "wattsched.metadata" (list . "extender" "-extender") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "wattsched.selector" (list . "extender") | nindent 6 }}
  template:
    metadata:
      {{- include "wattsched.podMetadata" (list . "extender" $extender) | nindent 6 }}
    spec:
      {{- include "wattsched.podSpec" (list . "extender" $extender) | nindent 6 }}
      # The cluster's scheduler runs in the host's network, so the two share a loopback.
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      containers:
        {{- include "wattsched.extender" (list . $extender.port) | nindent 8 }}
      volumes:
        {{- include "wattsched.credentials" (list . true) | nindent 8 }}
{{- end }}
