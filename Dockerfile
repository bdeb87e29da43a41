# One image for every service but PostgreSQL: fedsense, with Ganache, kubo and Redis in its cache.
FROM python:3.11-slim-bookworm

ENV FEDSENSE_CACHE=/opt/programs FEDSENSE_HOME=/data PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1

# PyPI's own build of torch brings 3 GB of CUDA.
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
COPY requirements.lock /tmp/
RUN pip install --constraint /tmp/requirements.lock --no-deps --index-url "$TORCH_INDEX" torch
RUN --mount=target=/source pip install --constraint /tmp/requirements.lock "/source[all]"

# A new volume takes the owner and mode of the folder that it is first mounted on.
RUN useradd --uid 10001 --create-home fedsense \
    && install --directory --owner fedsense --group fedsense --mode 700 \
        /config /data /opt/programs /stores/chain /stores/ipfs /stores/redis /stores/database
USER 10001
WORKDIR /home/fedsense
RUN fedsense serve install && rm -rf /opt/programs/downloads ~/.npm

EXPOSE 8443
CMD ["fedsense", "--help"]
