package api

import "github.com/evalbroker/evalbroker/protocol"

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
