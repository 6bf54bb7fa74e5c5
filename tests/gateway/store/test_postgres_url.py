"""URLs as hosting services print them, against a real server that offers TLS."""

import shutil
import subprocess

import pytest

from gateway.store.errors import StoreRefused
from gateway.store.postgres_url import read_postgres_url
from tests.daemon import free_port
from tests.real.postgres import PASSWORD, Postgres

pytestmark = pytest.mark.postgres
IS_ENCRYPTED = "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def with_tls(postgres):
    """A server whose certificate names `localhost`, and the path of that certificate."""
    with Postgres() as server:
        key, certificate = server.data / "server.key", server.data / "server.crt"
        names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
        command = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-keyout", key, "-out", certificate]
        subprocess.run([*command, *names], check=True, capture_output=True)
        shutil.chown(key, server.data.owner())
        server.query(server.url("postgres"), "ALTER SYSTEM SET ssl = on")
        server.stop()
        server.start()
        yield server, certificate


@pytest.mark.parametrize(
    "options",
    [
        "sslmode=require&channel_binding=require",
        "connect_timeout=5&keepalives=1&keepalives_idle=30&gssencmode=disable&application_name=bot",
        "ssl=true",
        "ssl=require&supa=base-pooler.x",
        "sslmode=verify-full&sslrootcert=system",
        "sslmode=verify-full&sslrootcert={certificate}",
    ],
)
async def test_libpqs_options_work(with_tls, connect, monkeypatch, options):
    server, certificate = with_tls
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    url = server.url("postgres").replace("127.0.0.1", "localhost")
    database = await connect(f"{url}?{options.format(certificate=certificate)}")
    assert await database.run(lambda db: db.exec_driver_sql(IS_ENCRYPTED).scalar())


async def test_the_second_of_two_hosts_is_used_and_a_frozen_replica_keeps_no_locks(postgres_url, connect):
    database = await connect(postgres_url.replace("@", f"@127.0.0.1:{free_port()},"))
    setting = "SHOW idle_in_transaction_session_timeout"
    assert await database.run(lambda db: db.exec_driver_sql(setting).scalar()) == "3s"


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ("sslmode=verify-full&sslrootcert=/no/such.crt", "sslrootcert names /no/such.crt"),
        ("sslmode=verify-full&sslrootcert={certificate}", "mismatch"),
        ("sslmode=verify-full&sslrootcert=system", "self-signed"),
        ("connect_timeout=soon", "connect_timeout"),
        ("gssencmode=require", "gssencmode"),
        ("port=default", "port must be a number"),
        ("max_connections=5", "cannot be changed"),
    ],
)
async def test_a_mistake_is_refused_with_its_cause_and_not_waited_on(with_tls, connect, options, why):
    server, certificate = with_tls
    with pytest.raises(StoreRefused, match=why) as refusal:
        await connect(f"{server.url('postgres')}?{options.format(certificate=certificate)}")
    assert PASSWORD not in str(refusal.value)


async def test_a_server_without_the_tls_that_is_required_is_refused(postgres_url, connect):
    with pytest.raises(StoreRefused, match="rejected SSL"):
        await connect(f"{postgres_url}?sslmode=require")


def test_a_password_may_hold_what_ends_an_address():
    read = read_postgres_url("postgres://me:a/b?c#d%40@[::1]:5432/db?channel_binding=require")
    assert read.arguments["dsn"] == "postgresql://me:a%2Fb%3Fc%23d%40@[::1]:5432/db?"
    assert (read.name, len(read.warnings)) == ("postgresql://me@[::1]:5432/db", 1)


@pytest.mark.parametrize(
    ("url", "dsn"),
    [
        ("me@server:hunter22@db/main", "me%40server:hunter22@db/main?"),
        ("robot@project.iam@db/main", "robot%40project.iam@db/main?"),
        ("m#e:hunter22＃@db/main#2", "m%23e:hunter22%EF%BC%83@db/main%232?"),
        ("db:5432/main?user=me@server&password=hunter22", "db:5432/main?user=me%40server&password=hunter22"),
    ],
)
def test_names_and_passwords_need_no_escapes(url, dsn):
    read = read_postgres_url(f"postgresql://{url}")
    assert read.arguments["dsn"] == f"postgresql://{dsn}"
    assert "hunter22" not in read.name


@pytest.mark.parametrize("url", ["me:hunter@22@db/main", "me@db/main&password=hunter22", "me@db,/main"])
def test_a_mistyped_url_is_not_read_as_another(url):
    assert read_postgres_url(f"postgresql://{url}") is None
