# A fleet on one machine. docs/deployment.md says how to make the four secrets that it needs, and how to scale it.
name: seams

x-settings: &settings
  SEAMS_LEDGER_URL: postgresql://seams:${POSTGRES_PASSWORD:?see docs/deployment.md}@postgres:5432/seams
  SEAMS_BROKER_URL: redis://:${REDIS_PASSWORD:?see docs/deployment.md}@redis:6379/0
  SEAMS_SPILL_URL: s3://seams/spills
  AWS_ENDPOINT: http://s3:8333
  AWS_REGION: us-east-1
  AWS_ACCESS_KEY_ID: seams
  AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?see docs/deployment.md}
  SEAMS_LEASE: ${SEAMS_LEASE:-}
  SEAMS_GRACE: ${SEAMS_GRACE:-}
  SEAMS_RETENTION: ${SEAMS_RETENTION:-}
  SEAMS_WEBHOOK_HOSTS: ${SEAMS_WEBHOOK_HOSTS:-}

x-role: &role
  build: .
  restart: unless-stopped
  stop_grace_period: 20s
  environment: *settings
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}
    s3-relay: {condition: service_healthy}
  # A worker or a scheduler touches this file each time that it has renewed its lease.
  healthcheck: &health
    test: ["CMD-SHELL", 'find "$$SEAMS_HOME/heartbeat" -mmin -1 | grep -q .']
    interval: 5s
    timeout: 5s
    retries: 3
    start_period: 60s

services:
  api:
    <<: *role
    command: [api, --host, 0.0.0.0, --port, "7326"]
    environment:
      <<: *settings
      SEAMS_TOKEN: ${SEAMS_TOKEN:?see docs/deployment.md}
    ports: ["127.0.0.1:${SEAMS_PORT:-7326}:7326"]
    healthcheck:
      <<: *health
      test: [CMD, curl, -fsS, --noproxy, "*", "http://127.0.0.1:7326/readyz"]

  scheduler:
    <<: *role
    command: [scheduler]

  # Each replica takes its container's host name, and keeps its keeper's state in that container.
  worker:
    <<: *role
    command: [worker, --volume, shared=/workspaces, --job-user, seams, --drain-on-stop]
    # A job does not outlive its container, so a worker that is stopped lets its jobs finish.
    stop_grace_period: ${SEAMS_STOP_WITHIN:-10m}
    # Root, with only what it takes to run commands as another user.
    user: "0"
    cap_drop: [ALL]
    cap_add: [CHOWN, DAC_OVERRIDE, FOWNER, KILL, SETGID, SETUID]
    security_opt: [no-new-privileges]
    environment:
      <<: *settings
      SEAMS_HOME: /var/lib/seams-worker
      SEAMS_MODEL: ${SEAMS_MODEL:-}
      SEAMS_MODEL_PROTOCOL: ${SEAMS_MODEL_PROTOCOL:-}
      SEAMS_MODEL_URL: ${SEAMS_MODEL_URL:-}
      SEAMS_MODEL_KEY: ${SEAMS_MODEL_KEY:-}
      SEAMS_MODEL_CONTEXT: ${SEAMS_MODEL_CONTEXT:-}
      SEAMS_SANDBOX: ${SEAMS_SANDBOX:-}
    volumes: ["workspaces:/workspaces"]

  postgres:
    image: postgres:15
    restart: unless-stopped
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: seams
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deployment.md}
    volumes: ["ledger:/var/lib/postgresql/data"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, seams]

  # It holds nothing that must last, so it saves nothing.
  redis:
    image: redis:7.0
    restart: unless-stopped
    command: [redis-server, --save, "", --appendonly, "no", --requirepass, "${REDIS_PASSWORD:?see docs/deployment.md}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see docs/deployment.md}
    healthcheck:
      <<: *health
      test: ["CMD-SHELL", "redis-cli -p 6379 ping | grep -q PONG"]

  # It has no network. Beside S3 it serves gRPC, on the same address and with no flag to turn that off, and there
  # anyone can add an identity. So S3 alone leaves it, through a socket. The bucket is made by the first write.
  s3:
    image: chrislusf/seaweedfs:4.18
    network_mode: none
    restart: unless-stopped
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0
      - -s3
      - -s3.localSocket=/data/s3.sock
      - -s3.port.iceberg=0
    environment:
      AWS_ACCESS_KEY_ID: seams
      AWS_SECRET_ACCESS_KEY: ${S3_SECRET_KEY:?see docs/deployment.md}
    volumes: ["spills:/data"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/status"]

  s3-relay:
    image: alpine/socat:1.8.0.3
    restart: unless-stopped
    command: ["TCP-LISTEN:8333,bind=0.0.0.0,fork,reuseaddr,nodelay,backlog=1024", "UNIX-CONNECT:/data/s3.sock"]
    networks:
      default: {aliases: [s3]}
    volumes: ["spills:/data:ro"]
    depends_on:
      s3: {condition: service_healthy}
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/status"]

volumes:
  ledger:
  spills:
  workspaces:
