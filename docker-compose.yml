# A platform on one machine: `docker compose up --detach --wait`. See docs/running.md.
#
# No secret is written here. `keys` generates them into the `home` volume, and gives each store
# only its own.

name: fedsense

x-stores: &stores
  FEDSENSE_HOME: /data
  FEDSENSE_SUPERVISED: "false"
  FEDSENSE_CHAIN_HOST: chain
  FEDSENSE_CHAIN_PORT: "8545"
  FEDSENSE_IPFS_HOST: ipfs
  FEDSENSE_IPFS_PORT: "5001"
  FEDSENSE_REDIS_HOST: redis
  FEDSENSE_REDIS_PORT: "6379"

x-platform: &platform
  <<: *stores
  FEDSENSE_DATABASE_HOST: postgres
  FEDSENSE_DATABASE_PORT: "5432"
  FEDSENSE_WEB_PORT: "8000"
  FEDSENSE_TLS_PORT: "8443"
  # From the shell or from .env. One that is empty keeps its default.
  FEDSENSE_CHAIN_URL: ${FEDSENSE_CHAIN_URL:-}
  FEDSENSE_CONTRACT: ${FEDSENSE_CONTRACT:-}
  FEDSENSE_REWARD_TOKEN: ${FEDSENSE_REWARD_TOKEN:-}
  FEDSENSE_CONFIRMATIONS: ${FEDSENSE_CONFIRMATIONS:-}
  FEDSENSE_RESEND_AFTER: ${FEDSENSE_RESEND_AFTER:-}
  FEDSENSE_GIVE_UP_AFTER: ${FEDSENSE_GIVE_UP_AFTER:-}
  FEDSENSE_PUBLIC_RPC_CALLS: ${FEDSENSE_PUBLIC_RPC_CALLS:-}
  FEDSENSE_KEEP_UPDATES: ${FEDSENSE_KEEP_UPDATES:-}
  FEDSENSE_WORKER_PROCESSES: ${FEDSENSE_WORKER_PROCESSES:-}
  FEDSENSE_LOG_LEVEL: ${FEDSENSE_LOG_LEVEL:-}

x-logging: &logging
  driver: local
  options: { max-size: 10m, max-file: "4" }

# One image for all, so that none is left on old code. `keys` builds it.
x-fedsense: &fedsense
  image: ${COMPOSE_PROJECT_NAME:-fedsense}:local
  pull_policy: never
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: *logging

x-store: &store
  <<: *fedsense
  environment: *stores
  networks: [stores]
  restart: unless-stopped
  depends_on:
    keys: { condition: service_completed_successfully }

x-server: &server
  <<: *fedsense
  environment: *platform
  networks: [stores, outside]

x-health: &health
  interval: 10s
  timeout: 20s
  retries: 3
  start_period: 120s

services:
  keys:
    <<: *fedsense
    build: .
    command:
      - fedsense
      - serve
      - keys
      - /stores
      - --public-url=${PUBLIC_URL:-https://localhost:8443}
    environment: *platform
    network_mode: none
    volumes:
      - home:/data
      - chain:/stores/chain
      - ipfs:/stores/ipfs
      - redis:/stores/redis
      - database-password:/stores/database

  chain:
    <<: *store
    command: [fedsense, serve, start, chain]
    volumes: ["chain:/data"]
    healthcheck: { <<: *health, test: [CMD, fedsense, serve, check, chain] }

  ipfs:
    <<: *store
    command: [fedsense, serve, start, ipfs]
    volumes: ["ipfs:/data"]
    healthcheck: { <<: *health, test: [CMD, fedsense, serve, check, ipfs] }

  redis:
    <<: *store
    command: [fedsense, serve, start, redis]
    volumes: ["redis:/data"]
    healthcheck: { <<: *health, test: [CMD, fedsense, serve, check, redis] }

  postgres:
    image: postgres:15-bookworm
    environment:
      POSTGRES_USER: fedsense
      POSTGRES_DB: fedsense
      POSTGRES_PASSWORD_FILE: /run/fedsense/password
    networks: [stores]
    restart: unless-stopped
    logging: *logging
    volumes:
      - database:/var/lib/postgresql/data
      - database-password:/run/fedsense:ro
    # Over TCP, because the image first runs a server on a socket alone, to set itself up.
    healthcheck: { <<: *health, test: [CMD, pg_isready, --host=postgres, --username=fedsense] }
    depends_on:
      keys: { condition: service_completed_successfully }

  setup:
    <<: *server
    command: [fedsense, serve, start, setup]
    volumes: ["home:/data"]
    depends_on:
      chain: { condition: service_healthy }
      ipfs: { condition: service_healthy }
      redis: { condition: service_healthy }
      postgres: { condition: service_healthy }

  web:
    <<: *server
    command: [fedsense, serve, start, web]
    ports: ["${PUBLIC_PORT:-8443}:8443"]
    volumes: ["home:/data"]
    restart: unless-stopped
    healthcheck: { <<: *health, test: [CMD, fedsense, serve, check, web] }
    depends_on:
      setup: { condition: service_completed_successfully }

  worker:
    <<: *server
    command: [fedsense, serve, start, worker]
    scale: ${WORKERS:-1}
    volumes: ["home:/data:ro"]
    restart: unless-stopped
    healthcheck: { <<: *health, test: [CMD, fedsense, serve, check, worker] }
    depends_on:
      setup: { condition: service_completed_successfully }

  demo:
    <<: *fedsense
    profiles: [demo]
    command: [fedsense, demo, --exit]
    environment: *platform
    network_mode: service:web
    volumes: ["home:/data"]
    depends_on:
      web: { condition: service_healthy }
      worker: { condition: service_healthy }

  # For `backup` and `restore`, which need the chain's files too.
  maintenance:
    <<: *server
    # On a new machine, a restore comes before anything else has built the image.
    build: .
    profiles: [maintenance]
    command: [fedsense, backup, --help]
    environment:
      <<: *platform
      FEDSENSE_CHAIN_FOLDER: /stores/chain/chain
      XDG_CONFIG_HOME: /config
    volumes:
      - home:/data
      - backup-passphrases:/config
      - chain:/stores/chain

networks:
  stores: { internal: true }
  outside: {}

volumes:
  home: {}
  chain: {}
  ipfs: {}
  redis: {}
  database: {}
  database-password: {}
  # Named, so that a restore under another project's name finds it too.
  backup-passphrases: { name: fedsense-backup-passphrases }
