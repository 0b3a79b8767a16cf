{{- $name := include "wattsched.name" . -}}
# What `kubectl wattsched` needs: to find the server, get a read token and forward a port.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "wattsched.metadata" (list . "reader" "-reader") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services, pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-ca]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: [{{ $name }}-reader]
    verbs: [create]
  # Not the scheduler's pods, whose extender trusts its loopback.
  - apiGroups: [""]
    resources: [pods/portforward]
    resourceNames:
      {{- range until (int .Values.server.replicas) }}
      - {{ $name }}-{{ . }}
      {{- end }}
    verbs: [get, create]
{{- with .Values.auth.readers }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "wattsched.metadata" (list $ "reader" "-reader") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-reader}
subjects:
  {{- toYaml . | nindent 2 }}
{{- end }}
