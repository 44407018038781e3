# scripts/try-dockerfile runs these steps without a container engine, and knows only the forms that are used here.
FROM debian:12-slim AS build
WORKDIR /src
COPY scripts scripts
RUN scripts/bootstrap build
COPY . .
RUN cmake --preset release -DSINTER_TESTS=OFF \
    && cmake --build --preset release \
    && cpack --config build/release/CPackConfig.cmake -G DEB

FROM debian:12-slim
RUN groupadd --gid 10001 sinter \
    && useradd --uid 10001 --gid sinter --home-dir /var/lib/sinter --shell /usr/sbin/nologin sinter
RUN --mount=from=build,source=/src/build/release/packages,target=/mnt \
    apt-get update \
    && apt-get install --yes --no-install-recommends /mnt/sinter_*.deb \
    && rm -rf /etc/sinter/sinter.yaml /var/lib/apt/lists/*
# On this address Sinter starts only with auth.tokens, or with SINTER_AUTH_ALLOW_ANONYMOUS=true.
ENV SINTER_DATA_DIR=/var/lib/sinter SINTER_LISTEN=0.0.0.0:8420
USER 10001:10001
WORKDIR /var/lib/sinter
VOLUME /var/lib/sinter
EXPOSE 8420
HEALTHCHECK CMD ["sinter", "ready"]
ENTRYPOINT ["sinter"]
CMD ["serve"]
