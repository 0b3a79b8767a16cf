{{- $name := include "wattsched.name" . -}}
{{- $server := .Values.server -}}
{{- $volume := $server.persistence -}}
{{- if and $volume.enabled $volume.existingClaim (gt (int $server.replicas) 1) -}}
{{- fail "server.persistence.existingClaim is for one replica: each needs a volume of its own" -}}
{{- end -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "wattsched.metadata" (list . "server" "") | nindent 2 }}
spec:
  replicas: {{ $server.replicas }}
  serviceName: {{ $name }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "wattsched.selector" (list . "server") | nindent 6 }}
  template:
    metadata:
      {{- /* The server rereads `neutral` by itself. */}}
      {{- $restarting := omit (include "wattsched.config" . | fromYaml) "neutral" }}
      {{- include "wattsched.podMetadata" (list . "server" $server $restarting) | nindent 6 }}
    spec:
      {{- include "wattsched.podSpec" (list . "server" $server) | nindent 6 }}
      {{- include "wattsched.spread" (list . "server") | nindent 6 }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      containers:
        - name: server
          {{- include "wattsched.image" (list .Values.image .Chart.AppVersion) | nindent 10 }}
          args:
            - serve
            - --config=/config/config.yaml
            {{- range $server.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with $server.extraEnv }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: 7420}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml $server.resources | nindent 12 }}
          {{- include "wattsched.confined" . | nindent 10 }}
          volumeMounts:
            - {name: config, mountPath: /config, readOnly: true}
            - {name: state, mountPath: /state}
            {{- with $server.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        {{- if not $volume.enabled }}
        - name: state
          emptyDir: {}
        {{- else if $volume.existingClaim }}
        - name: state
          persistentVolumeClaim: {claimName: {{ quote $volume.existingClaim }}}
        {{- end }}
        {{- with $server.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  {{- if and $volume.enabled (not $volume.existingClaim) }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        {{- if kindIs "string" $volume.storageClass }}
        storageClassName: {{ quote $volume.storageClass }}
        {{- end }}
        resources:
          requests:
            storage: {{ $volume.size }}
  {{- end }}
