FROM python:3.12.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /drillyard && /drillyard/bin/pip install --no-cache-dir /source

FROM python:3.12.11-slim-bookworm
RUN useradd --uid 10001 --create-home drillyard && install -d -o drillyard -g drillyard /var/lib/drillyard
COPY --from=build /drillyard /drillyard
ENV PATH=/drillyard/bin:$PATH \
    DRILLYARD_HOME=/var/lib/drillyard \
    DRILLYARD_LOCAL_STACK=false
USER 10001
WORKDIR /var/lib/drillyard
ENTRYPOINT ["drillyard"]
CMD ["--help"]
