{{- if .Values.annotations.enabled }}
{{- $name := include "wattsched.name" . -}}
# RBAC cannot limit a patch to some fields, and an unlimited one could replace a pod's image.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "wattsched.clusterMetadata" (list . "server" "-annotations") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods]
  matchConditions:
    - name: by-the-server
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}-server"
  variables:
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
    - name: after
      expression: object.metadata.?annotations.orValue({})
  validations:
    - message: wattsched may change nothing but annotations under wattsched.io/
      reason: Forbidden
      expression: >-
        object.spec == oldObject.spec &&
        object.metadata.?labels.orValue({}) == oldObject.metadata.?labels.orValue({}) &&
        object.metadata.?finalizers.orValue([]) == oldObject.metadata.?finalizers.orValue([]) &&
        object.metadata.?ownerReferences.orValue([]) == oldObject.metadata.?ownerReferences.orValue([]) &&
        object.metadata.?generateName.orValue("") == oldObject.metadata.?generateName.orValue("") &&
        variables.before.all(key, key.startsWith("wattsched.io/") || key in variables.after) &&
        variables.after.all(key, key.startsWith("wattsched.io/") ||
        (key in variables.before && variables.before[key] == variables.after[key]))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "wattsched.clusterMetadata" (list . "server" "-annotations") | nindent 2 }}
spec:
  policyName: {{ $name }}-annotations
  validationActions: [Deny]
{{- end }}
