version: "2"

run:
  timeout: 20m

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - nolintlint
    - unconvert
    - wastedassign
    - zerologlint
  exclusions:
    presets:
      - std-error-handling # Close, Flush and printing
    rules:
      - {path: _test\.go, linters: [bodyclose]} # it cannot follow a response through a test's helper
      - {linters: [staticcheck], text: "^QF"} # an editor's suggestions, not faults
  settings:
    nolintlint:
      allow-unused: true
      require-explanation: true
      require-specific: true

    # Imports run one way: cmd → broker → core → sched → registry → protocol.
    # The adapters stand beside core, which does not know them. A trailing $ allows
    # a package without those below it.
    depguard:
      rules:
        protocol:
          files: ["**/protocol/*.go", "**/protocol/api/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/evalbroker/evalbroker/protocol$]
        libraries:
          files: ["**/protocol/**", "!$test", "!**/protocol/internal/examplefleet/*.go"] # a broker for the Examples
          list-mode: lax
          allow: [github.com/evalbroker/evalbroker/protocol]
          deny:
            - pkg: github.com/evalbroker/evalbroker
              desc: the libraries of clients, workers and monitors depend on no part of the broker
        config-and-registry:
          files: ["**/config/*.go", "**/registry/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/evalbroker/evalbroker/protocol$]
          deny:
            - pkg: github.com/evalbroker/evalbroker
              desc: config and registry import only protocol
        below-core:
          files: ["**/broker/internal/{codec,sched}/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/evalbroker/evalbroker/broker/internal/codec
            - github.com/evalbroker/evalbroker/config
            - github.com/evalbroker/evalbroker/protocol$
            - github.com/evalbroker/evalbroker/protocol/api
            - github.com/evalbroker/evalbroker/registry
          deny:
            - pkg: github.com/evalbroker/evalbroker
              desc: the scheduler knows neither core nor an adapter
        core:
          files: ["**/broker/internal/core/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/evalbroker/evalbroker/broker/internal/core/
            - github.com/evalbroker/evalbroker/broker/internal/codec
            - github.com/evalbroker/evalbroker/broker/internal/sched
            - github.com/evalbroker/evalbroker/broker/internal/store$
            - github.com/evalbroker/evalbroker/config
            - github.com/evalbroker/evalbroker/protocol$
            - github.com/evalbroker/evalbroker/protocol/api
            - github.com/evalbroker/evalbroker/registry
          deny:
            - pkg: github.com/evalbroker/evalbroker
              desc: core knows the store's contract and no adapter, and its parts do not import core itself
        # The parts of core stand in layers, which docs/architecture.md lists.
        core-ground:
          files: ["**/core/{clip,clock,commit,env,mode,outbox,paging,records,refusal,tally}/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/evalbroker/evalbroker/broker/internal/core/clip
            - github.com/evalbroker/evalbroker/broker/internal/core/clock
            - github.com/evalbroker/evalbroker/broker/internal/core/commit
            - github.com/evalbroker/evalbroker/broker/internal/core/mode
            - github.com/evalbroker/evalbroker/broker/internal/core/outbox
            - github.com/evalbroker/evalbroker/broker/internal/core/records
            - github.com/evalbroker/evalbroker/broker/internal/core/refusal
            - github.com/evalbroker/evalbroker/broker/internal/core/tally
          deny:
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/, desc: the ground knows neither runs nor workers}
        core-runs:
          files: ["**/core/{access,batches,gates,graph,history,jobs,progress,reports,specs,uploads,verdicts,waits}/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/fleet, desc: the parts that keep runs know no workers}
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/ahead, desc: the parts that keep runs know no workers}
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/attempts, desc: the parts that keep runs know no workers}
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/outputs, desc: the parts that keep runs know no workers}
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/queue, desc: the parts that keep runs know no workers}
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/reservations, desc: the parts that keep runs know no workers}
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/retries, desc: the parts that keep runs know no workers}
        core-fleet:
          files: ["**/core/fleet/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/jobs, desc: the fleet counts jobs and does not know them}
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/specs, desc: the fleet counts jobs and does not know them}
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core/history, desc: the fleet counts jobs and does not know them}
        pure:
          files: ["**/broker/internal/{codec,core,sched}/**", "**/registry/*.go", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/pebbe/zmq4, desc: the state machine has no sockets}
            - {pkg: net/http, desc: the state machine has no sockets}
            - {pkg: os, desc: the state machine does no I/O}
            - {pkg: sync, desc: one goroutine owns the state machine}
        adapters:
          files: ["**/broker/internal/{admin,browser,files,report,store,transport}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/evalbroker/evalbroker/broker$, desc: package broker wires the adapters}
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/sched, desc: the queues are core's alone}
        adapters-but-admin:
          files: ["**/broker/internal/{browser,files,report,store,transport}/**", "!$test"]
          list-mode: lax
          deny:
            - {pkg: github.com/evalbroker/evalbroker/broker/internal/core, desc: only the loop and admin call core}
        viper:
          files: ["$all", "!**/config/*.go"]
          list-mode: lax
          deny:
            - {pkg: github.com/spf13/viper, desc: only config reads settings}

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
