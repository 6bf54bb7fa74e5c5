"""The worker process for images, documents and text."""

from gateway.readers.formats import module_for, read_with
from gateway.readers.reading import Reading, Request
from gateway.readers.serving import serve


def read(request: Request) -> Reading:
    return read_with(module_for(request.file), request)


if __name__ == "__main__":
    serve(read)
