version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    gocognit:
      min-complexity: 30
    depguard:
      rules:
        pure:
          files: ["**/internal/core/run/*.go"]
          deny:
            - {pkg: github.com/aws, desc: the state machine knows no SDK}
            - {pkg: ecsq/shared/internal/aws/platform, desc: time and chance are arguments here}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
