{{- define "seams.api" -}}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.api.tlsSecret) -}}
ports: [{name: api, containerPort: 7326}]
readinessProbe:
  httpGet: {path: /readyz, port: 7326, scheme: {{ $scheme }}}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  httpGet: {path: /healthz, port: 7326, scheme: {{ $scheme }}}
  initialDelaySeconds: 30
  timeoutSeconds: 5
  failureThreshold: 6
# It serves on until the Service has stopped sending it requests.
lifecycle:
  preStop: {exec: {command: [sleep, "5"]}}
{{- end }}

{{- $_ := required "Set api.existingSecret to a Secret with SEAMS_TOKEN." .Values.api.existingSecret }}
{{- $api := dict "root" . "name" "api" "role" .Values.api "grace" 30 "container" (include "seams.api" .) }}
{{- $args := list "api" "--host" "0.0.0.0" }}
{{- with .Values.api.tlsSecret }}
{{- $args = concat $args (list "--tls-cert" "/etc/seams/tls/tls.crt" "--tls-key" "/etc/seams/tls/tls.key") }}
{{- $_ = set $api "mounts" (list (dict "name" "tls" "mountPath" "/etc/seams/tls" "readOnly" true)) }}
{{- $_ = set $api "volumes" (list (dict "name" "tls" "secret" (dict "optional" false "secretName" .))) }}
{{- end }}
{{ include "seams.deployment" (set $api "args" $args) }}
---
apiVersion: v1
kind: Service
metadata: {{- include "seams.metadata" $api | nindent 2 }}
spec:
  type: {{ .Values.api.service.type }}
  selector: {{- include "seams.selector" $api | nindent 4 }}
  ports: [{name: api, port: {{ int .Values.api.service.port }}, targetPort: api}]
