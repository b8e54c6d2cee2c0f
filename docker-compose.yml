# `docker compose up` plays a tournament, and shows it at http://127.0.0.1:8000/.
# docs/compose.md explains how to add an agent of your own.

name: adarena

x-confined: &confined
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-adarena: &adarena
  <<: *confined
  image: adarena:local
  pull_policy: never # The setup service builds it.

x-bidder: &bidder
  <<: *adarena
  entrypoint: [sh, -c, 'ADARENA_URL=$$(cat /credential/url) exec adarena connect "$$@"', bidder]
  depends_on: { server: { condition: service_healthy } }
  restart: on-failure
  networks: [bidders]
  mem_limit: 1g
  pids_limit: 256

x-credential: &credential { type: volume, source: credentials, target: /credential, read_only: true }

services:
  # Gives each name that has none a credential, in a folder of its own.
  setup:
    <<: *adarena
    build: .
    pull_policy: build
    network_mode: none
    environment:
      ENTRANTS: value margin pacer position evolved champion
    command:
      - sh
      - -ec
      - |
        umask 077
        mkdir -p /competition/broker
        for name in $$ENTRANTS; do
          mkdir -p "/credentials/$$name"
          url="/credentials/$$name/url"
          [ -s "$$url" ] || adarena entrant add /competition "$$name" --renew > "$$url"
        done
    volumes:
      - competition:/competition
      - ./docker/competition.toml:/competition/competition.toml:ro
      - credentials:/credentials

  # Runs on the files that the server writes, and reloads them when they change.
  broker:
    <<: *confined
    image: eclipse-mosquitto:2.0.22
    user: "1883:1883"
    working_dir: /broker
    command:
      - sh
      - -c
      - |
        until [ -s mosquitto.conf ]; do sleep 1; done
        seen=$$(md5sum *)
        mosquitto -c mosquitto.conf & broker=$$!
        trap 'kill $$broker' TERM INT
        while sleep 1; kill -0 $$broker 2> /dev/null; do
          now=$$(md5sum *)
          [ "$$now" = "$$seen" ] || kill -HUP $$broker
          seen=$$now
        done
        wait $$broker
    healthcheck:
      test: [CMD, nc, -w, "1", 127.0.0.1, "8883"]
      interval: 30s
      start_period: 3m
    depends_on: { setup: { condition: service_completed_successfully } }
    restart: on-failure
    ulimits: { nofile: 8200 }
    networks: [default, bidders]
    volumes:
      - type: volume
        source: competition
        target: /broker
        read_only: true
        volume: { subpath: broker }

  server:
    <<: *adarena
    command: [adarena, serve, /competition, --games, "${GAMES:-40}", --stay]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request as web; web.urlopen("http://127.0.0.1:8000/healthz")
      interval: 10s
      start_period: 3m
      start_interval: 2s
    depends_on: { broker: { condition: service_started } }
    restart: on-failure
    ports: ["127.0.0.1:${PORT:-8000}:8000"]
    volumes:
      - competition:/competition
      - ./docker/competition.toml:/competition/competition.toml:ro

  value:
    <<: *bidder
    command: [value]
    volumes: [{ <<: *credential, volume: { subpath: value } }]

  margin:
    <<: *bidder
    command: [margin]
    volumes: [{ <<: *credential, volume: { subpath: margin } }]

  pacer:
    <<: *bidder
    command: [pacer]
    volumes: [{ <<: *credential, volume: { subpath: pacer } }]

  position:
    <<: *bidder
    command: [position]
    volumes: [{ <<: *credential, volume: { subpath: position } }]

  evolved:
    <<: *bidder
    command: [evolved]
    volumes: [{ <<: *credential, volume: { subpath: evolved } }]

  champion:
    <<: *bidder
    command: [champion]
    volumes: [{ <<: *credential, volume: { subpath: champion } }]

  # docker compose --profile evolution up evolution
  evolution:
    <<: *adarena
    build: .
    pull_policy: build
    profiles: [evolution]
    command: [adarena, evolve, --generations, "${GENERATIONS:-20}", --out, /runs/evolution]
    volumes: ["runs:/runs"]

networks:
  bidders:
    internal: true # A bidder reaches the broker and nothing outside.

volumes:
  competition:
  credentials:
  runs:
