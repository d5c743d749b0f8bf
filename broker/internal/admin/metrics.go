package admin

import (
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/tally"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// metrics are served at /metrics. Only the labels of demand take values that a peer chose.
type metrics struct {
	handler        http.Handler
	requests       *prometheus.CounterVec
	commitSeconds  prometheus.Histogram
	commitRecords  prometheus.Counter
	commitFailures prometheus.Counter
	history        historyMetrics
	dropped        atomic.Pointer[func() uint64]
}

func newMetrics(s *Server) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewBuildInfoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), coreCollector{s}, storesCollector{s}, historyCollector{s})
	add := promauto.With(prometheus.WrapRegistererWithPrefix(metricPrefix, registry))
	m := &metrics{
		handler: promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 16}),
		requests: add.NewCounterVec(prometheus.CounterOpts{Name: "http_requests_total", Help: "HTTP requests, by route and status."},
			[]string{"route", "code"}),
		commitSeconds: add.NewHistogram(prometheus.HistogramOpts{Name: "commit_seconds", Help: "Time that a commit took, failed or not.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 16)}),
		commitRecords:  add.NewCounter(prometheus.CounterOpts{Name: "commit_records_total", Help: "Records committed."}),
		commitFailures: add.NewCounter(prometheus.CounterOpts{Name: "commit_failures_total", Help: "Commits that failed."}),
		history:        newHistoryMetrics(add),
	}
	add.NewCounterFunc(prometheus.CounterOpts{Name: "dropped_messages_total", Help: "ZeroMQ messages that could not be sent."}, func() float64 {
		if count := m.dropped.Load(); count != nil {
			return float64((*count)())
		}
		return 0
	})
	add.NewCounterFunc(prometheus.CounterOpts{Name: "dropped_events_total", Help: "Events that slow HTTP streams missed."},
		func() float64 { return float64(s.events.dropped.Load()) })
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "event_streams", Help: "Open HTTP event streams."},
		func() float64 { return float64(s.events.open.Load()) })
	return m
}

const metricPrefix = "evalbroker_"

// ObserveCommit records one commit. Any goroutine may call it.
func (s *Server) ObserveCommit(took time.Duration, records int, err error) {
	s.metrics.commitSeconds.Observe(took.Seconds())
	if err != nil {
		s.metrics.commitFailures.Inc()
		return
	}
	s.metrics.commitRecords.Add(float64(records))
}

// CountDropped names the count of the transport's dropped messages, which a scrape's goroutine reads.
func (s *Server) CountDropped(count func() uint64) { s.metrics.dropped.Store(&count) }

func (m *metrics) serve(w http.ResponseWriter, r *http.Request) error {
	m.handler.ServeHTTP(w, r)
	return nil
}

func (m *metrics) count(pattern string, next http.Handler) http.Handler {
	return promhttp.InstrumentHandlerCounter(m.requests.MustCurryWith(prometheus.Labels{"route": pattern}), next)
}

// A coreCollector reads the core once for each scrape. On a standby it gives
// only evalbroker_leader, so that a sum over brokers is the leader's value.
type coreCollector struct{ server *Server }

// Describe describes nothing, which tells the registry that the set varies.
func (coreCollector) Describe(chan<- *prometheus.Desc) {}

func (cc coreCollector) Collect(to chan<- prometheus.Metric) {
	type reading struct {
		overview         api.Overview
		demand           api.DemandPage
		waiting, running tally.Histogram
	}
	out, leading := exposition{to}, cc.server.loop.Leading()
	out.flag("leader", "Whether this broker leads.", leading)
	if !leading {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	asked := time.Now()
	now, err := view(ctx, cc.server, func(c *core.Core) (now reading, _ error) {
		now.overview, now.demand = c.Overview(), readDemand(c, demandSeries)
		now.waiting, now.running = c.Timings()
		return now, nil
	})
	out.gauge("loop_delay_seconds", "Time that this scrape waited for the broker's loop, at most 5.", time.Since(asked).Seconds())
	if err != nil {
		return
	}
	out.levels(now.overview)
	out.demand(now.demand)
	out.totals(now.overview.Totals)
	out.histogram("job_waiting_seconds", "Time from a job's submission to its first attempt, less its delay.", now.waiting)
	out.histogram("job_running_seconds", "Length of the attempts that gave an outcome.", now.running)
}

type exposition struct{ to chan<- prometheus.Metric }

func (e exposition) levels(v api.Overview) {
	e.flag("frozen", "Whether new jobs are rejected on an operator's word.", v.Frozen)
	e.flag("paused", "Whether dispatch is paused.", v.Paused)
	e.flag("store_failing", "Whether commits fail.", v.StoreError != "")
	e.flag("frontend_down", "Whether the frontend is taken to be down.", v.FrontendDown)
	e.flag("reports_failing", "Whether the last try of some undelivered report has failed.", v.ReportError != "")
	e.gauge("jobs_queued", "Queued jobs.", float64(v.Queued))
	e.gauge("jobs_running", "Running jobs.", float64(v.Running))
	e.gauge("queued_bytes", "Bytes that count against limits.queued_bytes.", float64(v.QueuedBytes))
	e.gauge("oldest_queued_age_seconds", "The longest wait of a queued job, from when it could first start.", v.OldestSeconds)
	e.gauge("reports_undelivered", "Reports that are being delivered.", float64(v.Reports))
	e.gauge("reports_parked", "Reports that wait for an operator.", float64(v.Parked))
	e.gauge("reservations", "Reservations.", float64(v.Reservations))
	workers := describeMetric("workers", "Workers, by state.", "state")
	for _, state := range workerStates {
		e.to <- prometheus.MustNewConstMetric(workers, prometheus.GaugeValue, float64(v.Workers[state]), string(state))
	}
}

func (e exposition) totals(t api.Totals) {
	e.counter("jobs_accepted_total", "Jobs accepted.", t.Accepted)
	e.counter("jobs_rejected_total", "Jobs rejected.", t.Rejected)
	e.counter("job_retries_total", "Attempts after a job's first.", t.Retries)
	waited := describeMetric("job_waited_seconds_total", "Time that the started jobs have waited, before and between their attempts.")
	e.to <- prometheus.MustNewConstMetric(waited, prometheus.CounterValue, t.WaitedSeconds)
	e.counter("malformed_messages_total", "ZeroMQ messages that could not be read.", t.Malformed)
	outcomes := describeMetric("job_outcomes_total", "Finished jobs, by outcome.", "outcome")
	for outcome, n := range map[protocol.State]uint64{protocol.Succeeded: t.Succeeded, protocol.Failed: t.Failed, protocol.Cancelled: t.Cancelled} {
		e.to <- prometheus.MustNewConstMetric(outcomes, prometheus.CounterValue, float64(n), string(outcome))
	}
}

func describeMetric(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(metricPrefix+name, help, labels, nil)
}

func (e exposition) gauge(name, help string, value float64) {
	e.to <- prometheus.MustNewConstMetric(describeMetric(name, help), prometheus.GaugeValue, value)
}

func (e exposition) flag(name, help string, on bool) {
	value := 0.0
	if on {
		value = 1
	}
	e.gauge(name, help, value)
}

func (e exposition) counter(name, help string, value uint64) {
	e.to <- prometheus.MustNewConstMetric(describeMetric(name, help), prometheus.CounterValue, float64(value))
}

func (e exposition) histogram(name, help string, h tally.Histogram) {
	buckets, below := map[float64]uint64{}, uint64(0)
	for i, bound := range tally.Buckets {
		below += h.Counts[i]
		buckets[bound] = below
	}
	e.to <- prometheus.MustNewConstHistogram(describeMetric(name, help), h.Count, h.Sum, buckets)
}
