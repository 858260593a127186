# Any image with Python 3.11 or later, and its venv module, will do.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
RUN python3 -m venv /opt/marginserve
COPY requirements/product.txt /src/
RUN /opt/marginserve/bin/pip install --no-cache-dir --require-hashes -r /src/product.txt
COPY pyproject.toml README.md /src/
COPY service /src/service
RUN /opt/marginserve/bin/pip install --no-cache-dir --no-deps /src

FROM ${BASE}
COPY --from=build /opt/marginserve /opt/marginserve
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --no-create-home marginserve && install -d -o marginserve /models /var/cache/marginserve \
    && install -d -o marginserve -m 700 /predictions
ENV PATH=/opt/marginserve/bin:/usr/local/bin:/usr/bin:/bin \
    MARGINSERVE_STORE=/models \
    MARGINSERVE_BIND=0.0.0.0:8000 \
    NUMBA_CACHE_DIR=/var/cache/marginserve
USER 10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s \
    CMD ["python3", "-I", "-c", "import http.client as h, os, sys; c = h.HTTPConnection('127.0.0.1', int(os.environ['MARGINSERVE_BIND'].rpartition(':')[2])); c.request('GET', '/readyz'); sys.exit(c.getresponse().status != 200)"]
ENTRYPOINT ["marginserve"]
CMD ["serve"]
