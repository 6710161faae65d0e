# MODEL_DIR="$PWD/models/tickets" docker compose --file serving/compose.yaml up
name: keras-mvn

services:
  classifier:
    build: .
    init: true # Otherwise the image's start-up shell is process 1, and ignores Ctrl-C and SIGTERM.
    restart: unless-stopped
    ports:
      - "127.0.0.1:8500:8500" # gRPC
      - "127.0.0.1:8501:8501" # REST and metrics
    volumes:
      - type: bind
        source: ${MODEL_DIR:?Set it to the absolute path of the folder of numbered versions}
        target: /models/classifier
        read_only: true

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    ports:
      - "127.0.0.1:9090:9090"
    volumes:
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
