from config.loading.secrets import secrets_of


def test_every_real_secret_is_found_and_nothing_harmless(load_text):
    text = """
        providers:
          a:
            model: some-long-model
            api_key: provider-key
            base_url: https://models.example/v1?key=query-secret&region=somewhere
            proxy: http://proxyuser:p%40ssword-1@proxy.example:3128
            extra_headers: {Authorization: Bearer bearer-token, Accept: application/json, X-Title: My chat bot}
            extra_body: {api_token: body-secret, service_tier: priority}
          b: {model: m, api_key: ollama}
          c: {model: m, api_key: not-needed}
        agents: {default: {provider: a}}
        tools:
          mcp:
            fs:
              command: serve
              args: [--root, /srv/files, --api-key, argument-1, --token=argument-2, "postgresql://u:argument-3@h/d"]
              env:
                GITHUB_TOKEN: plainwords
                ODD: ghp_A1b2C3d4E5
                HOME: /home/someone
                PATH: /usr/local/bin:/usr/bin
                TOKEN_FILE: /run/secrets/token
                TZ: America/New_York
                LANG: en_US.UTF-8
                NODE_ENV: production
                API_URL: https://api.example/v2
        channels: {telegram: {token: "4242:telegram"}}
        server: {token: server-token-0123}
        storage: {url: "postgresql://draftwire:database-pass@db/draftwire"}
    """
    assert secrets_of(load_text(text).settings) == {
        *("provider-key", "query-secret", "p%40ssword-1", "p@ssword-1", "bearer-token", "body-secret"),
        *("argument-1", "argument-2", "argument-3", "plainwords", "ghp_A1b2C3d4E5"),
        *("4242:telegram", "server-token-0123", "database-pass"),
    }


def test_the_sqlite_url_is_no_secret(load_text):
    assert secrets_of(load_text("storage: {url: 'sqlite:///a@b/some.db'}").settings) == frozenset()


def test_the_password_in_a_proxy_variable_is_a_secret(load_text, monkeypatch):
    """Tools that the gateway starts inherit these variables, and may print them."""
    monkeypatch.setenv("https_proxy", "http://me:first-s3cr3t@proxy:3128")
    monkeypatch.setenv("ALL_PROXY", "me:second-s3cr3t@proxy:3128")
    settings = load_text("providers: {main: {type: ollama, model: any}}").settings
    assert secrets_of(settings) >= {"first-s3cr3t", "second-s3cr3t"}
