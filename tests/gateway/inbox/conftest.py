from tests.gateway.desk import open_desk  # noqa: F401
