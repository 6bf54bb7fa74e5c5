"""How the API says no."""

from aiohttp import web


class ApiError(Exception):
    def __init__(self, status: int, why: str, field: str | None = None, headers: dict[str, str] | None = None) -> None:
        """`why` goes on from the name of the `field`, if there is one."""
        super().__init__(f"`{field}` {why}" if field else why)
        self.status = status
        self.field = field
        self.headers = headers

    def response(self) -> web.Response:
        return web.json_response({"error": str(self), "field": self.field}, status=self.status, headers=self.headers)


def try_later(status: int, why: str, seconds: int) -> ApiError:
    return ApiError(status, why, headers={"Retry-After": str(seconds)})
