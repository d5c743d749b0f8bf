package admin

import (
	"cmp"
	"net/http"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/trend"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A trendPeriod admits one request at a time.
type trendPeriod struct {
	*trend.Period
	turn chan struct{}
}

// trends serves the trend of each period.
func (s *Server) trends() func(*http.Request) (api.Trend, error) {
	const day = 24 * time.Hour
	periods := map[string]trendPeriod{}
	for name, length := range map[string]time.Duration{"10m": 10 * time.Minute, "1h": time.Hour, "24h": day, "7d": 7 * day} {
		periods[name] = trendPeriod{trend.New(name, length), make(chan struct{}, 1)}
	}
	return func(r *http.Request) (none api.Trend, err error) {
		ctx, name := r.Context(), cmp.Or(r.URL.Query().Get("period"), "1h")
		p, known := periods[name]
		if !known {
			return none, invalid("period: want 10m, 1h, 24h or 7d, not %.80q", name)
		}
		if err := enter(ctx, p.turn); err != nil {
			return none, err
		}
		defer leave(p.turn)
		live, err := view(ctx, s, func(c *core.Core) (trend.Live, error) { return p.ReadLive(c.Views), nil })
		if err != nil {
			return none, err
		}
		// An empty change waits until the outcomes so far are stored. A failing store still gets its trend.
		settled := s.loop.Change(ctx, func(*core.Core) error { return nil }) == nil
		history, err := s.flushedArchive(ctx)
		if err != nil {
			return none, err
		}
		return p.Trend(ctx, history, live, settled)
	}
}
