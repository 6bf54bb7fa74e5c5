from tests.gateway.desk import open_desk  # noqa: F401
from tests.real.postgres import postgres, postgres_url, store_url  # noqa: F401
