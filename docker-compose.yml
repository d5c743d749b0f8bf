# A broker, two kinds of worker and a monitor, published on 127.0.0.1 only:
#
#   docker compose up --build
#   docker compose exec broker evalbroker submit --header env=factor --wait -- 1001
#
# The dashboard is at http://127.0.0.1:9659, and its token is "local" unless
# EVALBROKER_HTTP_TOKEN is set. Set it, and POSTGRES_PASSWORD, before you publish a port further.
#
# Two brokers on PostgreSQL behind HAProxy, and a worker, on ports 19657 to 19661:
#
#   docker compose --profile ha up --build ha-worker
#
# These two take files only if EVALBROKER_FILES_URL names an S3 bucket, with its keys in
# AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.

name: evalbroker

x-evalbroker: &evalbroker
  build: .
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-broker-environment: &broker-environment
  EVALBROKER_CLIENTS_ADDRESS: "*"
  EVALBROKER_WORKERS_ADDRESS: "*"
  EVALBROKER_EVENTS_ADDRESS: "*"
  EVALBROKER_HTTP_ADDRESS: "*"
  EVALBROKER_HTTP_TOKEN: ${EVALBROKER_HTTP_TOKEN:-local}
  EVALBROKER_FILES_PORT: "9661"
  EVALBROKER_MONITOR_PORT: "0" # there is no ReCodEx monitor

x-ha-broker: &ha-broker
  <<: *evalbroker
  profiles: [ha]
  command: [serve]
  environment:
    <<: *broker-environment
    EVALBROKER_STORE_ENGINE: postgres
    EVALBROKER_STORE_URL: postgres://evalbroker@postgres/evalbroker
    PGPASSWORD: ${POSTGRES_PASSWORD:-local}
    EVALBROKER_FILES_URL: ${EVALBROKER_FILES_URL:-}
    EVALBROKER_FILES_PORT: "19661" # Peers are told this number, so it is the same on the host.
    AWS_ACCESS_KEY_ID: ${AWS_ACCESS_KEY_ID:-}
    AWS_SECRET_ACCESS_KEY: ${AWS_SECRET_ACCESS_KEY:-}
  depends_on:
    postgres: {condition: service_healthy}

services:
  broker:
    <<: *evalbroker
    command: [serve]
    environment: *broker-environment
    volumes: ["state:/var/lib/evalbroker"]
    ports:
      - 127.0.0.1:9657:9657 # workers
      - 127.0.0.1:9658:9658 # clients
      - 127.0.0.1:9659:9659 # HTTP
      - 127.0.0.1:9660:9660 # events
      - 127.0.0.1:9661:9661 # files and logs
    healthcheck:
      test: [CMD, evalbroker, status]
      interval: 5s

  # Prints the prime factors of each payload frame.
  factor-worker:
    <<: *evalbroker
    command: [worker, --broker, "tcp://broker:9657", --header, env=factor, --slots, "2", --, factor, --]
    depends_on: [broker]

  # Reports progress, and prints the SHA-256 of the payload.
  hash-worker:
    <<: *evalbroker
    command: [worker, --broker, "tcp://broker:9657", --header, env=hash, --,
      sh, -c, 'echo STARTED >&3; printf %s "$$*" | sha256sum', sh]
    depends_on: [broker]

  monitor:
    <<: *evalbroker
    command: [watch, --events, "tcp://broker:9660", --connect-timeout, "0"]
    depends_on: [broker]

  postgres:
    image: postgres:17
    profiles: [ha]
    restart: unless-stopped
    environment:
      POSTGRES_USER: evalbroker
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-local}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, because the server that initializes the database listens on a socket file only.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, evalbroker]
      interval: 2s
      retries: 30

  broker-a: *ha-broker
  broker-b: *ha-broker

  haproxy:
    image: haproxy:3.0
    profiles: [ha]
    restart: unless-stopped
    environment: {LISTEN_ADDRESS: 0.0.0.0, FOLLOW_DNS: "1", FILES_PORT: "19661"}
    volumes: ["./deploy/haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro"]
    ports:
      - 127.0.0.1:19657:9657
      - 127.0.0.1:19658:9658
      - 127.0.0.1:19659:9659
      - 127.0.0.1:19660:9660
      - 127.0.0.1:19661:19661
    depends_on: [broker-a, broker-b]

  ha-worker:
    <<: *evalbroker
    profiles: [ha]
    command: [worker, --broker, "tcp://haproxy:9657", --header, env=factor, --slots, "2", --, factor, --]
    depends_on: [haproxy]

volumes:
  state:
  postgres:
