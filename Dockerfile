FROM debian:12-slim AS build
COPY . /src
RUN /src/scripts/package.sh

FROM debian:12-slim
COPY --from=build /src/build/graylink_*.deb /tmp/
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates /tmp/graylink_*.deb \
    && rm -rf /tmp/graylink_*.deb /var/lib/apt/lists/*
USER graylink
ENTRYPOINT ["/usr/bin/graylink"]
