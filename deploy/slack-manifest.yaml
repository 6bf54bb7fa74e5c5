# Paste this at https://api.slack.com/apps: Create New App, From a manifest. See docs/platforms/slack.md.
display_information:
  name: Draftwire
  description: Answers as it writes.
features:
  bot_user:
    display_name: Draftwire
    always_online: true
  app_home:
    messages_tab_enabled: true
    messages_tab_read_only_enabled: false
  # If your workspace does not offer agents, remove this key, assistant:write and agent_session_stopped.
  agent_view:
    agent_description: Ask a question and watch the answer arrive.
  slash_commands:
    - command: /draftwire
      description: Control the conversation
      usage_hint: stop | new | retry | model | status | schedules | memory | help
      should_escape: false
oauth_config:
  scopes:
    bot:
      - app_mentions:read
      - assistant:write
      - channels:history
      - channels:read
      - chat:write
      - commands
      - files:read
      - files:write
      - groups:history
      - groups:read
      - im:history
      - im:write
      - mpim:history
      - mpim:read
      - reactions:read
      - usergroups:read
      - users:read
settings:
  socket_mode_enabled: true
  token_rotation_enabled: false
  interactivity:
    is_enabled: true
  event_subscriptions:
    bot_events:
      - agent_session_stopped
      - app_home_opened
      - app_mention
      - message.channels
      - message.groups
      - message.im
      - message.mpim
      - reaction_added
      - reaction_removed
