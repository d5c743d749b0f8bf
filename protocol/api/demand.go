package api

import (
	"context"

	"github.com/evalbroker/evalbroker/protocol"
)

// A Demand is jobs that are ready to run, and that no connected worker would take. It says what
// a worker for them must have.
type Demand struct {
	Class         string                     `json:"class"` // the headers that a worker must meet
	Needs         map[string]protocol.Amount `json:"needs,omitempty"`
	Avoid         []string                   `json:"avoid,omitempty"`
	Features      []string                   `json:"features,omitempty"`
	Jobs          int                        `json:"jobs"`
	OldestSeconds float64                    `json:"oldest_seconds"` // since the oldest of them arrived
}

// A DemandPage is the largest groups of jobs that wait for a worker that is not there.
type DemandPage struct {
	Groups []Demand `json:"groups"`
	Jobs   int      `json:"jobs"` // of all groups, listed or not
}

// Demand returns the 1,000 largest groups.
func (c *Client) Demand(ctx context.Context) (DemandPage, error) {
	return get[DemandPage](ctx, c, "/demand?limit=1000")
}
