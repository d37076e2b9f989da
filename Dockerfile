FROM python:3.11.14-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml requirements.lock README.md ./
COPY models models
COPY service service
# As constraints, the lock pins versions without bringing in the development tools.
RUN python -m venv --without-pip /opt/cellwatch \
    && pip --python /opt/cellwatch/bin/python install --no-cache-dir --constraint requirements.lock . \
    && cd /opt/cellwatch/lib/python3.11/site-packages \
    && find numba numpy scipy sklearn -type d -name tests -prune -exec rm -r {} +

FROM python:3.11.14-slim-bookworm
COPY --from=build /opt/cellwatch /opt/cellwatch
RUN useradd --uid 10001 --no-create-home cellwatch && install -d -o cellwatch -g cellwatch /data /cache
# Numba compiles for the processor that it finds, so its cache is filled on first use and not at build time.
ENV PATH=/opt/cellwatch/bin:$PATH \
    NUMBA_CACHE_DIR=/cache \
    CELLWATCH_DATA=/data \
    CELLWATCH_HOST=0.0.0.0 \
    CELLWATCH_PORT=8000
USER 10001
WORKDIR /data
VOLUME ["/data", "/cache"]
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s CMD ["python", "-c", "import http.client, os; probe = http.client.HTTPConnection('127.0.0.1', int(os.environ['CELLWATCH_PORT'])); probe.request('GET', '/healthz'); raise SystemExit(probe.getresponse().status != 200)"]
ENTRYPOINT ["cellwatch"]
CMD ["serve"]
