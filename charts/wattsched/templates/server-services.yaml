apiVersion: v1
kind: Service
metadata:
  {{- include "wattsched.metadata" (list . "server" "") | nindent 2 }}
spec:
  # A caller stays with one replica, so that its reservations are in one place.
  sessionAffinity: ClientIP
  selector:
    {{- include "wattsched.selector" (list . "server") | nindent 4 }}
  ports:
    - {name: https, port: 7420, targetPort: https}
{{- range until (int .Values.server.replicas) }}
---
# A stable address for each replica lets agents feed all of them without asking the API server.
apiVersion: v1
kind: Service
metadata:
  {{- include "wattsched.metadata" (list $ "replica" (printf "-%d" .)) | nindent 2 }}
spec:
  selector:
    {{- include "wattsched.selector" (list $ "server") | nindent 4 }}
    statefulset.kubernetes.io/pod-name: {{ include "wattsched.name" $ }}-{{ . }}
  ports:
    - {name: https, port: 7420, targetPort: https}
{{- end }}
