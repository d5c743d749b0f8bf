openapi: 3.0.3
info:
  title: evalbroker
  version: '1'
  description: The HTTP API of an evalbroker. A broker with no token asks for none. The x-roles of an operation are those that may use it beside admin.
security: [{token: []}, {session: []}, {}]

paths:
  /healthz:
    get:
      operationId: health
      summary: Answer 200 while the process serves, also on a standby
      security: []
      responses:
        '200': {$ref: '#/components/responses/Health'}
        default: {$ref: '#/components/responses/Error'}
  /leader:
    get:
      operationId: leader
      summary: Answer 200 on the leader and 503 on any other broker
      security: []
      responses:
        '200': {$ref: '#/components/responses/Health'}
        default: {$ref: '#/components/responses/Error'}
  /metrics:
    get:
      operationId: metrics
      x-roles: [viewer]
      summary: Scrape the metrics
      responses:
        '200': {description: Prometheus's text format., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: '#/components/responses/Error'}
  /debug/pprof/{profile}:
    get:
      operationId: profile
      summary: Take a Go profile
      parameters:
        - {name: profile, in: path, required: true, description: 'profile (the CPU), heap, allocs or goroutine.', schema: {type: string}}
        - {name: seconds, in: query, description: Of a CPU profile., schema: {type: integer, minimum: 1, maximum: 300, default: 30}}
        - {name: debug, in: query, description: Above 0 for text., schema: {type: integer, minimum: 0, maximum: 2}}
      responses:
        '200': {description: 'What go tool pprof reads, or text.', content: {'*/*': {schema: {type: string, format: binary}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/openapi.yaml:
    get:
      operationId: describe
      x-roles: [viewer, submitter]
      summary: Get this file
      responses:
        '200': {description: This file., content: {application/yaml: {schema: {type: object}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/session:
    get:
      operationId: session
      x-roles: [viewer, submitter]
      summary: Get the name, the role and the tenant of the caller's token
      responses:
        '200': {$ref: '#/components/responses/Session'}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: signIn
      summary: Trade a token for a cookie that lasts 12 hours
      security: []
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: false, required: [token], properties: {token: {type: string}}}
      responses:
        '200': {$ref: '#/components/responses/Session'}
        default: {$ref: '#/components/responses/Error'}
    delete:
      operationId: signOut
      summary: End the session, so that no copy of its cookie works
      security: []
      responses:
        '200': {description: Signed out., content: {application/json: {schema: {type: object, additionalProperties: false}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/overview:
    get:
      operationId: overview
      x-roles: [viewer]
      summary: Get the broker's state in numbers
      responses:
        '200': {$ref: '#/components/responses/Overview'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/history:
    get:
      operationId: history
      x-roles: [viewer]
      summary: Get an overview for every 2 s of the last ten minutes
      responses:
        '200':
          description: The oldest first.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [samples]
                properties:
                  samples: {type: array, items: {$ref: '#/components/schemas/Overview'}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/trend:
    get:
      operationId: trend
      x-roles: [viewer]
      summary: Get the totals and the charts of a period that ends now
      parameters:
        - {name: period, in: query, schema: {type: string, enum: [10m, 1h, 24h, 7d], default: 1h}}
      responses:
        '200': {description: The figures., content: {application/json: {schema: {$ref: '#/components/schemas/Trend'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/classes:
    get:
      operationId: listClasses
      x-roles: [viewer]
      summary: List classes
      parameters: [{$ref: '#/components/parameters/limit'}]
      responses:
        '200':
          description: The longest queues first.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [classes]
                properties:
                  classes: {type: array, items: {$ref: '#/components/schemas/Class'}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/tenants:
    get:
      operationId: listTenants
      x-roles: [viewer]
      summary: List tenants
      parameters: [{$ref: '#/components/parameters/limit'}]
      responses:
        '200':
          description: The longest queues first.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [tenants]
                properties:
                  tenants: {type: array, items: {$ref: '#/components/schemas/Tenant'}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/pause:
    post:
      operationId: pause
      summary: Accept jobs but dispatch none
      responses:
        '200': {$ref: '#/components/responses/Overview'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/resume:
    post:
      operationId: resume
      summary: Dispatch again
      responses:
        '200': {$ref: '#/components/responses/Overview'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/freeze:
    post:
      operationId: freeze
      summary: Reject new jobs but run the queued ones
      responses:
        '200': {$ref: '#/components/responses/Overview'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/unfreeze:
    post:
      operationId: unfreeze
      summary: Accept jobs again
      responses:
        '200': {$ref: '#/components/responses/Overview'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/reload:
    post:
      operationId: reload
      summary: Read the config file again, also on a standby. If it is wrong, the answer is 409 and nothing changes
      responses:
        '200': {description: What became of the changes., content: {application/json: {schema: {$ref: '#/components/schemas/Reload'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs:
    get:
      operationId: listJobs
      x-roles: [viewer, submitter]
      summary: List the jobs that meet every filter
      parameters:
        - {$ref: '#/components/parameters/byState'}
        - {$ref: '#/components/parameters/byId'}
        - {$ref: '#/components/parameters/byTenant'}
        - {$ref: '#/components/parameters/byClass'}
        - {$ref: '#/components/parameters/byWorker'}
        - {$ref: '#/components/parameters/byHeader'}
        - {$ref: '#/components/parameters/byExitCode'}
        - {$ref: '#/components/parameters/bySignal'}
        - {$ref: '#/components/parameters/byEndedBy'}
        - {$ref: '#/components/parameters/byBatch'}
        - {$ref: '#/components/parameters/bySince'}
        - {$ref: '#/components/parameters/byUntil'}
        - {$ref: '#/components/parameters/byAfter'}
        - {name: order, in: query, description: 'outcome lists finished jobs, the latest outcome first.', schema: {type: string, enum: [arrival, outcome]}}
        - {$ref: '#/components/parameters/limit'}
        - {$ref: '#/components/parameters/cursor'}
      responses:
        '200':
          description: The oldest first if state is queued or running, otherwise the newest first.
          content: {application/json: {schema: {$ref: '#/components/schemas/JobPage'}}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: submit
      x-roles: [submitter]
      summary: Submit a job, and answer once it is stored
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/Submission'}}}}
      responses:
        '201': {$ref: '#/components/responses/Job'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/{id}:
    get:
      operationId: getJob
      x-roles: [viewer, submitter]
      summary: Get the latest run of a job
      parameters: [{$ref: '#/components/parameters/id'}, {$ref: '#/components/parameters/idInQuery'}]
      responses:
        '200': {$ref: '#/components/responses/Job'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/{id}/cancel:
    post:
      operationId: cancelJob
      x-roles: [submitter]
      summary: Cancel a queued or running job
      parameters: [{$ref: '#/components/parameters/id'}, {$ref: '#/components/parameters/idInQuery'}]
      requestBody:
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {reason: {type: string, maxLength: 1024}}}
      responses:
        '200': {$ref: '#/components/responses/Job'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/{id}/retry:
    post:
      operationId: retryJob
      x-roles: [submitter]
      summary: Start a new run of a finished job
      parameters: [{$ref: '#/components/parameters/id'}, {$ref: '#/components/parameters/idInQuery'}]
      requestBody:
        content:
          application/json:
            schema: {type: object, additionalProperties: false, properties: {priority: {$ref: '#/components/schemas/Priority'}}}
      responses:
        '200': {$ref: '#/components/responses/Job'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/{id}/priority:
    post:
      operationId: setPriority
      x-roles: [submitter]
      summary: Change a queued job's priority
      parameters: [{$ref: '#/components/parameters/id'}, {$ref: '#/components/parameters/idInQuery'}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [priority]
              properties:
                priority: {$ref: '#/components/schemas/Priority'}
      responses:
        '200': {$ref: '#/components/responses/Job'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/cancel:
    post:
      operationId: cancelJobs
      x-roles: [submitter]
      summary: Cancel the live jobs that match a filter, which must not be empty
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                filter: {$ref: '#/components/schemas/Filter'}
                ids: {type: array, items: {type: string}, description: In place of a filter.}
                reason: {type: string, maxLength: 1024}
                dry_run: {$ref: '#/components/schemas/DryRun'}
      responses:
        '200': {$ref: '#/components/responses/Tally'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/retry:
    post:
      operationId: retryJobs
      x-roles: [submitter]
      summary: Retry the jobs that match a filter; with no state, the failed and the cancelled
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                filter: {$ref: '#/components/schemas/Filter'}
                ids: {type: array, items: {type: string}, description: In place of a filter.}
                priority: {$ref: '#/components/schemas/Priority'}
                dependants: {type: boolean, description: 'Also the finished jobs that come after those, directly or not.'}
                dry_run: {$ref: '#/components/schemas/DryRun'}
      responses:
        '200': {$ref: '#/components/responses/Tally'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/priority:
    post:
      operationId: setPriorities
      x-roles: [submitter]
      summary: Change the priority of the queued jobs that match a filter
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [filter, priority]
              properties:
                dry_run: {$ref: '#/components/schemas/DryRun'}
                filter: {$ref: '#/components/schemas/Filter'}
                priority: {$ref: '#/components/schemas/Priority'}
      responses:
        '200': {$ref: '#/components/responses/Tally'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/bulk:
    post:
      operationId: submitAll
      x-roles: [submitter]
      summary: Submit jobs in order, or none if any is malformed
      requestBody:
        description: A Submission on each line.
        required: true
        content: {'*/*': {}}
      responses:
        '200': {description: A verdict for each job., content: {application/json: {schema: {$ref: '#/components/schemas/Verdicts'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/{id}/outcome:
    get:
      operationId: awaitOutcome
      x-roles: [viewer, submitter]
      summary: Wait for a job's outcome
      parameters:
        - {$ref: '#/components/parameters/id'}
        - {$ref: '#/components/parameters/idInQuery'}
        - {name: timeout, in: query, description: 'After this long, the answer is 202 with the live job.', schema: {type: string, default: 25s}}
      responses:
        '200': {$ref: '#/components/responses/Job'}
        '202': {$ref: '#/components/responses/Job'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/job-count:
    get:
      operationId: countJobs
      x-roles: [viewer, submitter]
      summary: Count the jobs that meet every filter
      parameters:
        - {$ref: '#/components/parameters/byState'}
        - {$ref: '#/components/parameters/byId'}
        - {$ref: '#/components/parameters/byTenant'}
        - {$ref: '#/components/parameters/byClass'}
        - {$ref: '#/components/parameters/byWorker'}
        - {$ref: '#/components/parameters/byHeader'}
        - {$ref: '#/components/parameters/byExitCode'}
        - {$ref: '#/components/parameters/bySignal'}
        - {$ref: '#/components/parameters/byEndedBy'}
        - {$ref: '#/components/parameters/byBatch'}
        - {$ref: '#/components/parameters/bySince'}
        - {$ref: '#/components/parameters/byUntil'}
        - {$ref: '#/components/parameters/byAfter'}
      responses:
        '200': {description: Their number., content: {application/json: {schema: {$ref: '#/components/schemas/JobCount'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/results:
    get:
      operationId: results
      x-roles: [viewer, submitter]
      summary: Download a row for each job that meets every filter
      parameters:
        - {$ref: '#/components/parameters/byState'}
        - {$ref: '#/components/parameters/byId'}
        - {$ref: '#/components/parameters/byTenant'}
        - {$ref: '#/components/parameters/byClass'}
        - {$ref: '#/components/parameters/byWorker'}
        - {$ref: '#/components/parameters/byHeader'}
        - {$ref: '#/components/parameters/byExitCode'}
        - {$ref: '#/components/parameters/bySignal'}
        - {$ref: '#/components/parameters/byEndedBy'}
        - {$ref: '#/components/parameters/byBatch'}
        - {$ref: '#/components/parameters/bySince'}
        - {$ref: '#/components/parameters/byUntil'}
        - {$ref: '#/components/parameters/byAfter'}
        - {name: format, in: query, schema: {type: string, enum: [jsonl, csv], default: jsonl}}
      responses:
        '200':
          description: An attachment. If it fails midway, the connection is cut.
          headers:
            Evalbroker-Rows: {description: The number of rows., schema: {type: integer}}
            Evalbroker-Forgotten: {description: The batch's jobs that the history has forgotten., schema: {type: integer}}
          content: {text/csv: {}, application/jsonl: {}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/batches:
    get:
      operationId: listBatches
      x-roles: [viewer, submitter]
      summary: List batches
      parameters: [{$ref: '#/components/parameters/limit'}, {$ref: '#/components/parameters/cursor'}]
      responses:
        '200': {description: 'Those with live jobs and then the others, each newest first.', content: {application/json: {schema: {$ref: '#/components/schemas/BatchPage'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/batches/{name}:
    get:
      operationId: getBatch
      x-roles: [viewer, submitter]
      summary: Get a batch's counts
      parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/nameInQuery'}]
      responses:
        '200': {description: The batch., content: {application/json: {schema: {$ref: '#/components/schemas/Batch'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/batches/{name}/summary:
    get:
      operationId: getBatchSummary
      x-roles: [viewer, submitter]
      summary: Group a batch's failures, and describe its running times
      parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/nameInQuery'}]
      responses:
        '200': {description: Its finished jobs in figures., content: {application/json: {schema: {$ref: '#/components/schemas/BatchSummary'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/batches/{name}/graph:
    get:
      operationId: getBatchGraph
      x-roles: [viewer, submitter]
      summary: Get a batch's first jobs with their dependencies
      parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/nameInQuery'}, {$ref: '#/components/parameters/limit'}]
      responses:
        '200': {description: In the order of arrival., content: {application/json: {schema: {$ref: '#/components/schemas/BatchGraph'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/demand:
    get:
      operationId: demand
      x-roles: [viewer]
      summary: List what the jobs ask for that no connected worker would take
      parameters: [{$ref: '#/components/parameters/limit'}]
      responses:
        '200': {description: The largest groups first., content: {application/json: {schema: {$ref: '#/components/schemas/DemandPage'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/jobs/{id}/logs:
    get:
      operationId: getLog
      x-roles: [viewer, submitter]
      summary: Read an attempt's standard output or error
      parameters:
        - {$ref: '#/components/parameters/id'}
        - {$ref: '#/components/parameters/idInQuery'}
        - {name: attempt, in: query, description: 'Its number. With none or 0, the latest.', schema: {type: integer, minimum: 0}}
        - {name: stream, in: query, schema: {type: string, enum: [stdout, stderr], default: stdout}}
        - {name: follow, in: query, description: true to go on until the attempt ends., schema: {type: boolean}}
        - {name: offset, in: query, description: Where to start in the whole stream., schema: {type: integer, minimum: 0}}
      responses:
        '200':
          description: The bytes that it wrote, with a note in place of any that are left out.
          headers:
            Evalbroker-Log-Attempt: {description: The attempt's number., schema: {type: integer}}
            Evalbroker-Log-Unsent: {description: Present if the log is empty because the attempt's worker sends none., schema: {type: boolean}}
            Evalbroker-Log-Offset: {description: 'Without follow, the offset of the next request.', schema: {type: integer}}
          content: {text/plain: {schema: {type: string}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/files:
    post:
      operationId: addFile
      x-roles: [submitter]
      summary: Store a file, and learn its checksum
      requestBody: {content: {'*/*': {schema: {type: string, format: binary}}}}
      responses:
        '201': {$ref: '#/components/responses/Stored'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/files/{sha256}:
    parameters:
      - {name: sha256, in: path, required: true, description: '64 hex digits, with or without sha256: in front.', schema: {type: string}}
    put:
      operationId: putFile
      x-roles: [submitter]
      summary: Store a file that must have this checksum
      requestBody: {content: {'*/*': {schema: {type: string, format: binary}}}}
      responses:
        '201': {$ref: '#/components/responses/Stored'}
        default: {$ref: '#/components/responses/Error'}
    get:
      operationId: getFile
      x-roles: [viewer, submitter]
      summary: Download a file; HEAD asks whether it is stored
      parameters:
        - {name: job, in: query, description: 'For a submitter whose tenant did not upload the file: a job of its own that brings it or has left it.', schema: {type: string}}
      responses:
        '200': {description: An attachment., content: {application/octet-stream: {schema: {type: string, format: binary}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/workers:
    get:
      operationId: listWorkers
      x-roles: [viewer]
      summary: List workers by name, the departed too
      parameters:
        - {name: state, in: query, schema: {$ref: '#/components/schemas/WorkerState'}}
        - name: order
          in: query
          description: With attention, one page of at most 250 that starts with the quarantined, the stuck and the dead.
          schema: {type: string, enum: [name, attention]}
        - {$ref: '#/components/parameters/limit'}
        - {$ref: '#/components/parameters/cursor'}
      responses:
        '200': {$ref: '#/components/responses/WorkerPage'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/workers/{name}:
    get:
      operationId: getWorkers
      x-roles: [viewer]
      summary: Get the workers with a name
      parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/nameInQuery'}]
      responses:
        '200': {$ref: '#/components/responses/WorkerPage'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/workers/{name}/drain:
    post:
      operationId: drainWorkers
      summary: Give the workers with a name no more jobs
      parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/nameInQuery'}]
      responses:
        '200': {$ref: '#/components/responses/WorkerPage'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/workers/{name}/resume:
    post:
      operationId: resumeWorkers
      summary: Lift a drain or a quarantine
      parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/nameInQuery'}]
      responses:
        '200': {$ref: '#/components/responses/WorkerPage'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/reports:
    get:
      operationId: listReports
      x-roles: [viewer]
      summary: List the reports that the frontend has not taken
      parameters:
        - {name: parked, in: query, description: true for the parked ones alone., schema: {type: boolean}}
        - {$ref: '#/components/parameters/limit'}
        - {$ref: '#/components/parameters/cursor'}
      responses:
        '200': {description: Reports., content: {application/json: {schema: {$ref: '#/components/schemas/ReportPage'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/reports/{id}/replay:
    post:
      operationId: replayReport
      summary: Send a parked report again
      parameters: [{$ref: '#/components/parameters/report'}]
      responses:
        '200': {$ref: '#/components/responses/Tally'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/reports/{id}/discard:
    post:
      operationId: discardReport
      summary: Drop a report that is parked, or that waits to be sent
      parameters: [{$ref: '#/components/parameters/report'}]
      responses:
        '200': {$ref: '#/components/responses/Tally'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/reports/replay:
    post:
      operationId: replayReports
      summary: Send every parked report again
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/AllReports'}}}}
      responses:
        '200': {$ref: '#/components/responses/Tally'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/reports/discard:
    post:
      operationId: discardReports
      summary: Drop every parked report, and with no notifier.address also those that wait for one
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/AllReports'}}}}
      responses:
        '200': {$ref: '#/components/responses/Tally'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/reservations:
    get:
      operationId: listReservations
      x-roles: [viewer]
      summary: List reservations
      responses:
        '200':
          description: Without their tokens.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: false
                required: [reservations]
                properties:
                  reservations: {type: array, items: {$ref: '#/components/schemas/Reservation'}}
        default: {$ref: '#/components/responses/Error'}
    post:
      operationId: reserve
      summary: Set aside a worker, or a part of one
      requestBody: {required: true, content: {application/json: {schema: {$ref: '#/components/schemas/ReservationRequest'}}}}
      responses:
        '201': {$ref: '#/components/responses/Reservation'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/reservations/{name}/renew:
    post:
      operationId: renew
      summary: Extend a reservation
      parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/nameInQuery'}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                token: {type: string}
                force: {type: boolean, description: 'In place of the token, for an admin.'}
                ttl: {type: string}
      responses:
        '200': {$ref: '#/components/responses/Reservation'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/reservations/{name}/release:
    post:
      operationId: release
      summary: End a reservation
      parameters: [{$ref: '#/components/parameters/name'}, {$ref: '#/components/parameters/nameInQuery'}]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                token: {type: string}
                force: {type: boolean, description: 'In place of the token, for an admin.'}
                dry_run: {type: boolean, description: 'Only count, in also_failed, the jobs that would fail.'}
      responses:
        '200': {$ref: '#/components/responses/Tally'}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/usage:
    get:
      operationId: usage
      x-roles: [viewer, submitter]
      summary: Account for finished jobs
      parameters:
        - {name: since, in: query, description: 'Bounds the time of a job''s outcome.', schema: {type: string, format: date-time}}
        - {name: until, in: query, description: Not inclusive., schema: {type: string, format: date-time}}
        - {name: tenant, in: query, schema: {type: string}}
        - {name: batch, in: query, schema: {type: string}}
        - {name: class, in: query, schema: {type: string}}
        - {name: by, in: query, schema: {type: string, enum: [tenant, batch, class, worker]}}
      responses:
        '200': {description: The figures., content: {application/json: {schema: {$ref: '#/components/schemas/Usage'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/plan:
    get:
      operationId: plan
      x-roles: [viewer]
      summary: Replay a period on fleets of other sizes
      description: One plan runs at a time, and closing the connection stops it. A period with more than limits.plan_jobs jobs gets 429.
      parameters:
        - {name: since, in: query, description: 'Bounds the time of a job''s arrival.', schema: {type: string, format: date-time}}
        - {name: until, in: query, description: Not inclusive., schema: {type: string, format: date-time}}
        - {name: tenant, in: query, schema: {type: string}}
        - {name: batch, in: query, schema: {type: string}}
        - {name: class, in: query, schema: {type: string}}
        - {name: workers, in: query, description: 'Up to 32 sizes, such as 2,4,8.', schema: {type: string}}
        - {name: wait, in: query, description: 'The 95th percentile to meet, such as 30s.', schema: {type: string}}
      responses:
        '200': {description: The waits on each fleet., content: {application/json: {schema: {$ref: '#/components/schemas/Plan'}}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/events:
    get:
      operationId: events
      x-roles: [viewer, submitter]
      summary: Stream events
      parameters:
        - {name: job, in: query, description: One job's ID., schema: {type: string}}
        - {name: topic, in: query, schema: {type: string, enum: [jobs, workers]}}
      responses:
        '200':
          description: Server-sent events. Each data line is an Event.
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: '#/components/responses/Error'}
  /api/v1/backup:
    get:
      operationId: backup
      summary: Download a consistent copy of the store
      responses:
        '200':
          description: 'A file of the disk engine, followed by the history, the files and the logs.'
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: '#/components/responses/Error'}

components:
  securitySchemes: {token: {type: http, scheme: bearer}, session: {type: apiKey, in: cookie, name: evalbroker_session_9659, description: Its name ends with the port in the request's Host.}}
  parameters:
    id:
      name: id
      in: path
      required: true
      description: Percent-encoded, or - to take it from the query.
      schema: {type: string}
    idInQuery: {name: id, in: query, description: 'The ID, if the path has - for it.', schema: {type: string}}
    name:
      name: name
      in: path
      required: true
      description: Percent-encoded, or - to take it from the query.
      schema: {type: string}
    nameInQuery: {name: name, in: query, description: 'The name, if the path has - for it.', schema: {type: string}}
    report: {name: id, in: path, required: true, description: The report's id., schema: {type: string}}
    limit:
      name: limit
      in: query
      description: Lowered to 10,000, or to 1,000 for classes, tenants, batches, graphs and demand.
      schema: {type: integer, minimum: 1, default: 100}
    byState: {name: state, in: query, schema: {$ref: '#/components/schemas/State'}}
    byId: {name: id, in: query, description: A pattern in which * is any text., schema: {type: string}}
    byTenant: {name: tenant, in: query, schema: {type: string}}
    byClass: {name: class, in: query, schema: {type: string}}
    byWorker: {name: worker, in: query, description: Of any attempt., schema: {type: string}}
    byHeader: {name: header, in: query, description: key=value; repeatable., schema: {type: array, items: {type: string}}}
    byExitCode: {name: exit_code, in: query, description: Of the latest attempt., schema: {type: integer, minimum: 0, maximum: 255}}
    bySignal: {name: signal, in: query, description: Of the latest attempt., schema: {type: integer, minimum: 1, maximum: 127}}
    byEndedBy: {name: ended_by, in: query, description: Of the latest attempt., schema: {$ref: '#/components/schemas/Limit'}}
    byBatch: {name: batch, in: query, schema: {type: string}}
    bySince: {name: since, in: query, description: "Of a finished job's outcome, or a live job's arrival.", schema: {type: string, format: date-time}}
    byUntil: {name: until, in: query, description: Not inclusive., schema: {type: string, format: date-time}}
    byAfter: {name: after, in: query, description: The ID of a job that it comes after., schema: {type: string}}
    cursor: {name: cursor, in: query, description: The next of the page before., schema: {type: string}}

  responses:
    Error: {description: A refusal., content: {application/json: {schema: {$ref: '#/components/schemas/Error'}}}}
    Job: {description: The job., content: {application/json: {schema: {$ref: '#/components/schemas/Job'}}}}
    Overview:
      description: The broker's state in numbers.
      content: {application/json: {schema: {$ref: '#/components/schemas/Overview'}}}
    WorkerPage: {description: Workers., content: {application/json: {schema: {$ref: '#/components/schemas/WorkerPage'}}}}
    Tally: {description: How many were changed., content: {application/json: {schema: {$ref: '#/components/schemas/Tally'}}}}
    Reservation:
      description: The reservation.
      content: {application/json: {schema: {$ref: '#/components/schemas/Reservation'}}}
    Stored: {description: The file is stored., content: {application/json: {schema: {$ref: '#/components/schemas/Output'}}}}
    Session: {description: The caller., content: {application/json: {schema: {$ref: '#/components/schemas/Session'}}}}
    Health: {description: The broker answers., content: {application/json: {schema: {$ref: '#/components/schemas/Health'}}}}

  schemas:
    Error: {type: object, additionalProperties: false, required: [error], properties: {error: {type: string}}}
    Health: {type: object, additionalProperties: false, required: [leading], properties: {leading: {type: boolean}}}
    State: {type: string, enum: [queued, running, succeeded, failed, cancelled]}
    WorkerState: {type: string, enum: [idle, busy, draining, quarantined, away, dead, left]}
    Limit: {type: string, enum: [timeout, memory, cpu, processes, disk], description: The limit that ended an attempt.}
    Amount: {description: 'Such as 2, "0.5" or "4GiB". Answers always hold a string.', oneOf: [{type: string}, {type: number}]}
    Job:
      type: object
      description: A list leaves out the fields from headers on, and gives only the reason of waiting.
      additionalProperties: false
      required: [id, state, class, tenant, priority, submitted_at, attempts]
      properties:
        id: {type: string}
        state: {$ref: '#/components/schemas/State'}
        class: {type: string, description: The headers that a worker must meet.}
        tenant: {type: string}
        priority: {type: integer}
        worker: {type: string, description: Of its latest attempt.}
        message: {type: string}
        submitted_at: {type: string, format: date-time}
        finished_at: {type: string, format: date-time}
        attempts: {type: array, items: {$ref: '#/components/schemas/Attempt'}}
        waiting: {$ref: '#/components/schemas/Waiting'}
        headers: {type: array, items: {type: string}}
        payload: {type: array, items: {type: string}}
        result: {type: string}
        batch: {type: string}
        result_gone: {type: string, description: Why the history no longer has its result.}
        result_cut: {type: boolean, description: 'The result was longer than limits.result_bytes, and this is its start.'}
        files: {type: array, items: {$ref: '#/components/schemas/File'}, description: What it finds in its working directory.}
        output: {$ref: '#/components/schemas/Output'}
        holders: {type: array, items: {type: string}, description: The workers that have its output.}
        progress: {type: array, items: {$ref: '#/components/schemas/Step'}}
        after: {type: array, items: {$ref: '#/components/schemas/Link'}, description: The jobs that must succeed first.}
        dependants:
          type: array
          items: {$ref: '#/components/schemas/Link'}
          description: The first 1,000 jobs that wait for it.
        parent: {type: string, description: The job that submitted it.}
        awaits:
          type: array
          items: {$ref: '#/components/schemas/Link'}
          description: The nested jobs for which it lends its slot.
        earlier: {type: array, items: {$ref: '#/components/schemas/Run'}, description: 'The 20 runs of its ID before this one, newest first.'}
        changes: {type: array, description: 'Who changed it, oldest first.', items: {$ref: '#/components/schemas/Change'}}
        changes_cut: {type: boolean, description: Some between the first and the second are left out.}
        earlier_cut: {type: boolean, description: There are more.}
        unclaimed: {type: boolean, description: 'It shows as running, but its worker has not reconnected to confirm that.'}
        history_error: {type: string, description: Why earlier and the finished dependants could not be read.}
    Attempt:
      type: object
      additionalProperties: false
      required: [worker, started_at, status, counted, number]
      properties:
        worker: {type: string}
        started_at: {type: string, format: date-time}
        ended_at: {type: string, format: date-time}
        status: {type: string, enum: [running, ok, failed, internal_error, lost, returned, timed_out, cancelled]}
        counted: {type: boolean, description: Against workers.max_request_failures.}
        message: {type: string}
        units: {type: object, additionalProperties: {type: array, items: {type: string}}}
        number: {type: integer, description: From 1.}
        address: {type: string, description: 'Of its worker, if several ReCodEx workers had that name.'}
        exit_code: {type: integer, description: 'Absent if a signal ended it, or its worker does not say.'}
        signal: {type: integer}
        cpu_seconds: {type: number}
        peak_memory: {type: integer, description: Bytes.}
        limit: {$ref: '#/components/schemas/Limit'}
    File:
      type: object
      additionalProperties: false
      required: [name, sha256]
      properties:
        name: {type: string}
        sha256: {type: string}
    Waiting:
      type: object
      additionalProperties: false
      required: [reason, estimated_start]
      properties:
        reason: {type: string}
        position: {type: integer, description: 1 is next. Absent if the job waits for something other than a worker.}
        estimated_start:
          type: string
          format: date-time
          nullable: true
          description: An estimate from recent running times, or null.
        no_estimate: {type: string, description: Why a job that has a position has no estimated start.}
        workers:
          type: object
          additionalProperties: {type: integer}
          description: Workers, counted by what keeps each from taking the job.
    Step:
      type: object
      additionalProperties: false
      required: [time, step]
      properties:
        time: {type: string, format: date-time}
        step: {type: array, items: {type: string}}
    Link:
      type: object
      additionalProperties: false
      required: [id, state]
      properties:
        id: {type: string}
        state: {$ref: '#/components/schemas/State'}
    Output:
      type: object
      additionalProperties: false
      required: [sha256, size]
      properties:
        sha256: {type: string}
        size: {type: integer}
    Filter:
      type: object
      description: A job must meet every field that is set. An empty or null text is refused.
      additionalProperties: false
      properties:
        state: {$ref: '#/components/schemas/State'}
        id: {type: string, description: A pattern in which * is any text.}
        tenant: {type: string}
        class: {type: string}
        worker: {type: string, description: Of any attempt.}
        headers: {type: array, items: {type: string}}
        exit_code: {type: integer, minimum: 0, maximum: 255, description: Of the latest attempt.}
        signal: {type: integer, minimum: 1, maximum: 127, description: Of the latest attempt.}
        ended_by: {$ref: '#/components/schemas/Limit'}
        batch: {type: string}
        since: {type: string, format: date-time, description: "Of a finished job's outcome, or a live job's arrival."}
        until: {type: string, format: date-time}
        after: {type: string, description: The ID of a job that it comes after.}
    Submission:
      type: object
      additionalProperties:
        nullable: true
        description: >-
          An option, under the key that it has in a job file: "priority": 5, "limit": {"memory": "64MiB"},
          "file": ["data.csv=sha256:HEX"], "stdin": "sha256:HEX". Any other key is refused.
      properties:
        id: {type: string, description: 'Without one, the broker makes one up.'}
        headers: {type: array, items: {type: string}, description: 'key=value, with the meta. options among them.'}
        payload: {type: array, items: {type: string}}
    Tally:
      type: object
      additionalProperties: false
      required: [count]
      properties:
        count: {type: integer, description: Changed.}
        skipped: {type: integer, description: 'Matched, but refused.'}
        reason: {type: string, description: Why the first was skipped.}
        also_failed: {type: integer, description: 'Other jobs, which come after cancelled ones.'}
        also_cancelled: {type: integer, description: 'Other jobs, which are nested in cancelled ones.'}
        dry_run: {type: boolean, description: 'Nothing was changed, and the numbers say what would be.'}
    Reload:
      type: object
      additionalProperties: false
      properties:
        applied: {type: array, items: {type: string}, description: The keys whose new values are in force.}
        need_restart: {type: array, items: {type: string}, description: The keys whose new values are not.}
        warnings: {type: array, items: {type: string}}
    Session:
      type: object
      additionalProperties: false
      required: [time, role]
      properties:
        time: {type: string, format: date-time, description: By the broker's clock.}
        name: {type: string, description: Absent on a broker with no token.}
        role: {type: string, enum: [viewer, submitter, admin]}
        tenant: {type: string, description: To which a submitter is bound.}
    Change:
      type: object
      additionalProperties: false
      required: [time, by, action]
      properties:
        time: {type: string, format: date-time}
        by: {type: string, description: The name of a token or a key.}
        action: {type: string, enum: [submit, retry, cancel, priority]}
        priority: {$ref: '#/components/schemas/Priority'}
    DryRun: {type: boolean, description: 'Change nothing, and only count.'}
    AllReports: {type: object, additionalProperties: false, properties: {dry_run: {$ref: '#/components/schemas/DryRun'}}}
    Priority: {type: integer, minimum: -1000000, maximum: 1000000}
    Run:
      type: object
      additionalProperties: false
      required: [state, submitted_at, finished_at, attempts]
      properties:
        changes: {type: array, description: 'Who changed it, oldest first.', items: {$ref: '#/components/schemas/Change'}}
        state: {$ref: '#/components/schemas/State'}
        message: {type: string}
        submitted_at: {type: string, format: date-time}
        finished_at: {type: string, format: date-time}
        attempts: {type: array, items: {$ref: '#/components/schemas/Attempt'}}
    JobCount:
      type: object
      additionalProperties: false
      required: [count]
      properties:
        count: {type: integer}
    Verdicts:
      type: object
      additionalProperties: false
      required: [accepted, jobs]
      properties:
        accepted: {type: integer}
        jobs: {type: array, items: {$ref: '#/components/schemas/Verdict'}}
    Verdict:
      type: object
      additionalProperties: false
      required: [id, status]
      properties:
        id: {type: string}
        status: {type: integer, description: 'The HTTP status that the job alone would have got.'}
        error: {type: string}
    Batch:
      type: object
      additionalProperties: false
      required: [name, total, queued, running, succeeded, failed, cancelled, forgotten, submitted_at]
      properties:
        name: {type: string}
        tenant: {type: string, description: 'Of its first finished job.'}
        total: {type: integer}
        queued: {type: integer}
        running: {type: integer}
        succeeded: {type: integer}
        failed: {type: integer}
        cancelled: {type: integer}
        forgotten: {type: integer, description: 'Jobs that are counted, but whose records are gone.'}
        submitted_at: {type: string, format: date-time}
        finished_at: {type: string, format: date-time, description: 'Once no job is live.'}
        seconds_left: {type: number, description: 'An estimate.'}
    BatchPage:
      type: object
      additionalProperties: false
      required: [batches]
      properties:
        batches: {type: array, items: {$ref: '#/components/schemas/Batch'}}
        next: {type: string}
    BatchSummary:
      type: object
      additionalProperties: false
      required: [failures, other_failures, running_times]
      properties:
        failures: {type: array, items: {$ref: '#/components/schemas/FailureGroup'}, description: 'The 50 largest groups.'}
        other_failures: {type: integer, description: 'The failed and cancelled jobs outside them.'}
        running_times: {$ref: '#/components/schemas/Spread'}
    FailureGroup:
      type: object
      additionalProperties: false
      required: [state, message, jobs, examples]
      properties:
        state: {$ref: '#/components/schemas/State'}
        message: {type: string}
        jobs: {type: integer}
        examples: {type: array, items: {type: string}, description: 'The first five IDs.'}
    Spread:
      type: object
      additionalProperties: false
      required: [jobs, min, median, p95, max, bins]
      properties:
        jobs: {type: integer}
        min: {type: number, description: 'Seconds.'}
        median: {type: number}
        p95: {type: number}
        max: {type: number}
        bins: {type: array, items: {type: integer}, description: 'The jobs in each of up to 20 equal steps from min to max.'}
    BatchGraph:
      type: object
      additionalProperties: false
      required: [jobs, cut]
      properties:
        jobs: {type: array, items: {$ref: '#/components/schemas/GraphJob'}}
        cut: {type: boolean, description: 'Jobs are left out.'}
    GraphJob:
      type: object
      additionalProperties: false
      required: [id, state]
      properties:
        id: {type: string}
        state: {$ref: '#/components/schemas/State'}
        after: {type: array, items: {type: string}}
        after_any: {type: array, items: {type: string}}
    DemandPage:
      type: object
      additionalProperties: false
      required: [groups, jobs]
      properties:
        groups: {type: array, items: {$ref: '#/components/schemas/Demand'}}
        jobs: {type: integer, description: 'Of all groups, listed or not.'}
    Demand:
      type: object
      additionalProperties: false
      required: [class, jobs, oldest_seconds]
      properties:
        class: {type: string}
        needs: {type: object, additionalProperties: {$ref: '#/components/schemas/Amount'}}
        avoid: {type: array, items: {type: string}}
        features: {type: array, items: {type: string}}
        jobs: {type: integer}
        oldest_seconds: {type: number}
    JobPage:
      type: object
      additionalProperties: false
      required: [jobs]
      properties:
        jobs: {type: array, items: {$ref: '#/components/schemas/Job'}}
        next: {type: string, description: The cursor of the next page. The last page has none.}
    WorkerPage:
      type: object
      additionalProperties: false
      required: [workers]
      properties:
        workers: {type: array, items: {$ref: '#/components/schemas/Worker'}}
        next: {type: string, description: The cursor of the next page. The last page has none.}
    ReportPage:
      type: object
      additionalProperties: false
      required: [reports]
      properties:
        reports: {type: array, items: {$ref: '#/components/schemas/Report'}}
        next: {type: string, description: The cursor of the next page. The last page has none.}
    Worker:
      type: object
      additionalProperties: false
      description: One that is away has no joined_at or seen_at. A drained one that the broker knows only by name has no protocol either.
      required: [name, state, hwgroup, headers, slots, running]
      properties:
        name: {type: string}
        state: {$ref: '#/components/schemas/WorkerState'}
        reason: {type: string}
        drained: {type: boolean, description: 'An operator drained it, whether it is connected or not.'}
        protocol: {type: string, enum: [recodex, evalbroker]}
        hwgroup: {type: string}
        headers: {type: array, items: {type: string}}
        slots: {type: integer}
        running: {type: array, items: {type: string}, description: Job IDs.}
        load: {type: number}
        joined_at: {type: string, format: date-time}
        seen_at: {type: string, format: date-time}
        departed_at: {type: string, format: date-time}
        until: {type: string, format: date-time, description: The end of its quarantine.}
        resources: {type: object, additionalProperties: {$ref: '#/components/schemas/Amount'}}
        used: {type: object, additionalProperties: {$ref: '#/components/schemas/Amount'}}
        reservations: {type: array, items: {type: string}}
        address: {type: string, description: Where it connects from.}
        features: {type: array, items: {type: string}, description: Such as files and limits.}
        sole_outputs: {type: integer, description: 'While it drains, the outputs that are still needed and that only it holds.'}
        no_handover: {type: string, description: Why it cannot hand those over to the broker.}
        safe_to_stop: {type: boolean, description: 'It is connected and drained, runs nothing, and has nothing to hand over.'}
        overruns: {type: array, items: {$ref: '#/components/schemas/Overrun'}}
        quarantine: {$ref: '#/components/schemas/Quarantine'}
        failures: {type: integer, description: 'Its latest jobs in a row that ended in an internal error, once there are two.'}
    Overrun:
      type: object
      description: An attempt that the broker has ended, and that still keeps its worker busy.
      additionalProperties: false
      required: [job, status, ended_at]
      properties:
        job: {type: string}
        status: {type: string, enum: [timed_out, cancelled]}
        ended_at: {type: string, format: date-time}
    Quarantine:
      type: object
      additionalProperties: false
      required: [since, failures, error, jobs]
      properties:
        since: {type: string, format: date-time}
        failures: {type: integer, description: The worker's attempts in a row that ended in an internal error.}
        error: {type: string, description: The latest of those.}
        jobs: {type: array, items: {type: string}, description: Up to five that failed on it and then succeeded elsewhere.}
    Report:
      type: object
      additionalProperties: false
      required: [id, status, created_at, parked]
      properties:
        id: {type: string}
        job: {type: string, description: Absent in an error report.}
        status: {type: string, enum: [OK, FAILED, ERROR]}
        message: {type: string, description: 'Cut after 4 KiB, with a note that says so.'}
        created_at: {type: string, format: date-time}
        parked: {type: boolean}
        reason: {type: string, description: 'Why it is parked, or waits to be sent.'}
        tries: {type: integer, description: Its failed deliveries since the broker started to lead.}
        error: {type: string, description: Why the last of those failed.}
        callback: {type: string, description: The callback that it goes to. Absent if it goes to the frontend.}
    ReservationRequest:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string}
        headers: {type: array, items: {type: string}}
        worker: {type: string}
        needs:
          type: object
          additionalProperties: {$ref: '#/components/schemas/Amount'}
          description: With none, the whole worker.
        ttl: {type: string, description: Such as 30s or 1d. The default is one minute.}
    Reservation:
      type: object
      additionalProperties: false
      required: [name, worker, ttl, expires_at, jobs]
      properties:
        name: {type: string}
        worker: {type: string}
        token: {type: string, description: Only in the answer to its holder.}
        needs: {type: object, additionalProperties: {$ref: '#/components/schemas/Amount'}}
        ttl: {type: string}
        expires_at: {type: string, format: date-time}
        jobs: {type: integer, description: Live jobs that name it.}
    Overview:
      type: object
      additionalProperties: false
      required: [time, started_at, frozen, paused, frontend_down, queued, queued_bytes, running, oldest_seconds, workers, reports, parked, reservations, totals]
      properties:
        time: {type: string, format: date-time}
        started_at: {type: string, format: date-time}
        frozen: {type: boolean}
        paused: {type: boolean}
        store_error: {type: string, description: Why commits fail.}
        report_error: {type: string, description: 'Why a delivery last failed, while such a report is pending.'}
        frontend_down: {type: boolean}
        queued: {type: integer}
        queued_bytes: {type: integer}
        running: {type: integer}
        oldest_seconds: {type: number, description: 'The longest wait of a queued job, from when it could first start.'}
        workers: {type: object, additionalProperties: {type: integer}, description: By state.}
        reports: {type: integer, description: 'Undelivered, and not parked.'}
        parked: {type: integer}
        reservations: {type: integer}
        totals: {$ref: '#/components/schemas/Totals'}
    Totals:
      type: object
      description: Since the broker started to lead.
      additionalProperties: false
      required: [accepted, rejected, started, succeeded, failed, cancelled, retries, malformed, waited_seconds]
      properties:
        accepted: {type: integer}
        rejected: {type: integer}
        started: {type: integer}
        succeeded: {type: integer}
        failed: {type: integer}
        cancelled: {type: integer}
        retries: {type: integer}
        malformed: {type: integer}
        waited_seconds: {type: number}
    Trend:
      type: object
      additionalProperties: false
      required: [period, since, until, total, points]
      properties:
        period: {type: string}
        since: {type: string, format: date-time, description: Up to one step before the start of the period.}
        until: {type: string, format: date-time}
        total: {$ref: '#/components/schemas/Flow'}
        points: {type: array, items: {$ref: '#/components/schemas/TrendPoint'}, description: '120 equal steps, and then the one that is still open.'}
        forgotten: {type: string, description: A limit of the history that may have taken jobs of this period.}
    Flow:
      type: object
      additionalProperties: false
      required: [accepted, started, succeeded, failed, cancelled, waited_seconds]
      properties:
        accepted: {type: integer}
        started: {type: integer, description: A job counts at the start of its latest attempt.}
        succeeded: {type: integer}
        failed: {type: integer}
        cancelled: {type: integer}
        waited_seconds: {type: number, description: 'By the started jobs together, before and between their attempts.'}
    TrendPoint:
      type: object
      description: One step, and the queue at its end.
      additionalProperties: false
      required: [time, flow, queued, running, oldest_seconds]
      properties:
        time: {type: string, format: date-time}
        flow: {$ref: '#/components/schemas/Flow'}
        queued: {type: integer}
        running: {type: integer}
        oldest_seconds: {type: number, description: The longest wait during the step.}
    Class:
      type: object
      additionalProperties: false
      required: [class, queued, running, workers, available]
      properties:
        class: {type: string}
        queued: {type: integer}
        running: {type: integer}
        workers: {type: integer, description: Those that meet the headers.}
        available: {type: integer, description: 'Of those, the ones that take jobs, busy or not.'}
        typical_seconds: {type: number}
    Tenant:
      type: object
      additionalProperties: false
      required: [name, weight, queued, running, used_seconds]
      properties:
        name: {type: string}
        weight: {type: number}
        queued: {type: integer}
        running: {type: integer}
        max_queued: {type: integer}
        max_running: {type: integer}
        used_seconds: {type: number}
    Waits:
      type: object
      additionalProperties: false
      required: [jobs, median_seconds, p95_seconds, max_seconds]
      properties:
        jobs: {type: integer, description: 'Those whose wait is known.'}
        median_seconds: {type: number}
        p95_seconds: {type: number}
        max_seconds: {type: number}
    Usage:
      type: object
      additionalProperties: false
      required: [total, groups, demand, step_seconds, notes]
      properties:
        total: {$ref: '#/components/schemas/UsageRow'}
        by: {type: string}
        groups: {type: array, items: {$ref: '#/components/schemas/UsageRow'}, description: 'Most slot time first.'}
        others: {$ref: '#/components/schemas/UsageRow'}
        demand: {type: array, items: {$ref: '#/components/schemas/DemandPoint'}}
        step_seconds: {type: number}
        notes: {type: array, items: {type: string}}
    UsageRow:
      type: object
      additionalProperties: false
      required: [name, jobs, succeeded, failed, cancelled, attempts, waits, slot_seconds, cpu_seconds, cpu_attempts, peak_demand]
      properties:
        name: {type: string}
        jobs: {type: integer}
        succeeded: {type: integer}
        failed: {type: integer}
        cancelled: {type: integer}
        attempts: {type: integer}
        waits: {$ref: '#/components/schemas/Waits'}
        slot_seconds: {type: number}
        cpu_seconds: {type: number}
        cpu_attempts: {type: integer, description: 'Those whose CPU time was measured.'}
        peak_demand: {type: integer, description: 'The most jobs at once that ran or waited for a worker.'}
        peak_at: {type: string, format: date-time}
    DemandPoint:
      type: object
      additionalProperties: false
      required: [time, demand, running]
      properties:
        time: {type: string, format: date-time}
        demand: {type: integer}
        running: {type: integer}
    Plan:
      type: object
      additionalProperties: false
      required: [jobs, gap_seconds, profiles, recorded, fleets, notes]
      properties:
        jobs: {type: integer}
        since: {type: string, format: date-time, description: 'The first arrival.'}
        until: {type: string, format: date-time, description: 'The last arrival.'}
        gap_seconds: {type: number}
        profiles: {type: array, items: {$ref: '#/components/schemas/PlanProfile'}}
        recorded: {$ref: '#/components/schemas/PlanFleet'}
        fleets: {type: array, items: {$ref: '#/components/schemas/PlanFleet'}}
        target: {$ref: '#/components/schemas/PlanTarget'}
        notes: {type: array, items: {type: string}}
    PlanProfile:
      type: object
      additionalProperties: false
      required: [example, slots, headers]
      properties:
        example: {type: string, description: 'The name of one such worker.'}
        slots: {type: integer}
        headers: {type: array, items: {type: string}}
        resources: {type: object, additionalProperties: {$ref: '#/components/schemas/Amount'}}
        inferred: {type: boolean}
    PlanFleet:
      type: object
      additionalProperties: false
      required: [workers, slots, mix, waits, seconds, busy, unrun]
      properties:
        workers: {type: integer}
        slots: {type: integer}
        mix: {type: array, items: {type: integer}, description: 'Its workers of each profile.'}
        waits: {$ref: '#/components/schemas/Waits'}
        seconds: {type: number, description: 'From the first arrival to the last outcome.'}
        busy: {type: number, description: 'From 0 to 1.'}
        unrun: {type: integer, description: 'The jobs that it could not run.'}
        stranded: {type: array, items: {$ref: '#/components/schemas/Stranded'}}
    Stranded:
      type: object
      additionalProperties: false
      required: [reason, jobs, example]
      properties:
        reason: {type: string}
        jobs: {type: integer}
        example: {type: string, description: 'The ID of one.'}
    PlanTarget:
      type: object
      additionalProperties: false
      required: [wait_seconds]
      properties:
        wait_seconds: {type: number}
        workers: {type: integer, description: 'The smallest fleet that meets the wait.'}
        reason: {type: string, description: 'Why none does.'}
    Event:
      type: object
      additionalProperties: false
      required: [type, time]
      properties:
        type:
          type: string
          enum: [accepted, rejected, started, progress, requeued, finished, joined, changed, left, died, heartbeat]
        time: {type: string, format: date-time}
        job: {type: string}
        tenant: {type: string, description: Of the job.}
        worker: {type: string}
        state: {$ref: '#/components/schemas/State'}
        message: {type: string}
        step: {type: array, items: {type: string}}
        resources: {type: object, additionalProperties: {$ref: '#/components/schemas/Amount'}}
        workers: {type: array, items: {$ref: '#/components/schemas/Heartbeat'}}
    Heartbeat:
      type: object
      additionalProperties: false
      required: [name, running]
      properties:
        name: {type: string}
        running: {type: integer}
        load: {type: number}
