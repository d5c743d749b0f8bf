package api

import (
	"context"
	"iter"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// A Batch counts the jobs that were submitted under one name. Each ID counts once, as its latest run.
type Batch struct {
	Name      string `json:"name"`
	Tenant    string `json:"tenant,omitempty"` // of its first finished job
	Total     int    `json:"total"`
	Queued    int    `json:"queued"`
	Running   int    `json:"running"`
	Succeeded int    `json:"succeeded"`
	Failed    int    `json:"failed"`
	Cancelled int    `json:"cancelled"`
	// Forgotten jobs are among those counts, but the history no longer has their records.
	Forgotten   int       `json:"forgotten"`
	SubmittedAt time.Time `json:"submitted_at"`
	FinishedAt  time.Time `json:"finished_at,omitzero"` // once no job is queued or running
	// SecondsLeft is an estimate from the jobs that have finished. It is absent while none runs,
	// and once none has finished for much longer than those took.
	SecondsLeft float64 `json:"seconds_left,omitempty"`
}

// A BatchPage is a part of a list of batches.
type BatchPage struct {
	Batches []Batch `json:"batches"`
	Next    string  `json:"next,omitempty"`
}

// A BatchSummary describes a batch's finished jobs.
type BatchSummary struct {
	Failures      []FailureGroup `json:"failures"`       // the 50 largest groups, the largest first
	OtherFailures int            `json:"other_failures"` // the failed and cancelled jobs outside them
	RunningTimes  Spread         `json:"running_times"`  // of the last attempt of each job that succeeded or failed
}

// A FailureGroup is the failed or the cancelled jobs that have one message. Of a message with
// several lines, only how the job ended and the last line count.
type FailureGroup struct {
	State    protocol.State `json:"state"`
	Message  string         `json:"message"`
	Jobs     int            `json:"jobs"`
	Examples []string       `json:"examples"` // the first five IDs
}

// A Spread describes lengths of time, in seconds.
type Spread struct {
	Jobs   int     `json:"jobs"`
	Min    float64 `json:"min"`
	Median float64 `json:"median"`
	P95    float64 `json:"p95"`
	Max    float64 `json:"max"`
	Bins   []int   `json:"bins"` // the jobs in each of up to 20 equal steps from Min to Max
}

// A BatchGraph is a batch's jobs with their dependencies.
type BatchGraph struct {
	Jobs []GraphJob `json:"jobs"` // in the order of arrival
	Cut  bool       `json:"cut"`  // jobs or ties are left out
}

// A GraphJob names the jobs that it comes after, which need not be in the graph.
type GraphJob struct {
	ID       string         `json:"id"`
	State    protocol.State `json:"state"`
	After    []string       `json:"after,omitempty"`
	AfterAny []string       `json:"after_any,omitempty"`
}

// Batches lists the batches that have live jobs and then the others, each newest first.
func (c *Client) Batches(ctx context.Context) iter.Seq2[Batch, error] {
	return pages(ctx, c, "/batches?", func(p BatchPage) ([]Batch, string) { return p.Batches, p.Next })
}

// Batch returns a batch's counts, in a time that does not depend on its size.
func (c *Client) Batch(ctx context.Context, name string) (Batch, error) {
	return get[Batch](ctx, c, namePath("/batches", name, ""))
}

// BatchSummary reads all of a batch's finished jobs.
func (c *Client) BatchSummary(ctx context.Context, name string) (BatchSummary, error) {
	return get[BatchSummary](ctx, c, namePath("/batches", name, "/summary"))
}
