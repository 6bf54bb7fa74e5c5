import pytest

from config.loading.summary import summarise
from config.mistakes import ConfigError

TOKEN = "0123456789abcdef0123"
HOOK = "channels: web, hook: {channel: web, chat: a"
CLIENT = "api: {clients: {ci: {token: " + TOKEN + ", channels: [slack, web], "


@pytest.mark.parametrize(
    ("client", "said"),
    [
        ("channels: [wbe]", "unknown channel `wbe`"),
        ("channels: []", "at least one channel"),
        ('channels: web, chats: "${UNSET:-}"', "at least one chat"),
        ("channels: web}\n    twin: {token: " + TOKEN + ", channels: web", "same as that of `ci`"),
        (HOOK + "}", "exactly one of `text` and `prompt`"),
        (HOOK + ", text: '{% for %}'}", "line 1 of the template"),
        (HOOK + ", text: '{{ a | cod }}'}", "No filter named 'cod'"),
        (HOOK + ", text: hi}, chats: b", "outside this client's"),
    ],
)
def test_a_mistake_in_a_client_is_named(load_text, client, said):
    with pytest.raises(ConfigError, match=said):
        load_text(f"channels:\n  web:\napi:\n  clients:\n    ci: {{token: {TOKEN}, {client}}}\n")


@pytest.mark.parametrize(
    ("client", "said"),
    [
        ("channels: web, chats: [a, b]", "channels: web; chats: a, b"),
        (HOOK + ", text: hi}", "channels: web; chats: all; a hook at /api/v1/hooks/ci"),
    ],
)
def test_check_says_what_each_client_reaches(load_text, client, said):
    loaded = load_text(f"channels:\n  web:\napi:\n  clients:\n    ci: {{token: {TOKEN}, {client}}}\n")
    assert f"API client ci: {said}" in summarise(loaded.settings)


def test_a_clients_token_cannot_be_the_one_that_opens_the_pages(load_text):
    api = f"api:\n  clients:\n    ci: {{token: {TOKEN}, channels: web}}"
    with pytest.raises(ConfigError, match=r"same as `server\.token`"):
        load_text(f"channels:\n  web:\nserver: {{token: {TOKEN}}}\n{api}")


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("schedules: {s: {cron: '@daily', channel: slack, chat: general, text: x}}", r"s\.chat: .* like C012AB3CD"),
        ("schedules: {s: {cron: '@daily', channel: slack, chat: C1, thread: 17, text: x}}", r"s\.thread: is not a"),
        ("schedules: {s: {cron: '@daily', channel: web, chat: a, thread: 17, text: x}}", "has no threads"),
        (CLIENT + "hook: {channel: slack, chat: '#ops', text: x}}}}", r"hook\.chat: is not a chat's id"),
        (CLIENT + "chats: [C1, '#ops']}}}", r"ci\.chats: `#ops` is not a chat's id"),
    ],
)
def test_an_address_that_can_never_be_reached_is_named(load_text, keys, said):
    with pytest.raises(ConfigError, match=said):
        load_text(f"channels:\n  web:\n  slack: {{bot_token: xoxb-1, app_token: xapp-1, allow_from: U1}}\n{keys}\n")
