# Draftwire applies this file again whenever you save it. Variables come from ../.env.
# Leave out server.host and storage.url: the container sets them.

providers:
  local: # needs the ollama profile
    type: ollama
    base_url: http://ollama:11434
    model: ${OLLAMA_MODEL:-qwen3:1.7b}
  hosted:
    type: openai_compatible # or openai_responses, anthropic, gemini
    api_key: ${OPENAI_API_KEY:-}
    model: gpt-5.6-luna

agents:
  default:
    provider: local # or hosted
    system_prompt: You are a helpful assistant.
    tools: [current_time]

channels:
  web:
  # telegram:
  #   token: ${TELEGRAM_BOT_TOKEN}
  #   allow_from: [] # user ids; the bot tells you yours
