# A Drillyard service for a team, with the reference mesh as its target. See docs/deployment.md.
# The four secrets have no default. They go into URLs, so use letters and digits: `openssl rand -hex 16`.
name: drillyard

x-postgres: &postgres
  image: postgres:18.1-bookworm
  user: postgres
  restart: unless-stopped
  command: [postgres, -c, max_connections=300]
  healthcheck:
    test: [CMD, pg_isready, -h, 127.0.0.1]
    interval: 3s
    retries: 40

x-temporal-tools: &temporal-tools
  image: temporalio/admin-tools:1.31.0
  user: "1000:1000"
  restart: on-failure:10
  entrypoint: [/bin/sh, -euc]

x-drillyard: &drillyard
  build: .
  user: "10001"
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: [no-new-privileges:true]

# The values of the mesh's variables, which the workers and the injector both need.
x-mesh: &mesh
  DRILLYARD_INJECTOR_TOKEN: ${DRILLYARD_INJECTOR_TOKEN:?set it to a random string}
  DRILLYARD_STACK_TEMPORAL: temporal:7233
  DRILLYARD_STACK_NATS: nats:4222
  DRILLYARD_STACK_POSTGRES: mesh-db:5432
  DRILLYARD_STACK_POSTGRES_PASSWORD: ${MESH_DB_PASSWORD:?set it to a random string}
  DRILLYARD_STACK_MESH_HOST: mesh
  DRILLYARD_PORT_BUS: "9101"
  DRILLYARD_PORT_MODEL: "9102"
  DRILLYARD_PORT_MODEL_SERVER: "9103"
  DRILLYARD_PORT_MONITOR: "9104"
  DRILLYARD_PORT_PAYMENTS: "9105"
  DRILLYARD_PORT_PAYMENTS_SERVER: "9106"
  DRILLYARD_PORT_ROLL_CALL: "9107"
  DRILLYARD_PORT_STORE: "9108"
  DRILLYARD_PORT_STORE_B: "9109"
  DRILLYARD_PORT_SUPPLIERS: "9110"
  DRILLYARD_PORT_SUPPLIERS_SERVER: "9111"
  DRILLYARD_PORT_TEMPORAL: "9112"

services:
  temporal-db:
    <<: *postgres
    image: postgres:16.10-bookworm
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it to a random string}
    volumes: [temporal-db:/var/lib/postgresql/data]

  temporal-schema:
    <<: *temporal-tools
    environment:
      SQL_PASSWORD: ${TEMPORAL_DB_PASSWORD:?set it to a random string}
    command:
      - |
        for pair in temporal:temporal temporal_visibility:visibility; do
          tool="temporal-sql-tool --plugin postgres12 --ep temporal-db -p 5432 -u temporal --db $${pair%:*}"
          $$tool create
          $$tool setup-schema -v 0.0
          $$tool update-schema -d "/etc/temporal/schema/postgresql/v12/$${pair#*:}/versioned"
        done
    depends_on:
      temporal-db: {condition: service_healthy}

  temporal:
    image: temporalio/server:1.31.0
    user: "1000:1000"
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: "5432"
      POSTGRES_SEEDS: temporal-db
      POSTGRES_USER: temporal
      POSTGRES_PWD: ${TEMPORAL_DB_PASSWORD:?set it to a random string}
      BIND_ON_IP: 0.0.0.0
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/config/dynamicconfig/drillyard.yaml
    configs:
      - {source: temporal-dynamic, target: /etc/temporal/config/dynamicconfig/drillyard.yaml}
    ports: ["127.0.0.1:7233:7233"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "7233"]
      interval: 3s
      retries: 60
    depends_on:
      temporal-schema: {condition: service_completed_successfully}

  temporal-namespace:
    <<: *temporal-tools
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    command:
      - |
        temporal operator namespace describe --namespace default ||
          temporal operator namespace create --namespace default --retention 720h
    depends_on:
      temporal: {condition: service_healthy}

  temporal-ui:
    image: temporalio/ui:2.49.1
    user: temporal
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    ports: ["127.0.0.1:8233:8080"]
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, "8080"]
      interval: 10s
    depends_on:
      temporal: {condition: service_healthy}

  evidence:
    <<: *postgres
    environment:
      POSTGRES_USER: drillyard
      POSTGRES_PASSWORD: ${EVIDENCE_DB_PASSWORD:?set it to a random string}
    ports: ["127.0.0.1:5433:5432"]
    volumes: [evidence:/var/lib/postgresql]

  worker:
    <<: *drillyard
    command: [worker, --target, "${MESH_PROFILE:-procurement}", --health, "0.0.0.0:8080", --metrics, "0.0.0.0:9090"]
    environment:
      <<: *mesh
      TEMPORAL_ADDRESS: temporal:7233
      DRILLYARD_DATABASE_URL: postgresql://drillyard:${EVIDENCE_DB_PASSWORD:?set it to a random string}@evidence:5432/drillyard
      DRILLYARD_INJECTOR_ADDRESS: http://mesh:7070
      DRILLYARD_LOG_FORMAT: json
    deploy: {replicas: 2}
    stop_grace_period: 30s
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8080/readyz')"]
      interval: 10s
      start_period: 60s
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}
      evidence: {condition: service_healthy}

  nats:
    image: nats:2.10.29-alpine
    user: "65534:65534"
    restart: unless-stopped
    # The mesh keeps its streams in memory, so there is no volume.
    command: [--jetstream, --store_dir, /tmp/nats, --http_port, "8222"]
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
      interval: 3s
      retries: 20

  mesh-db:
    <<: *postgres
    environment:
      POSTGRES_USER: drillyard
      POSTGRES_PASSWORD: ${MESH_DB_PASSWORD:?set it to a random string}
    volumes: [mesh-db:/var/lib/postgresql]

  # The injector, which starts the mesh's agents in its own container and stands in their links.
  mesh:
    <<: *drillyard
    command: [injector, --target, "${MESH_PROFILE:-procurement}", --listen, "0.0.0.0:7070"]
    environment: *mesh
    volumes: [injector:/var/lib/drillyard]
    stop_grace_period: 2m
    healthcheck:
      test: [CMD, python, -c, "import socket; socket.create_connection(('127.0.0.1', 7070), 3)"]
      interval: 10s
      start_period: 60s
    depends_on:
      temporal-namespace: {condition: service_completed_successfully}
      nats: {condition: service_healthy}
      mesh-db: {condition: service_healthy}

configs:
  temporal-dynamic:
    # Short timers and quick hand-offs between steps, as on the local stack.
    content: |
      history.transferProcessorMaxPollRPS: [{value: 1000}]
      history.timerProcessorMaxPollRPS: [{value: 1000}]
      history.timerProcessorMaxTimeShift: [{value: 10ms}]

volumes:
  temporal-db:
  evidence:
  mesh-db:
  injector:
