package api

import "time"

// A Callback is the body that the broker posts for a job with the option callback. The request
// is signed as Standard Webhooks specifies: verify that before you read it.
type Callback struct {
	Type      string    `json:"type"`      // job.succeeded, job.failed or job.cancelled
	Timestamp time.Time `json:"timestamp"` // of the outcome
	Data      Job       `json:"data"`      // without its payload, its progress and its links to other jobs
}
