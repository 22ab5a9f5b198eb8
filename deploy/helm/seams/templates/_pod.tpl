{{/* Each takes a dict of `root`, the chart's context, `name`, the component's, and `role`, its values. */}}

{{- define "seams.name" -}}
{{- printf "%s-%s" .root.Release.Name .name }}
{{- end }}

{{- define "seams.selector" -}}
app.kubernetes.io/name: seams
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
app.kubernetes.io/component: {{ .name | quote }}
{{- end }}

{{- define "seams.metadata" -}}
name: {{ include "seams.name" . }}
labels:
  {{- include "seams.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{/* The heartbeat stops while the ledger is away, and a restart would end a worker's jobs, so liveness is patient. */}}
{{- define "seams.heartbeat" -}}
readinessProbe:
  exec: {command: [sh, -c, 'find "$SEAMS_HOME/heartbeat" -mmin -1 | grep -q .']}
  periodSeconds: 5
  timeoutSeconds: 5
livenessProbe:
  exec: {command: [sh, -c, '! find "$SEAMS_HOME/heartbeat" -mmin +30 2>/dev/null | grep -q .']}
  periodSeconds: 60
  timeoutSeconds: 10
{{- end }}

{{/* A Deployment and its budget. It also takes `args`, `container`, `grace`, and perhaps `mounts` and `volumes`. */}}
{{- define "seams.deployment" -}}
{{- $values := .root.Values }}
{{- $home := ternary "/var/lib/seams-worker" "/var/lib/seams" (not (empty .role.jobUser)) }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "seams.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .role.replicas }}
  selector:
    matchLabels: {{- include "seams.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "seams.selector" . | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      # A Service named seams would otherwise set variables that begin with SEAMS_.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ int .grace }}
      {{- with $values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- with $values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      {{- range $key, $value := pick .role "nodeSelector" "tolerations" "affinity" }}
      {{- with $value }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: seams
          {{- $repository := required "Set image.repository to where you have pushed the image." $values.image.repository }}
          image: {{ printf "%s:%s" $repository (toString ($values.image.tag | default .root.Chart.AppVersion)) | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          args: {{ toJson .args }}
          envFrom:
            - secretRef: {name: {{ required "Set existingSecret to a Secret with the servers' URLs." $values.existingSecret | quote }}}
            {{- with .role.existingSecret }}
            - secretRef: {name: {{ quote . }}}
            {{- end }}
          env:
            - {name: SEAMS_HOME, value: {{ $home }}}
            {{- if $values.caSecret }}
            - {name: SEAMS_CA_FILE, value: /etc/seams/ca/ca.crt}
            {{- end }}
            {{- range $name, $value := mergeOverwrite (deepCopy $values.settings) (.role.settings | default dict) }}
            - {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
            {{- end }}
          resources: {{ toJson .role.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            {{- if .role.jobUser }}
            runAsUser: 0
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]}
            {{- else }}
            runAsUser: 10001
            runAsNonRoot: true
            capabilities: {drop: [ALL]}
            {{- end }}
          {{- .container | nindent 10 }}
          {{- $mounts := concat (.mounts | default list) (.role.volumeMounts | default list) }}
          {{- $volumes := concat (.volumes | default list) (.role.volumes | default list) }}
          {{- with $values.caSecret }}
          {{- $mounts = append $mounts (dict "name" "ca" "mountPath" "/etc/seams/ca" "readOnly" true) }}
          {{- $only := list (dict "key" "ca.crt" "path" "ca.crt") }}
          {{- $volumes = append $volumes (dict "name" "ca" "secret" (dict "optional" false "secretName" . "items" $only)) }}
          {{- end }}
          volumeMounts: {{ toJson $mounts }}
      volumes: {{ toJson $volumes }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "seams.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ .role.maxUnavailable }}
  selector:
    matchLabels: {{- include "seams.selector" . | nindent 6 }}
{{- end }}
