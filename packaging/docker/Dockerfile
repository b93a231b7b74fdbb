# From the root of the repository: docker build --file packaging/docker/Dockerfile --tag leveret .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --release --locked

FROM debian:bookworm-slim
RUN groupadd --gid 10001 leveret \
    && useradd --no-log-init --uid 10001 --gid leveret --home-dir /var/lib/leveret --shell /usr/sbin/nologin leveret \
    && install -d -o leveret -g leveret -m 0700 /var/lib/leveret \
    && ln -s leveret /usr/local/bin/rabbitmqctl
COPY --from=build /source/target/release/leveret /usr/local/bin/
COPY packaging/docker/10-listeners.conf /etc/leveret/conf.d/

ENV LEVERET_DATA_DIR=/var/lib/leveret RABBITMQ_CONFIG_FILES=/etc/leveret/conf.d
USER 10001:10001
WORKDIR /var/lib/leveret
VOLUME /var/lib/leveret
EXPOSE 5672 15672 25672
# Not /health, which also fails during an alarm or an election, neither of which a restart mends.
HEALTHCHECK --interval=10s --timeout=6s CMD ["leveret", "ctl", "ping", "--timeout", "5"]
ENTRYPOINT ["leveret"]
CMD ["serve"]
