FROM python:3.11.13-slim-bookworm AS build
RUN python -m venv /opt/adarena
COPY . /source
RUN /opt/adarena/bin/pip install --no-cache-dir /source

FROM python:3.11.13-slim-bookworm
# The same id as Mosquitto's image uses, so that the broker can read the files written for it.
RUN useradd --uid 1883 --user-group --create-home arena \
    && install -d -o arena -g arena /competition /credentials /runs
COPY --from=build /opt/adarena /opt/adarena
ENV PATH=/opt/adarena/bin:$PATH PYTHONUNBUFFERED=1 NUMBA_CACHE_DIR=/home/arena/.cache/numba
USER 1883:1883
WORKDIR /home/arena
CMD ["adarena", "--help"]
