FROM python:3.11-slim-bookworm

# For a container that is run alone. With SHOAL_REDIS_URL, as in docker-compose.yml, it is unused.
RUN apt-get update \
    && apt-get install -y --no-install-recommends redis-server \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml constraints.txt README.md /src/
COPY algorithms /src/algorithms
COPY service /src/service
RUN pip install --no-cache-dir -c /src/constraints.txt /src \
    && rm -rf /src \
    && useradd --system --uid 10001 --create-home shoal \
    && install -d -o shoal -m 700 /data

USER shoal
WORKDIR /home/shoal
ENV SHOAL_HOST=0.0.0.0 SHOAL_DATA_DIR=/data NUMBA_CACHE_DIR=/home/shoal/kernels

# Compiled for this processor. On another kind, the first start compiles them again.
RUN python -c "from shoal_algorithms.warm_up import warm_up; warm_up()" \
    && python -c "from shoal_algorithms.batch.refit import warm_up; warm_up()"

VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=180s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
CMD ["shoal", "serve"]
