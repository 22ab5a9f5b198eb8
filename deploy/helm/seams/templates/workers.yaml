{{- range $name, $own := .Values.pools }}
{{- if not (regexMatch "^[a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?$" $name) }}
{{- fail (printf "%q cannot name a pool. Use up to 30 small letters, digits and '-'." $name) }}
{{- end }}
{{- $pool := deepCopy $.Values.worker }}
{{- range $key, $value := $own }}
{{- if not (hasKey $pool $key) }}
{{- fail (printf "pools.%s.%s is none of: %s." $name $key (keys $pool | sortAlpha | join ", ")) }}
{{- end }}
{{- $_ := set $pool $key $value }}
{{- end }}

{{- $args := list "worker" "--drain-on-stop" (printf "--job-slots=%d" (int $pool.jobSlots)) (printf "--turn-slots=%d" (int $pool.turnSlots)) }}
{{- range $key, $value := merge (dict) $pool.labels (dict "pool" $name) }}
{{- $args = append $args (printf "--label=%s=%v" $key $value) }}
{{- end }}
{{- with $pool.jobUser }}
{{- $args = append $args (printf "--job-user=%s" .) }}
{{- end }}
{{- $worker := dict "root" $ "name" (printf "worker-%s" $name) "role" $pool "grace" $pool.drainSeconds }}
{{- with $pool.existingClaim }}
{{- $args = append $args (printf "--volume=%s=/workspaces" .) }}
{{- $_ := set $worker "mounts" (list (dict "name" "workspaces" "mountPath" "/workspaces")) }}
{{- $_ = set $worker "volumes" (list (dict "name" "workspaces" "persistentVolumeClaim" (dict "claimName" .))) }}
{{- end }}
{{- $_ := set $worker "args" (concat $args $pool.args) }}
{{ include "seams.deployment" (set $worker "container" (include "seams.heartbeat" $)) }}
{{- end }}
