image:
  # Required: where you have pushed the image that the Dockerfile builds.
  repository: ""
  # By default, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Required: a Secret with SEAMS_LEDGER_URL, SEAMS_BROKER_URL, SEAMS_SPILL_URL and the AWS_* variables.
existingSecret: ""
# A Secret whose ca.crt is a private authority, of PostgreSQL, Redis or S3.
caSecret: ""
# Variables of every role that are no secret, such as SEAMS_RETENTION.
settings: {}
serviceAccountName: ""

api:
  # Required: a Secret with SEAMS_TOKEN, which only the API gets.
  existingSecret: ""
  # A Secret of the type kubernetes.io/tls. With it, the API speaks HTTPS.
  tlsSecret: ""
  replicas: 2
  maxUnavailable: 1
  service: {type: ClusterIP, port: 7326}
  resources: {requests: {cpu: 250m, memory: 256Mi}}

scheduler:
  replicas: 2
  maxUnavailable: 1
  resources: {requests: {cpu: 100m, memory: 192Mi}}

# What a pool has unless it says otherwise. The API and the scheduler also take the keys from `existingSecret` down.
worker:
  replicas: 2
  maxUnavailable: 1
  labels: {}
  jobSlots: 16
  turnSlots: 64
  # More flags of `seams worker`.
  args: []
  # The worker is then root, with six capabilities. Make it "" where pods must meet the "restricted" standard.
  jobUser: seams
  # For how long a pod that is told to go may finish its runs.
  drainSeconds: 3600
  # A ReadWriteMany claim for workspaces. Without one, each pod has its own, which go with it.
  existingClaim: ""
  # A Secret with SEAMS_MODEL_KEY and SEAMS_SECRET_* variables.
  existingSecret: ""
  settings: {}
  resources: {requests: {cpu: 500m, memory: 512Mi}}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  volumes: []
  volumeMounts: []

# Pools of workers, by name. `default: {replicas: 0}` empties this one.
pools:
  default: {}
