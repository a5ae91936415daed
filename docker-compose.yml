# Temporal on PostgreSQL, its web UI and a Serin worker, for one machine. See docs/workers.md.
# The worker needs a key, which you keep: export SERIN_DATA_KEY=$(openssl rand -base64 32)
name: serin

services:
  postgres:
    image: postgres:16
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &password ${POSTGRES_PASSWORD:-temporal}
    volumes: ["history:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, since the server that initialises the volume listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, temporal]
      interval: 3s
      retries: 40

  schema:
    image: &tools temporalio/admin-tools:${TEMPORAL_VERSION:-1.31.0}
    depends_on: {postgres: {condition: service_healthy}}
    entrypoint: [/bin/sh, /setup/schema.sh]
    environment: {SQL_PLUGIN: postgres12, SQL_HOST: postgres, SQL_PORT: "5432", SQL_USER: temporal, SQL_PASSWORD: *password}
    volumes: ["./deploy/compose:/setup:ro"]

  temporal:
    image: temporalio/server:${TEMPORAL_VERSION:-1.31.0}
    restart: unless-stopped
    depends_on: {schema: {condition: service_completed_successfully}}
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: postgres
      POSTGRES_USER: temporal
      POSTGRES_PWD: *password
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /setup/dynamic.yaml
    volumes: ["./deploy/compose:/setup:ro"]
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, localhost, "7233"]
      interval: 3s
      retries: 40

  namespace:
    image: *tools
    depends_on: {temporal: {condition: service_healthy}}
    entrypoint: [/bin/sh, /setup/namespace.sh]
    environment: {TEMPORAL_ADDRESS: "temporal:7233"}
    volumes: ["./deploy/compose:/setup:ro"]

  ui:
    image: temporalio/ui:${TEMPORAL_UI_VERSION:-2.49.1}
    restart: unless-stopped
    depends_on: {temporal: {condition: service_healthy}}
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      # Safari sends no secure cookie to localhost over HTTP, so no signal could be sent from it.
      TEMPORAL_CSRF_COOKIE_INSECURE: "true"
      TEMPORAL_DISABLE_NEWS_FETCH: "true"
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      test: [CMD, nc, -z, localhost, "8080"]
      interval: 10s

  worker:
    build: {context: ., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    depends_on: {namespace: {condition: service_completed_successfully}}
    command: [worker, --listen, ":9090"]
    # The owner of the kubeconfig.
    user: ${SERIN_UID:-1000}
    read_only: true
    stop_grace_period: 30s
    environment: {TEMPORAL_ADDRESS: "temporal:7233", KUBECONFIG: /kubeconfig, SERIN_DATA_KEY: "${SERIN_DATA_KEY:-}"}
    volumes:
      - {type: bind, source: "${SERIN_KUBECONFIG:-~/.kube/config}", target: /kubeconfig, read_only: true}
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      test: [CMD, /serin, worker, --probe, "127.0.0.1:9090"]
      interval: 10s

volumes:
  history:
