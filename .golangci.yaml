version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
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
    staticcheck:
      # The defaults, less QF1008: r.Attempt.Number says more than r.Number.
      checks: [all, -ST1000, -ST1003, -ST1016, -ST1020, -ST1021, -ST1022, -QF1008]
    gocognit:
      min-complexity: 30
    # Imports point one way: core <- aws <- handlers, service <- proxy, client.
    # Tests may import anything, so that they can run on the embedded AWS.
    depguard:
      rules:
        core:
          files: ["**/shared/internal/core/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - ecsq/shared/internal/core/
            - github.com/agnivade/levenshtein$
            # For the shapes of ECS's requests. forbidigo bars its client.
            - github.com/aws/aws-sdk-go-v2/aws$
            - github.com/aws/aws-sdk-go-v2/aws/arn$
            - github.com/aws/aws-sdk-go-v2/service/ecs$
            - github.com/aws/aws-sdk-go-v2/service/ecs/types$
          deny:
            - {pkg: crypto/rand, desc: core takes random numbers as arguments}
            - {pkg: io, desc: core does no I/O}
            - {pkg: log, desc: core does no I/O}
            - {pkg: net, desc: core does no I/O}
            - {pkg: os, desc: core does no I/O}
            - {pkg: syscall, desc: core does no I/O}
        decisions:
          files: ["**/shared/internal/core/run/**", "**/shared/internal/core/sched/**", "!$test"]
          deny:
            - {pkg: github.com/aws, desc: run and sched know no SDK}
            - {pkg: ecsq/shared/internal/core/plan, desc: it would bring the SDK with it}
            - {pkg: ecsq/shared/internal/core/request, desc: it would bring the SDK with it}
        aws:
          files: ["**/shared/internal/aws/**", "!$test"]
          list-mode: lax
          allow: [ecsq/shared/internal/core/, ecsq/shared/internal/aws/]
          deny: [{pkg: ecsq/, desc: aws imports only core}]
        handlers:
          files: ["**/shared/internal/handlers/**", "**/functions/**", "!$test"]
          list-mode: lax
          allow: [ecsq/shared/internal/core/, ecsq/shared/internal/aws/, ecsq/shared/internal/handlers/, ecsq/shared/functions]
          deny: [{pkg: ecsq/, desc: "what Lambda runs imports only core, aws and handlers"}]
        service:
          files: ["**/shared/internal/service/**", "!**/servicetest/**", "!$test"]
          list-mode: lax
          allow: [ecsq/shared/internal/core/, ecsq/shared/internal/aws/]
          deny: [{pkg: ecsq/, desc: service imports only core and aws}]
        clients:
          files: ["**/shared/client/**", "**/shared/internal/proxy/**", "!$test"]
          list-mode: lax
          allow: [ecsq/shared/internal/core/, ecsq/shared/internal/aws/, ecsq/shared/internal/service$, ecsq/shared/internal/proxy]
          deny: [{pkg: ecsq/, desc: "the client and the proxy import only service, core and aws"}]
    # core needs the types of these packages, so imports alone can't keep it pure.
    forbidigo:
      forbid:
        - {pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTicker|NewTimer)$', msg: core takes the time as an argument}
        - {pattern: '^ecs\.(Client|New|NewFromConfig)$', msg: core calls no AWS API}
  exclusions:
    presets: [std-error-handling]
    rules:
      - {linters: [forbidigo], path-except: shared/internal/core/}
      - {linters: [forbidigo], path: _test\.go}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
