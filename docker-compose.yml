# PostgreSQL, the service and workers on one host. docs/containers.md has the steps.
x-worker: &worker
  init: true
  restart: unless-stopped
  stop_grace_period: 10m # a worker finishes its running tasks first
  depends_on:
    service: { condition: service_healthy }
  networks: [workers]
  cap_drop: [ALL]
  # Docker's default filters forbid the namespaces and the fresh /proc that the worker's own sandbox is made of.
  security_opt:
    - no-new-privileges:true
    - seccomp=unconfined
    - apparmor=${KERNWATCH_APPARMOR_PROFILE:-unconfined} # Ubuntu 24.04 needs kernwatch-worker: see docs/containers.md
    - systempaths=unconfined
  healthcheck:
    test: ["CMD-SHELL", 'test -n "$$(find "$$KERNWATCH_HEALTH_FILE" -mmin -2)"']
    interval: 30s
    start_period: 1m

x-worker-environment: &worker-environment
  # Empty until the service is up and has made one; a worker refuses to start without it.
  KERNWATCH_TOKEN: ${KERNWATCH_WORKER_TOKEN:-}
  KERNWATCH_HEALTH_FILE: /tmp/heard-from-service

services:
  postgres:
    image: postgres:15-bookworm
    user: postgres
    restart: unless-stopped
    environment:
      POSTGRES_USER: kernwatch
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a long random password in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [database]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "kernwatch"]
      interval: 5s
      retries: 12

  service:
    build: { context: ., target: service }
    command: ["serve", "--no-worker", "--data", "/data", "--host", "0.0.0.0", "--port", "8000"]
    init: true
    restart: unless-stopped
    depends_on:
      postgres: { condition: service_healthy }
    environment:
      KERNWATCH_DATABASE_URL: postgresql://kernwatch@postgres:5432/kernwatch
      PGPASSWORD: ${POSTGRES_PASSWORD:?put a long random password in .env}
      FORWARDED_ALLOW_IPS: ${FORWARDED_ALLOW_IPS:-127.0.0.1}
      KERNWATCH_SECRET_KEY: ${KERNWATCH_SECRET_KEY:-}
      KERNWATCH_KEEP_LOGS_DAYS: ${KERNWATCH_KEEP_LOGS_DAYS:-}
      KERNWATCH_MAX_LFS_BYTES: ${KERNWATCH_MAX_LFS_BYTES:-}
      KERNWATCH_PUBLIC_URL: ${KERNWATCH_PUBLIC_URL:-}
      KERNWATCH_GITHUB_API_URL: ${KERNWATCH_GITHUB_API_URL:-}
      KERNWATCH_GITHUB_TOKEN: ${KERNWATCH_GITHUB_TOKEN:-}
      KERNWATCH_GITHUB_WEBHOOK_SECRET: ${KERNWATCH_GITHUB_WEBHOOK_SECRET:-}
      KERNWATCH_GITLAB_API_URL: ${KERNWATCH_GITLAB_API_URL:-}
      KERNWATCH_GITLAB_TOKEN: ${KERNWATCH_GITLAB_TOKEN:-}
      KERNWATCH_GITLAB_WEBHOOK_SECRET: ${KERNWATCH_GITLAB_WEBHOOK_SECRET:-}
    ports: ["${KERNWATCH_PUBLISH:-127.0.0.1:8000}:8000"]
    volumes: ["service:/data"]
    networks: [database, workers]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    healthcheck:
      test: ["CMD", "python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 1m

  cpu-worker:
    <<: *worker
    build: { context: ., target: worker }
    command: ["worker", "--server", "http://service:8000", "--name", "cpu-worker", "--label", "cpu"]
    environment: *worker-environment
    volumes: ["cpu-cache:/cache", "locks:/locks"]

  gpu-worker:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      target: worker
      args: { EXTRAS: "vulkan,cuda" }
    command: ["worker", "--server", "http://service:8000", "--name", "gpu-worker", "--label", "gpu", "--no-cpu"]
    environment:
      <<: *worker-environment
      NVIDIA_DRIVER_CAPABILITIES: compute,utility,graphics
    # NVIDIA's toolkit mounts over a part of /proc, and Linux gives the sandbox a fresh /proc only while one is whole.
    volumes: ["gpu-cache:/cache", "locks:/locks", "/proc:/closed/proc"]
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

volumes:
  postgres:
  service:
  cpu-cache:
  gpu-cache:
  locks:

networks:
  database: { internal: true }
  workers:
