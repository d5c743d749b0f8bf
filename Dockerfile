FROM golang:1.26-bookworm AS build
RUN apt-get update \
 && apt-get install -y --no-install-recommends libzmq3-dev \
 && rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION
RUN go build -trimpath -ldflags "-s -X main.version=${VERSION}" -o /evalbroker ./cmd/evalbroker

FROM debian:bookworm-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates libzmq5 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --create-home --home-dir /var/lib/evalbroker evalbroker
COPY --from=build /evalbroker /usr/local/bin/evalbroker
USER 10001
ENV STATE_DIRECTORY=/var/lib/evalbroker
VOLUME /var/lib/evalbroker
# The broker reads a config.yml that is mounted here.
WORKDIR /etc/evalbroker
# Workers, clients, HTTP and events. Each is on 127.0.0.1 until its address is set.
EXPOSE 9657 9658 9659 9660 9661
ENTRYPOINT ["evalbroker"]
CMD ["serve"]
