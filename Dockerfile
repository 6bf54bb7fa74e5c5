ARG PYTHON_VERSION=3.11

FROM python:${PYTHON_VERSION}-slim AS build
RUN python3 -m venv /uv && /uv/bin/pip install --no-cache-dir uv==0.13.15
ENV UV_PROJECT_ENVIRONMENT=/app UV_PYTHON_DOWNLOADS=never UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /src
# The dependencies come first, so that a change of code does not install them again.
COPY pyproject.toml uv.lock ./
RUN /uv/bin/uv sync --locked --no-dev --extra encryption --no-install-project
COPY . .
RUN /uv/bin/uv sync --locked --no-dev --extra encryption --no-editable

FROM build AS build-full
RUN /uv/bin/uv sync --locked --no-dev --no-editable --all-extras

FROM python:${PYTHON_VERSION}-slim AS base
# The base has no bytecode for the standard library, and a read-only root would compile it at every start.
# The store's URL is in a file because a variable set here would win over DRAFTWIRE_STORAGE_URL_FILE and .env.
RUN python3 -m compileall -q -x '/(site-packages|tests?)/' "$(python3 -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')" \
    && groupadd --gid 10001 draftwire \
    && useradd --uid 10001 --gid 10001 --no-log-init --no-create-home --home-dir /data draftwire \
    && install -d -o 10001 -g 10001 /data \
    && echo sqlite:////data/draftwire.db > /etc/draftwire-storage-url
COPY --chmod=644 deploy/healthcheck.py /app/healthcheck.py
ENV PATH=/app/bin:$PATH DRAFTWIRE_HOST=0.0.0.0 DRAFTWIRE_STORAGE_URL_FILE=/etc/draftwire-storage-url
# draftwire.yaml and .env are read from here if they are mounted.
WORKDIR /config
USER 10001:10001
VOLUME /data
EXPOSE 8080
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python", "/app/healthcheck.py"]
ENTRYPOINT ["draftwire"]
CMD ["run"]

# With Node.js and uv, which most MCP servers and outside agents are started with, and with every extra.
FROM base AS full
USER 0:0
# Debian keeps only the latest version of each package, so a pinned one would soon stop building.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends nodejs npm git \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /uv/bin/uv /uv/bin/uvx /usr/local/bin/
COPY --from=build-full /app /app
# Their caches must be on the volume, because nothing else can be written.
ENV HOME=/data
USER 10001:10001

# The last target is the default.
FROM base AS slim
COPY --from=build /app /app
