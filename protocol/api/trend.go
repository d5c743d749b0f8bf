package api

import (
	"context"
	"net/url"
	"time"
)

// A Trend is what happened to jobs in a period that ends now. It comes from the history, so it
// is the same after a restart or a takeover.
type Trend struct {
	Period string    `json:"period"`
	Since  time.Time `json:"since"` // up to one step before the start of the period
	Until  time.Time `json:"until"`
	Total  Flow      `json:"total"`
	// Points are the period in equal steps, oldest first. The last one is still open, and so is shorter.
	Points []TrendPoint `json:"points"`
	// Forgotten names a limit of the history that may have taken jobs of this period, which the numbers then lack.
	Forgotten string `json:"forgotten,omitempty"`
}

// A Flow counts what happened to jobs in some time. Each run of a job ID counts.
type Flow struct {
	Accepted  int `json:"accepted"`
	Started   int `json:"started"` // a job counts at the start of its latest attempt
	Succeeded int `json:"succeeded"`
	Failed    int `json:"failed"`
	Cancelled int `json:"cancelled"`
	// WaitedSeconds is how long the started jobs waited for a worker together, before and between their attempts.
	WaitedSeconds float64 `json:"waited_seconds"`
}

// A TrendPoint is one step of a [Trend], and the queue at its end.
type TrendPoint struct {
	Time          time.Time `json:"time"`
	Flow          Flow      `json:"flow"`
	Queued        int       `json:"queued"`
	Running       int       `json:"running"`
	OldestSeconds float64   `json:"oldest_seconds"` // the longest wait during the step
}

// Trend returns that for the last 10m, 1h, 24h or 7d.
func (c *Client) Trend(ctx context.Context, period string) (Trend, error) {
	return get[Trend](ctx, c, "/trend?period="+url.QueryEscape(period))
}
