# The campus on Postgres, Apache Kafka and Confluent Schema Registry: docker compose up --build
# docs/campus.md says how to use it.
name: postern

x-health: &health
  interval: 5s
  timeout: 20s
  retries: 12
  start_period: 60s

x-image: &image
  build: {context: ., target: campus}
  read_only: true
  cap_drop: [ALL]

x-program: &program
  <<: *image
  restart: unless-stopped
  depends_on:
    setup: {condition: service_completed_successfully}
    registry: {condition: service_healthy}
  healthcheck:
    <<: *health
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/readyz"]

x-postern: &postern
  POSTERN_BROKERS: kafka:19092
  POSTERN_REGISTRY: http://registry:8081
  POSTERN_LISTEN: 0.0.0.0:9090

x-campus: &campus
  CAMPUS_LISTEN: 0.0.0.0:8080
  CAMPUS_MONITOR_LISTEN: 0.0.0.0:9090

services:
  postgres:
    image: postgres:18.6-alpine
    restart: unless-stopped
    command: [postgres, -c, wal_level=logical, -c, max_slot_wal_keep_size=10GB]
    environment:
      POSTGRES_PASSWORD: &superuser ${POSTGRES_PASSWORD:-postern}
    volumes: ["postgres:/var/lib/postgresql"]
    ports: ["127.0.0.1:8406:5432"]
    healthcheck:
      <<: *health
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, postgres] # over TCP, which is closed while the image initialises

  kafka:
    image: apache/kafka:4.3.1
    restart: unless-stopped
    environment:
      CLUSTER_ID: cG9zdGVybi1jb21wb3NlMQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@kafka:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: INTERNAL://:19092,HOST://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: INTERNAL://kafka:19092,HOST://127.0.0.1:8405
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INTERNAL:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INTERNAL
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    ports: ["127.0.0.1:8405:9092"]
    healthcheck:
      <<: *health
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  registry:
    image: confluentinc/cp-schema-registry:8.3.2
    restart: unless-stopped
    depends_on:
      kafka: {condition: service_healthy}
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: kafka:19092
    ports: ["127.0.0.1:8404:8081"]
    healthcheck:
      <<: *health
      test: [CMD, bash, -c, "exec 3<>/dev/tcp/127.0.0.1/8081"]

  kafka-ui:
    image: ghcr.io/kafbat/kafka-ui:v1.5.0
    restart: unless-stopped
    depends_on:
      registry: {condition: service_healthy}
    environment:
      KAFKA_CLUSTERS_0_NAME: campus
      KAFKA_CLUSTERS_0_BOOTSTRAPSERVERS: kafka:19092
      KAFKA_CLUSTERS_0_SCHEMAREGISTRY: http://registry:8081
    ports: ["127.0.0.1:8407:8080"]
    healthcheck:
      <<: *health
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/actuator/health"]

  # Makes the databases, roles and keys at the first start. Every other program mounts only its own secrets.
  setup:
    <<: *image
    depends_on:
      postgres: {condition: service_healthy}
    command: [campus, setup]
    environment:
      CAMPUS_DATABASE: postgres://postgres@postgres:5432/postgres?sslmode=disable
      CAMPUS_DIR: /secrets
      PGPASSWORD: *superuser
    volumes:
      - reservations:/secrets/reservations
      - reservations_relay:/secrets/reservations_relay
      - access:/secrets/access
      - notices:/secrets/notices
      - notices_relay:/secrets/notices_relay
      - notices_webhook:/secrets/notices_webhook
      - console:/secrets/console

  reservations:
    <<: *program
    command: [campus, reservations]
    environment:
      <<: *campus
      CAMPUS_DATABASE: postgres://reservations@postgres:5432/reservations?sslmode=disable
      CAMPUS_DATABASE_PASSWORD_FILE: /secrets/reservations/password
      CAMPUS_TOKEN_FILE: /secrets/reservations/token
      CAMPUS_TRUST: /secrets/reservations/trust.yaml
      CAMPUS_CALLBACKS_URL: http://reservations:8080/callbacks
      CAMPUS_CALLBACKS_DATABASE: postgres://reservations_callbacks@postgres:5432/reservations?sslmode=disable
      CAMPUS_CALLBACKS_DATABASE_PASSWORD_FILE: /secrets/reservations/callbacks-password
    volumes: ["reservations:/secrets/reservations:ro"]
    ports: ["127.0.0.1:8401:8080"]

  reservations-relay:
    <<: *program
    command: [postern, relay]
    environment:
      <<: *postern
      POSTERN_DATABASE: postgres://reservations_relay@postgres:5432/reservations?sslmode=disable
      POSTERN_DATABASE_PASSWORD_FILE: /secrets/reservations_relay/password
      POSTERN_SOURCE: servicio-reservas
      POSTERN_SIGNING_KEY: /secrets/reservations_relay/signing-key.json
      POSTERN_CONTRACTS: /contracts
    volumes: ["reservations_relay:/secrets/reservations_relay:ro"]

  access:
    <<: *program
    command: [campus, access]
    environment:
      <<: *campus
      CAMPUS_DATABASE: postgres://access@postgres:5432/access?sslmode=disable
      CAMPUS_DATABASE_PASSWORD_FILE: /secrets/access/password
      CAMPUS_TOKEN_FILE: /secrets/access/token
      CAMPUS_TRUST: /secrets/access/trust.yaml
      CAMPUS_BROKERS: kafka:19092
      CAMPUS_REGISTRY: http://registry:8081
      CAMPUS_CALLBACKS_URL: http://access:8080/callbacks
      CAMPUS_CALLBACKS_DATABASE: postgres://access_callbacks@postgres:5432/access?sslmode=disable
      CAMPUS_CALLBACKS_DATABASE_PASSWORD_FILE: /secrets/access/callbacks-password
    volumes: ["access:/secrets/access:ro"]
    ports: ["127.0.0.1:8402:8080"]

  notices:
    <<: *program
    command: [campus, notices]
    environment:
      <<: *campus
      CAMPUS_DATABASE: postgres://notices@postgres:5432/notices?sslmode=disable
      CAMPUS_DATABASE_PASSWORD_FILE: /secrets/notices/password
      CAMPUS_TOKEN_FILE: /secrets/notices/token
      CAMPUS_TRUST: /secrets/notices/trust.yaml
      CAMPUS_BROKERS: kafka:19092
      CAMPUS_REGISTRY: http://registry:8081
    volumes: ["notices:/secrets/notices:ro"]
    ports: ["127.0.0.1:8403:8080"]

  notices-relay:
    <<: *program
    command: [postern, relay]
    environment:
      <<: *postern
      POSTERN_DATABASE: postgres://notices_relay@postgres:5432/notices?sslmode=disable
      POSTERN_DATABASE_PASSWORD_FILE: /secrets/notices_relay/password
      POSTERN_SOURCE: servicio-avisos
      POSTERN_SIGNING_KEY: /secrets/notices_relay/signing-key.json
      POSTERN_CONTRACTS: /contracts
    volumes: ["notices_relay:/secrets/notices_relay:ro"]

  notices-webhook:
    <<: *program
    command: [postern, webhook]
    environment:
      <<: *postern
      POSTERN_DATABASE: postgres://notices_webhook@postgres:5432/notices?sslmode=disable
      POSTERN_DATABASE_PASSWORD_FILE: /secrets/notices_webhook/password
      POSTERN_SOURCE: servicio-avisos
      POSTERN_SIGNING_KEY: /secrets/notices_webhook/signing-key.json
      POSTERN_TRUST: /secrets/notices_webhook/trust.yaml
      POSTERN_TOPIC: campus.avisos.v1
      POSTERN_ENDPOINT: reservations=http://reservations:8080/callbacks,access=http://access:8080/callbacks
    volumes: ["notices_webhook:/secrets/notices_webhook:ro"]

  # Its user and password: docker compose exec console cat /secrets/console/users
  console:
    <<: *program
    command: [postern, console]
    environment:
      <<: *postern
      POSTERN_LISTEN: 0.0.0.0:8080
      POSTERN_MONITOR_LISTEN: 0.0.0.0:9090
      POSTERN_USERS_FILE: /secrets/console/users
      POSTERN_DATABASE: |-
        postgres://console@postgres:5432/reservations?sslmode=disable
        postgres://console@postgres:5432/access?sslmode=disable
        postgres://console@postgres:5432/notices?sslmode=disable
      POSTERN_DATABASE_PASSWORD_FILE: /secrets/console/password
      POSTERN_CONTRACTS: /contracts
    volumes: ["console:/secrets/console:ro"]
    ports: ["127.0.0.1:8400:8080"]

volumes:
  postgres:
  kafka:
  reservations:
  reservations_relay:
  access:
  notices:
  notices_relay:
  notices_webhook:
  console:
