# Copy example.env to .env and fill it in, then run `docker compose up -d --build`. See docs/operating/deploy.md.
name: draftwire

x-confined: &confined
  read_only: true
  security_opt: ["no-new-privileges:true"]

x-ollama: &ollama
  <<: *confined
  profiles: [ollama]
  image: ollama/ollama:0.24.0
  cap_drop: [ALL]
  tmpfs: [/tmp]

services:
  draftwire:
    <<: *confined
    build: ..
    restart: unless-stopped
    init: true # reaps what MCP servers leave behind
    cap_drop: [ALL]
    stop_grace_period: 15s # recovery.shutdown_grace_s, and 5 s or more to close
    env_file:
      - path: .env
        required: false
    environment:
      DRAFTWIRE_PORT: ${DRAFTWIRE_PORT:-8080}
      DRAFTWIRE_TOKEN: ${DRAFTWIRE_TOKEN:-}
      TMPDIR: /data # large temporary files would take memory in /tmp
      # Empty means SQLite on the volume. The password goes beside the URL, where it needs no escaping.
      DRAFTWIRE_STORAGE_URL: ${DRAFTWIRE_STORAGE_URL:-${POSTGRES_PASSWORD:+postgresql://draftwire@postgres/draftwire}}
      PGPASSWORD: ${POSTGRES_PASSWORD:-}
    ports: ["127.0.0.1:${DRAFTWIRE_PORT:-8080}:${DRAFTWIRE_PORT:-8080}"]
    volumes:
      # The folder, because a mounted file goes stale when an editor saves by renaming.
      - ./config:/config:ro
      - data:/data
    tmpfs: [/tmp]
    depends_on:
      ollama-pull: {condition: service_completed_successfully, required: false}
      postgres: {condition: service_healthy, required: false}

  ollama:
    <<: *ollama
    restart: unless-stopped
    volumes: ["ollama:/root/.ollama"]
    healthcheck:
      test: [CMD, ollama, list]
      interval: 5s
      start_period: 60s

  ollama-pull:
    <<: *ollama
    environment:
      OLLAMA_HOST: ollama:11434
      MODEL: ${OLLAMA_MODEL:-qwen3:1.7b}
    entrypoint: [sh, -c, 'ollama show "$$MODEL" >/dev/null 2>&1 || ollama pull "$$MODEL"']
    depends_on:
      ollama: {condition: service_healthy}

  postgres:
    <<: *confined
    profiles: [postgres]
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: draftwire
      # The image refuses an empty one. With `:?`, Compose would demand it when the profile is off too.
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-}
    volumes: ["postgres:/var/lib/postgresql"]
    tmpfs: [/tmp, /var/run/postgresql]
    healthcheck:
      # Over TCP, because the server that sets up a new database listens on its socket alone.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, draftwire]
      interval: 5s
      start_period: 60s

volumes:
  data:
  ollama:
  postgres:
