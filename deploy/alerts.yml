# Example alerts for Prometheus. They assume that all brokers of one queue, the
# standbys too, are scraped under the job name evalbroker. Tune the thresholds.
groups:
  - name: evalbroker
    rules:
      - alert: EvalbrokerNoLeader
        expr: absent(evalbroker_leader{job="evalbroker"} == 1)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: No broker leads, so every submission fails.
          description: Check the brokers' logs, and the database if they share one.

      - alert: EvalbrokerInstanceDown
        expr: up{job="evalbroker"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: EvalbrokerStoreFailing
        expr: evalbroker_store_failing == 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: Commits fail, so new jobs are rejected.
          description: evalbroker status shows the cause.

      - alert: EvalbrokerSlowCommits
        expr: histogram_quantile(0.99, rate(evalbroker_commit_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Commits take {{ $value | humanizeDuration }} at the 99th percentile.
          description: A job that waits longer than store.max_lag for its commit is rejected.

      - alert: EvalbrokerSlowLoop
        expr: evalbroker_loop_delay_seconds > 0.1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The broker answers more slowly than the 100 ms that the ReCodEx API allows.

      - alert: EvalbrokerNoWorkers
        expr: sum without (state) (evalbroker_workers{state=~"idle|busy"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker takes jobs.
          description: evalbroker workers shows when each departed, and why.

      - alert: EvalbrokerWorkerQuarantined
        expr: evalbroker_workers{state="quarantined"} > 0
        labels: {severity: warning}
        annotations:
          summary: Jobs fail on {{ $value }} of the workers and succeed on others.
          description: evalbroker workers --state quarantined names them.

      - alert: EvalbrokerJobsWaitLong
        expr: evalbroker_oldest_queued_age_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A job has been queued for {{ $value | humanizeDuration }}.
          description: evalbroker jobs --state queued shows why.

      - alert: EvalbrokerRejectingJobs
        expr: increase(evalbroker_jobs_rejected_total[10m]) > 0 and evalbroker_frozen == 0
        labels: {severity: warning}
        annotations:
          summary: Jobs were rejected although the broker is not frozen.

      - alert: EvalbrokerManyFailures
        expr: >-
          sum without (outcome) (increase(evalbroker_job_outcomes_total{outcome="failed"}[15m])) > 10
          > 0.2 * sum without (outcome) (increase(evalbroker_job_outcomes_total[15m]))
        labels: {severity: warning}
        annotations:
          summary: More than a fifth of the jobs fail.
          description: evalbroker jobs --state failed shows their messages.

      - alert: EvalbrokerFrontendDown
        expr: evalbroker_frontend_down == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The frontend does not answer, so jobs and reports wait for it.

      - alert: EvalbrokerReportBacklog
        expr: evalbroker_reports_undelivered > 100
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The frontend has not taken {{ $value }} reports.
          description: ReCodEx answers 400 to a wrong notifier.password.

      - alert: EvalbrokerParkedReports
        expr: evalbroker_reports_parked > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The frontend refused {{ $value }} reports.
          description: List them with evalbroker reports --parked, then replay or discard them.

      - alert: EvalbrokerLeftPausedOrFrozen
        expr: evalbroker_paused == 1 or evalbroker_frozen == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The broker has been paused or frozen for an hour.
