# A gateway on four platforms. Copy it to draftwire.yaml and example.env to .env, then delete what you do not need.
# docs/reference.md lists every key.

providers:
  main:
    type: anthropic
    api_key: ${ANTHROPIC_API_KEY}
    model: claude-sonnet-5-6
  local:
    type: ollama
    base_url: ${OLLAMA_URL:-http://127.0.0.1:11434}
    model: llama3.2

agents:
  default:
    provider: main
    fallback: [local]
    system_prompt: |
      You are a helpful assistant.
      Answer briefly, in the language of the question.
    tools: [current_time, fetch_url]
    tool_policy:
      fetch_url: ask

channels:
  telegram:
    token: ${TELEGRAM_BOT_TOKEN}
    allow_from: [12345678, 23456789]
    admins: [12345678]
    stream_mode: partial
    draft_update_interval_ms: 1000
  discord:
    token: ${DISCORD_BOT_TOKEN}
    allow_servers: [197038439483310086]
    admins: [80351110224678912]
    stream_mode: multi_message
    multi_message_delay_ms: 800
  slack:
    bot_token: ${SLACK_BOT_TOKEN}
    app_token: ${SLACK_APP_TOKEN}
    allow_workspaces: [T012AB3CD]
    admins: [U012AB3CD]
    stream_drafts: true
  matrix:
    homeserver: https://matrix.example.org
    access_token: ${MATRIX_ACCESS_TOKEN}
    allow_from: ["@ada:example.org"]
  web:

server:
  host: 127.0.0.1
  port: 8080

storage:
  url: sqlite:///data/draftwire.db
