# docs/containers.md describes this image.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
# A base whose Python is Debian's own has its headers in a package.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends gcc libc6-dev \
        $(python -c 'import sys; print("python3-dev" if sys.base_prefix == "/usr" else "")')
ARG CFLAGS
WORKDIR /source
COPY pyproject.toml hatch_build.py README.md LICENSE ./
COPY protocol protocol
COPY storage storage
COPY kbroker kbroker
RUN python -m venv /opt/kbroker \
    && /opt/kbroker/bin/pip install --no-compile --no-cache-dir --disable-pip-version-check '.[protobuf]' \
    && /opt/kbroker/bin/kbroker --version | grep --fixed-strings "(compiled)" \
    && /opt/kbroker/bin/pip uninstall --yes pip

FROM ${BASE}
LABEL org.opencontainers.image.title="kbroker" \
      org.opencontainers.image.description="A Kafka-compatible broker for development and tests" \
      org.opencontainers.image.licenses="Apache-2.0"
# Many health checks are `nc -z`.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends netcat-openbsd \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/kbroker /opt/kbroker
COPY scripts/container /opt/kbroker/container
RUN /opt/kbroker/container/install

# /dev/shm is writable even when the root is read-only, and starts empty.
ENV PATH=/opt/kbroker/bin:/opt/kafka/bin:$PATH \
    KAFKA_HOME=/opt/kafka \
    KBROKER_READY_FILE=/dev/shm/kbroker-address
USER 1000:0
WORKDIR /home/kbroker
VOLUME /var/lib/kafka/data
EXPOSE 9092 9644 8081
# The interval is short because whatever depends on the broker waits for the first check.
HEALTHCHECK --interval=1s --timeout=5s --start-period=60s --retries=10 CMD ["/opt/kbroker/container/healthcheck"]
# Testcontainers replaces the command with a shell, so there is no ENTRYPOINT.
CMD ["kbroker", "serve", "--kafka-env"]
