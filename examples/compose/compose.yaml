# Two services, each with an identity of its own: docker compose up --build
# Put your own images in the place of web and worker; they need only the environment.
services:
  podmint:
    build: ../..
    command:
      - dev
      - --manifests=/config/manifests.yaml
      - --listen-as=0.0.0.0:9881=app/web
      - --listen-as=0.0.0.0:9882=app/worker
      # Clients send the service's name as the Host.
      - --allow-host=podmint
    volumes:
      - .:/config:ro
    healthcheck:
      test: [CMD, podmint, whoami]
      interval: 5s
    environment:
      GCE_METADATA_HOST: 127.0.0.1:9882

  web:
    build: ../..
    command: [whoami]
    environment:
      GCE_METADATA_HOST: podmint:9881
      GCE_METADATA_IP: podmint:9881
      GCE_METADATA_ROOT: podmint:9881
    depends_on:
      podmint: { condition: service_healthy }

  worker:
    build: ../..
    command: [whoami]
    environment:
      GCE_METADATA_HOST: podmint:9882
      GCE_METADATA_IP: podmint:9882
      GCE_METADATA_ROOT: podmint:9882
    depends_on:
      podmint: { condition: service_healthy }
