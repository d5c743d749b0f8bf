package config

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// A setting ties a key to the field that it sets.
type setting struct {
	key string
	value
}

const (
	many = math.MaxInt32
	year = 365 * day
)

// settings lists every key that sets a field, in the order of the manual.
func (c *Config) settings() []setting {
	return slices.Concat(
		c.Clients.settings("clients"),
		c.Workers.settings("workers"),
		[]setting{
			{"workers.ping_interval", milliseconds(&c.Workers.PingInterval)},
			{"workers.max_liveness", number(&c.Workers.MaxLiveness, 1, 1_000_000)},
			{"workers.max_request_failures", number(&c.Workers.MaxRequestFailures, 1, many)},
			{"workers.grace", duration(&c.Workers.Grace, 0)},
		},
		c.Events.settings("events"),
		[]setting{
			{"curve.secret_key", secret(text(&c.Curve.SecretKey, optional(checkKey)))},
			{"curve.tenants", entries(&c.TenantKeys, (*TenantKey).settings, c.checkTenantKeys)},

			{"monitor.address", host(&c.Monitor.Address, checkRemoteHost)},
			{"monitor.port", port(&c.Monitor.Port)},

			{"notifier.address", frontendURL(&c.Notifier)},
			{"notifier.username", text(&c.Notifier.Username, checkUsername)},
			{"notifier.password", secret(text(&c.Notifier.Password, nil))},
			{"notifier.timeout", duration(&c.Notifier.Timeout, time.Millisecond)},
			{"notifier.concurrency", number(&c.Notifier.Concurrency, 1, 10_000)},
			{"notifier.outage_limit", duration(&c.Notifier.OutageLimit, 0)},
			{"callbacks", entries(&c.Callbacks, (*Callback).settings, checkCallbacks)},

			{"logger.file", path(&c.Logger.File, ".log")},
			{"logger.level", choice(&c.Logger.Level, levelAliases, levels...)},
			{"logger.max-size", size(&c.Logger.MaxSize, 1)},
			{"logger.rotations", number(&c.Logger.Rotations, 0, many)},

			{"store.engine", choice(&c.Store.Engine, nil, EngineDisk, EngineMemory, EnginePostgres)},
			{"store.path", path(&c.Store.Path, "")},
			{"store.url", secret(text(&c.Store.URL, nil))},
			{"store.max_lag", duration(&c.Store.MaxLag, time.Millisecond)},
			{"store.lease", duration(&c.Store.Lease, 100*time.Millisecond)},

			{"history.max_age", duration(&c.History.MaxAge, 0)},
			{"history.max_jobs", number(&c.History.MaxJobs, 0, many)},
			{"history.max_bytes", size(&c.History.MaxBytes, 0)},
			{"history.min_free", size(&c.History.MinFree, 0)},

			{"http.address", host(&c.HTTP.Address, checkLocalHost)},
			{"http.port", port(&c.HTTP.Port)},
			{"http.token", secret(text(&c.HTTP.Token, checkToken))},
			{"http.tokens", entries(&c.HTTP.Tokens, (*Token).settings, c.HTTP.checkTokens)},
			{"http.tls_cert", path(&c.HTTP.TLSCert, "")},
			{"http.tls_key", path(&c.HTTP.TLSKey, "")},
			{"http.hosts", words(&c.HTTP.Hosts, checkHostHeader)},

			{"websocket.address", hostOrOff(&c.WebSocket.Address)},
			{"websocket.port", port(&c.WebSocket.Port)},

			{"scheduling.burst_gap", orOff(duration(&c.Scheduling.BurstGap, 0))},
			{"scheduling.default_timeout", orOff(duration(&c.Scheduling.DefaultTimeout, 0))},
			{"scheduling.wait_for_worker", orOff(duration(&c.Scheduling.WaitForWorker, 0))},
			{"scheduling.reserve_after", duration(&c.Scheduling.ReserveAfter, 0)},
			{"scheduling.quarantine_after", orOff(number(&c.Scheduling.QuarantineAfter, 0, many))},
			{"scheduling.quarantine_for", duration(&c.Scheduling.QuarantineFor, time.Millisecond)},
			{"scheduling.tenants", entries(&c.Scheduling.Tenants, (*Tenant).settings, checkTenants)},
			{"scheduling.rules", entries(&c.Scheduling.Rules, (*Rule).settings, nil)},

			{"outputs.max_bytes", size(&c.Outputs.MaxBytes, 1)},
			{"outputs.retention", duration(&c.Outputs.Retention, 0)},
		},
		c.Files.settings(),
		c.Logs.settings(),
		c.Limits.settings(),
	)
}

var (
	levels       = []string{"off", "emerg", "alert", "critical", "err", "warn", "notice", "info", "debug"}
	levelAliases = map[string]string{"error": "err", "warning": "warn", "trace": "debug"}
)

func (l *Listener) settings(section string) []setting {
	keys := words(&l.CurveKeys, checkKey)
	keys.fromFile = true
	return []setting{
		{section + ".address", host(&l.Address, checkLocalHost)},
		{section + ".port", port(&l.Port)},
		{section + ".allow", networks(&l.Allow)},
		{section + ".curve_keys", keys},
		{section + ".curve_port", port(&l.CurvePort)},
	}
}

func (l *Limits) settings() []setting {
	count := func(field *int) value { return number(field, 1, many) }
	return []setting{
		{"limits.frame_bytes", size(&l.FrameBytes, 1)},
		{"limits.message_bytes", size(&l.MessageBytes, 1)},
		{"limits.frames", count(&l.Frames)},
		{"limits.headers", count(&l.Headers)},
		{"limits.id_bytes", size(&l.IDBytes, 1)},
		{"limits.result_bytes", size(&l.ResultBytes, 1)},
		{"limits.queued_jobs", count(&l.QueuedJobs)},
		{"limits.queued_bytes", size(&l.QueuedBytes, 1)},
		{"limits.classes", count(&l.Classes)},
		{"limits.tenants", count(&l.Tenants)},
		{"limits.matches", number(&l.Matches, 0, many)},
		{"limits.workers", count(&l.Workers)},
		{"limits.reservations", count(&l.Reservations)},
		{"limits.nesting_depth", count(&l.NestingDepth)},
		{"limits.plan_jobs", number(&l.PlanJobs, 0, many)},
		{"limits.waiters", count(&l.Waiters)},
		{"limits.subscribers", count(&l.Subscribers)},
		{"limits.send_queue", count(&l.SendQueue)},
		{"limits.send_bytes", size(&l.SendBytes, 1)},
		{"limits.reports", count(&l.Reports)},
		{"limits.report_bytes", size(&l.ReportBytes, 0)},
		{"limits.parked", count(&l.Parked)},
		{"limits.error_reports", count(&l.ErrorReports)},
		{"limits.log_lines", count(&l.LogLines)},
	}
}

// String lists every setting as a line of "key: value", with secrets hidden.
func (c Config) String() string {
	var lines strings.Builder
	for _, s := range c.settings() {
		fmt.Fprintln(&lines, strings.TrimSpace(s.key+": "+s.show()))
	}
	return lines.String()
}
