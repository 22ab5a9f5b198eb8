{{- $scheduler := dict "root" . "name" "scheduler" "role" .Values.scheduler "args" (list "scheduler") "grace" 30 }}
{{ include "seams.deployment" (set $scheduler "container" (include "seams.heartbeat" .)) }}
