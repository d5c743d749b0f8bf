package admin

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
)

type historyMetrics struct {
	forgotten, dropped *prometheus.CounterVec
	failures           prometheus.Counter
}

func newHistoryMetrics(add promauto.Factory) historyMetrics {
	byLimit := func(name, help string) *prometheus.CounterVec {
		counters := add.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{"reason"})
		for _, reason := range archive.Reasons {
			counters.WithLabelValues(reason.String()) // so that the first loss shows as a rise
		}
		return counters
	}
	return historyMetrics{
		forgotten: byLimit("history_forgotten_jobs_total", "Finished jobs that the history has forgotten, by the limit."),
		dropped:   byLimit("history_dropped_results_total", "Large results that the history has dropped, by the limit."),
		failures:  add.NewCounter(prometheus.CounterOpts{Name: "history_write_failures_total", Help: "Writes of finished jobs to the history that failed."}),
	}
}

// ObserveArchiving records one write of finished jobs. Any goroutine may call it.
func (s *Server) ObserveArchiving(err error) {
	if err != nil {
		s.metrics.history.failures.Inc()
	}
}

// ObservePruning records what a limit has taken. Any goroutine may call it.
func (s *Server) ObservePruning(step archive.Pruned) {
	s.metrics.history.forgotten.WithLabelValues(step.Reason.String()).Add(float64(step.Runs))
	s.metrics.history.dropped.WithLabelValues(step.Reason.String()).Add(float64(step.Results))
}

// A historyCollector reads the archive's totals for each scrape. It gives nothing on a standby,
// or while the archive does not answer.
type historyCollector struct{ server *Server }

// Describe describes nothing, which tells the registry that the set varies.
func (historyCollector) Describe(chan<- *prometheus.Desc) {}

func (hc historyCollector) Collect(to chan<- prometheus.Metric) {
	history, err := hc.server.loop.Archive()
	if err != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	totals, err := history.Totals(ctx)
	if err != nil {
		return
	}
	out := exposition{to}
	out.gauge("history_jobs", "Finished jobs that count against history.max_jobs.", float64(totals.Runs))
	out.gauge("history_bytes", "Bytes that count against history.max_bytes.", float64(totals.Bytes))
}
