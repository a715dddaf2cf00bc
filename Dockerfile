FROM golang:1.26.8-alpine AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=${VERSION}" -o /out/ ./cmd/postern ./cmd/campus

# Alpine and not scratch, for the wget that health checks use.
FROM alpine:3.22 AS base
RUN adduser -D -H -u 10001 postern
COPY --from=build /out/postern /usr/local/bin/

# The campus example, for compose.yaml. A new volume takes its owner from the folder that it covers.
FROM base AS campus
COPY --from=build /out/campus /usr/local/bin/
COPY schemas/campus/*.avsc /contracts/
RUN for party in reservations reservations_relay access notices notices_relay notices_webhook console; do \
        mkdir -p "/secrets/$party" && chown 10001 "/secrets/$party" && chmod 700 "/secrets/$party"; \
    done
USER 10001

# The default target: postern alone.
FROM base
USER 10001
ENTRYPOINT ["postern"]
