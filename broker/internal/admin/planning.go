package admin

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/plan"
	"github.com/evalbroker/evalbroker/broker/internal/usage"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// planning serves usage and plan. Each can take a core for many seconds, so one of each runs at a time.
type planning struct {
	cfg                   *atomic.Pointer[config.Config]
	accounting, replaying chan struct{}
}

func newPlanning(cfg config.Config) planning {
	live := new(atomic.Pointer[config.Config])
	live.Store(&cfg)
	return planning{live, make(chan struct{}, 1), make(chan struct{}, 1)}
}

func (s *Server) showUsage(r *http.Request) (none api.Usage, err error) {
	ctx, by := r.Context(), usage.By(r.URL.Query().Get("by"))
	period, err := periodInQuery(r.URL.Query())
	if err == nil {
		period.Tenant, err = confine(ctx, period.Tenant)
	}
	if err := cmp.Or(err, oneOf("by", by, usage.ByTenant, usage.ByBatch, usage.ByClass, usage.ByWorker)); err != nil {
		return none, err
	}
	if err := enter(ctx, s.planning.accounting); err != nil {
		return none, err
	}
	defer leave(s.planning.accounting)
	history, err := s.flushedArchive(ctx)
	if err != nil {
		return none, err
	}
	return usage.Of(ctx, history, period, by)
}

func (s *Server) showPlan(r *http.Request) (none api.Plan, err error) {
	ctx := r.Context()
	q, err := s.planning.question(r.URL.Query())
	if err != nil {
		return none, err
	}
	if err := enter(ctx, s.planning.replaying); err != nil {
		return none, err
	}
	defer leave(s.planning.replaying)
	if err := s.addFleet(ctx, &q); err != nil {
		return none, err
	}
	history, err := s.flushedArchive(ctx)
	if err != nil {
		return none, err
	}
	answer, err := plan.Make(ctx, history, q)
	if errors.Is(err, plan.ErrTooManyJobs) {
		return none, httpError(http.StatusTooManyRequests, "%v", err)
	}
	return answer, err
}

// addFleet tells a plan what the archive does not know.
func (s *Server) addFleet(ctx context.Context, q *plan.Question) error {
	jobs, err := s.catalog(ctx)
	if err != nil {
		return err
	}
	for _, state := range []protocol.State{protocol.Queued, protocol.Running} {
		n, err := jobs.Count(ctx, api.Filter{State: state, Since: q.Since, Until: q.Until, Tenant: q.Tenant, Batch: q.Batch, Class: q.Class})
		if err != nil {
			return err
		}
		q.Unfinished += n
	}
	q.Known, _, err = scan(ctx, s, "", math.MaxInt, func(c *core.Core, from string, limit int) ([]api.Worker, string) {
		return c.Workers("", from, limit)
	})
	return err
}

// mostSizes bounds the replays that one request can name.
const mostSizes = 32

func (p planning) question(query url.Values) (q plan.Question, err error) {
	cfg := p.cfg.Load()
	q.Scheduling, q.MostWorkers, q.MostJobs = cfg.Scheduling, cfg.Limits.Workers, cfg.Limits.PlanJobs
	if q.Period, err = periodInQuery(query); err != nil {
		return q, err
	}
	for _, text := range strings.FieldsFunc(query.Get("workers"), func(r rune) bool { return r == ',' || r == ' ' }) {
		size, err := strconv.Atoi(text)
		if err != nil || size < 1 || size > q.MostWorkers {
			return q, invalid("workers: want sizes from 1 to %d (limits.workers), such as 2,4,8, not %.80q", q.MostWorkers, text)
		}
		q.Workers = append(q.Workers, size)
	}
	if len(q.Workers) > mostSizes {
		return q, invalid("workers: want at most %d sizes, not %d", mostSizes, len(q.Workers))
	}
	if text := query.Get("wait"); text != "" {
		q.Wait, err = protocol.ParseDuration(text)
		if err != nil || q.Wait <= 0 {
			return q, invalid("wait: want a duration above 0, such as 30s or 2m, not %.80q", text)
		}
	}
	return q, nil
}

func periodInQuery(query url.Values) (api.Period, error) {
	since, sinceErr := timeInQuery(query, "since")
	until, untilErr := timeInQuery(query, "until")
	period := api.Period{Since: since, Until: until, Tenant: query.Get("tenant"), Batch: query.Get("batch"), Class: query.Get("class")}
	if err := cmp.Or(sinceErr, untilErr); err != nil {
		return period, err
	}
	if !until.IsZero() && !since.Before(until) {
		return period, invalid("the period is empty: since must come before until")
	}
	return period, nil
}

// flushedArchive returns the archive once it has every run that has finished.
func (s *Server) flushedArchive(ctx context.Context) (*archive.Archive, error) {
	if err := s.loop.Flush(ctx); err != nil {
		return nil, err
	}
	return s.loop.Archive()
}
