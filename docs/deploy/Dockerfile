# One image for the hub, the controller and workers. Build it from the top of the repository:
#   docker build -f docs/deploy/Dockerfile -t paddock .
FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked

FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates curl git git-lfs kubectl openssh-client procps \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home paddock \
    && install --directory --owner paddock /workspace
COPY --from=build /src/target/release/paddock /src/target/release/worker /src/target/release/controller /usr/local/bin/
COPY docs/deploy/agent /usr/local/bin/
USER 10001
WORKDIR /workspace
CMD ["paddock", "--help"]
