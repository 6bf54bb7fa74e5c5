# A bot for a public Discord server. docs/guides/community.md explains it.
providers:
  main:
    type: anthropic
    api_key: ${ANTHROPIC_API_KEY}
    model: claude-haiku-4-5

agents:
  default:
    provider: main
    system_prompt: You help the members of an open-source project's Discord server. Be brief and friendly.
    tools: [current_time]
    history_tokens: 8000

channels:
  discord:
    token: ${DISCORD_BOT_TOKEN}
    message_content_intent: true
    allow_servers: [1089000000000000001]
    direct_messages: false
    admins: [1089000000000000002]          # you
    roles:
      moderators: [1089000000000000003]    # a role of the server
    session_scope: reply_chain
    screen: moderation.py:screen
    limits:
      user_messages_per_minute: 6
      user_usd_per_day: 0.10
      usd_per_day: 10
    chats:
      "server:1089000000000000001":
        admins: ["role:moderators"]
      "1089000000000000004":               # the help channel
        respond: always
        instructions: Answer questions about the project. Leave small talk and thanks alone.
