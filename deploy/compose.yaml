# Settings go in a file named .env beside this one: see docs/operations.md.
#   docker compose up --detach
#   docker compose --profile gpu up --detach --scale long=0     (training on an NVIDIA GPU)

x-app: &app
  image: cogreview
  build: { context: .., dockerfile: deploy/Dockerfile }
  restart: unless-stopped
  init: true
  env_file: .env
  environment:
    COGREVIEW_DATABASE_URL: postgresql://cogreview@/cogreview?host=/var/run/postgresql
    COGREVIEW_BROKER_URL: redis://:${REDIS_PASSWORD:?}@redis/0
  volumes:
    - home:/var/lib/cogreview
    - backups:/var/backups/cogreview
    - socket:/var/run/postgresql

x-worker: &worker
  <<: *app
  stop_signal: SIGKILL # the interrupted job is requeued and resumes
  depends_on:
    web: { condition: service_healthy }

services:
  web:
    <<: *app
    command: serve --host 0.0.0.0 --no-workers
    depends_on:
      postgres: { condition: service_healthy }
      redis: { condition: service_started }
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      start_period: 2m
  quick:
    <<: *worker
    command: worker quick
  screen:
    <<: *worker
    command: worker screen
  long:
    <<: *worker
    command: worker long
  gpu:
    <<: *worker
    command: worker long
    profiles: [gpu]
    deploy:
      resources:
        reservations:
          devices:
            - { driver: nvidia, count: 1, capabilities: [gpu] }

  postgres:
    image: postgres:15 # another major version cannot open this volume: back up and restore
    restart: unless-stopped
    network_mode: none # Unix socket only
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes:
      - database:/var/lib/postgresql/data
      - socket:/var/run/postgresql
      - ./database.sql:/docker-entrypoint-initdb.d/database.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s
      start_period: 1m
  redis:
    image: redis:8
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?}"]
  proxy:
    image: caddy:2
    restart: unless-stopped
    ports: ["80:80", "443:443"]
    environment:
      COGREVIEW_PUBLIC_URL: ${COGREVIEW_PUBLIC_URL:?}
      COGREVIEW_UPSTREAM: web:8000
    volumes:
      - certificates:/data
      - ./Caddyfile:/etc/caddy/Caddyfile:ro

volumes:
  home:
  backups:
  database:
  socket:
  certificates:
