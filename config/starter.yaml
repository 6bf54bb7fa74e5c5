# Draftwire applies this file again whenever you save it. `draftwire check` validates it.
# Variables come from the environment, or from a file named .env in this folder.

providers:
  main:
    type: openai_compatible # or openai_responses, anthropic, gemini, ollama
    base_url: ${OPENAI_BASE_URL:-https://api.openai.com/v1}
    api_key: ${OPENAI_API_KEY:-}
    model: ${DRAFTWIRE_MODEL:-gpt-5.6-luna}

agents:
  default:
    provider: main
    system_prompt: "You are a helpful assistant." # or system_prompt_file: prompt.md
    tools: [current_time]

channels:
  web: # a chat in the browser, at http://127.0.0.1:8080
    on_busy: steer # a follow-up joins the reply in progress; or queue, interrupt
  # telegram:
  #   token: ${TELEGRAM_BOT_TOKEN}
  #   allow_from: [] # user ids; the bot tells you yours. "*" is everyone.
  #   stream_mode: partial # or multi_message, off
  #   on_busy: steer
