version: "2"

run:
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/postern/postern]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - intrange
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign

  exclusions:
    presets: [std-error-handling] # Close, Flush, Remove and printing

  settings:
    errcheck:
      exclude-functions:
        - (github.com/jackc/pgx/v5.Tx).Rollback
        - (*database/sql.Tx).Rollback
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disable-stuttering-check]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
    depguard:
      rules:
        one-avro-importer:
          files: ["!**/internal/avro/**"]
          deny:
            - pkg: github.com/hamba/avro
              desc: it is unsafe on untrusted bytes, so only internal/avro imports it
        schemas-need-nothing:
          files: ["**/schemas/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        producer-has-no-kafka:
          files: ["**/producer/*.go", "**/producer/producertest/*.go", "!$test"]
          deny:
            - pkg: github.com/twmb/franz-go
              desc: publishing is one INSERT
        libraries-stay-light:
          files: ["**/producer/*.go", "**/producer/producertest/*.go", "**/consumer/*.go", "**/consumer/consumertest/*.go", "!$test"]
          deny:
            - {pkg: github.com/prometheus, desc: "the libraries' outlets are slog, the OpenTelemetry API and Stats"}
            - {pkg: go.opentelemetry.io/otel/sdk, desc: the application chooses the SDK}
            - {pkg: go.opentelemetry.io/otel/exporters, desc: the application chooses the exporter}
            - {pkg: github.com/aws, desc: the libraries link no cloud SDK}
            - {pkg: github.com/pressly/goose, desc: the libraries link no migration tool}
            - {pkg: github.com/postern/postern/internal/connect, desc: it links a cloud SDK}
            - {pkg: github.com/postern/postern/internal/migrate, desc: it links a migration tool}
            - {pkg: github.com/postern/postern/internal/monitor, desc: it links Prometheus}
        campus-uses-the-public-api:
          files: ["**/producer/reservations/**", "**/producer/notices/**", "**/consumer/access/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/postern/postern/internal/campus
            - github.com/postern/postern/internal/serve
          deny:
            - pkg: github.com/postern/postern/internal
              desc: the campus is an application like any other
        postern-knows-no-campus:
          files:
            - "!$test"
            - "!**/cmd/campus/**"
            - "!**/docs/examples/**"
            - "!**/internal/campus/**"
            - "!**/internal/local/**"
            - "!**/internal/bench/**"
            - "!**/internal/chaos/**"
            - "!**/producer/reservations/**"
            - "!**/producer/notices/**"
            - "!**/consumer/access/**"
          deny:
            - {pkg: github.com/postern/postern/schemas/campus, desc: the campus is only an example}
            - {pkg: github.com/postern/postern/internal/campus, desc: the campus is only an example}
