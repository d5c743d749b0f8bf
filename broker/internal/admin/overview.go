package admin

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/protocol/api"
)

type health struct {
	Leading bool `json:"leading"`
}

func (s *Server) health(*http.Request) (health, error) { return health{s.loop.Leading()}, nil }

func (s *Server) leader(*http.Request) (health, error) {
	if !s.loop.Leading() {
		return health{}, httpError(http.StatusServiceUnavailable, "this broker does not lead: it is a standby, or is starting or stopping")
	}
	return health{true}, nil
}

func readOverview(c *core.Core) (api.Overview, error) { return c.Overview(), nil }

func (s *Server) overview(r *http.Request) (api.Overview, error) {
	return view(r.Context(), s, readOverview)
}

func (s *Server) setSwitch(set func(*core.Core, bool), on bool) func(*http.Request) (api.Overview, error) {
	return func(r *http.Request) (api.Overview, error) {
		if err := noBody(r); err != nil {
			return api.Overview{}, err
		}
		return change(r.Context(), s, func(c *core.Core) (api.Overview, error) {
			set(c, on)
			return c.Overview(), nil
		})
	}
}

// longest lists the classes or the tenants with the longest queues.
func longest[T any](s *Server, key string, list func(*core.Core, int) []T) func(*http.Request) (map[string][]T, error) {
	const most = 1000 // They are read in one callback.
	return func(r *http.Request) (map[string][]T, error) {
		limit, err := pageLimit(r, most)
		if err != nil {
			return nil, err
		}
		return view(r.Context(), s, func(c *core.Core) (map[string][]T, error) {
			return map[string][]T{key: orEmpty(list(c, limit))}, nil
		})
	}
}

const (
	sampleInterval = 2 * time.Second
	sampleSpan     = 10 * time.Minute
)

// history is the recent overviews, oldest first, so that charts open filled.
type history struct {
	mu      sync.Mutex
	samples []api.Overview
}

func (h *history) add(sample api.Overview) {
	h.mu.Lock()
	defer h.mu.Unlock()
	// Totals start again with each term of leadership, and a chart must not subtract across that.
	h.samples = append(slices.DeleteFunc(h.samples, func(old api.Overview) bool {
		return sample.Time.Sub(old.Time) >= sampleSpan || !old.StartedAt.Equal(sample.StartedAt)
	}), sample)
}

func (s *Server) sample(ctx context.Context) {
	tick := time.NewTicker(sampleInterval)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			if sample, err := view(ctx, s, readOverview); err == nil {
				s.history.add(sample)
			}
		}
	}
}

func (s *Server) samples(*http.Request) (map[string][]api.Overview, error) {
	s.history.mu.Lock()
	defer s.history.mu.Unlock()
	return map[string][]api.Overview{"samples": orEmpty(slices.Clone(s.history.samples))}, nil
}
