package api

import (
	"time"
)

// A Session says who the broker takes a caller for.
type Session struct {
	Time   time.Time `json:"time"`           // by the broker's clock
	Name   string    `json:"name,omitempty"` // of its token; empty on a broker with none
	Role   string    `json:"role"`           // viewer, submitter or admin
	Tenant string    `json:"tenant,omitempty"`
}

// A Change is something that the holder of a named token or key did to a job.
type Change struct {
	Time     time.Time `json:"time"`
	By       string    `json:"by"`
	Action   string    `json:"action"`             // submit, retry, cancel or priority
	Priority *int      `json:"priority,omitempty"` // that it set
}
