"""The worker process for images, documents and text. Its arguments are modules to import before the first file."""

import sys
from importlib import import_module

from gateway.readers.formats import module_for, read_with
from gateway.readers.reading import Reading, ReadRequest
from gateway.readers.serving import serve


def read(request: ReadRequest) -> Reading:
    return read_with(module_for(request.file), request)


if __name__ == "__main__":
    for module in sys.argv[1:]:
        import_module(module)
    serve(read)
