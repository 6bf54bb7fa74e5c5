# One assistant for a company on Slack. docs/guides/company.md explains this file.
timezone: Europe/Berlin

providers:
  main: {model: gpt-5.6-luna, api_key: "${OPENAI_API_KEY}"}

knowledge:
  handbook: {path: ./handbook}

tools:
  python:
    restart_service: operations.py:restart_service
  mcp:
    tracker: {url: "${TRACKER_URL}", oauth: {per_user: true}}

agents:
  default:
    provider: main
    system_prompt: You help the company's staff. Answer from the handbook where you can.
    knowledge: [handbook]
    tools: [current_time, "schedule_*", "tracker_*"]
    tool_policy:
      "tracker_*": {approvers: asker}
  operations:
    provider: main
    system_prompt: You help the engineer on call. Be brief and exact.
    allow_from: ["role:engineers"]
    tools: [current_time, restart_service]
    tool_policy:
      restart_service: {allow_from: ["role:oncall"], approvers: ["role:leads"]}

channels:
  slack:
    bot_token: ${SLACK_BOT_TOKEN}
    app_token: ${SLACK_APP_TOKEN}
    allow_workspaces: ["${WORKSPACE_ID}"]
    roles:
      leads: ["${LEAD_IDS}"]
      oncall: ["${ONCALL_GROUP_ID}"]
      engineers: ["role:oncall", "role:leads"]
    admins: ["role:leads"]
    agents: [default, operations]
    limits: {user_usd_per_day: 2, usd_per_day: 200}
    chats:
      direct:
        instructions: This chat is private, so you may discuss the person's own leave and pay.
      C0INCIDENTS:  # Put the id of your own channel here.
        agent: operations
        admins: ["role:oncall"]
        limits: {user_usd_per_day: 20, usd_per_day: 50}

server:
  public_url: ${PUBLIC_URL}

storage:
  secret: ${STORE_SECRET}
  retention_days: 90
