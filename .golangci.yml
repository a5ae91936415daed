version: "2"
run:
  timeout: 30m
linters:
  enable:
    - bodyclose
    - depguard
    - errorlint
    - exhaustive
    - gocognit
    - gocritic
    - lll
    - misspell
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
  exclusions:
    rules:
      # An activity only calls one function, which has the comment.
      - linters: [revive]
        text: "exported method Activities|comment on exported method Activities"
  settings:
    depguard:
      rules:
        workflows-do-no-io:
          files: ["**/workflows/*.go", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: call the cluster from an activity}
            - {pkg: github.com/serin-rollouts/serin/internal/kube, desc: call the cluster from an activity}
    lll:
      line-length: 140
    exhaustive:
      default-signifies-exhaustive: true
    gocognit:
      min-complexity: 30
    testifylint:
      disable: [require-error]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/serin-rollouts/serin]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
