package api

import (
	"bytes"
	"context"
	"encoding/json"
	"iter"
	"net/http"
)

// A JobCount is the number of jobs that match a filter.
type JobCount struct {
	Count int `json:"count"`
}

// CountJobs counts what [Client.Jobs] would list.
func (c *Client) CountJobs(ctx context.Context, f Filter) (int, error) {
	out, err := get[JobCount](ctx, c, "/job-count"+query(f.values()))
	return out.Count, err
}

// JobsByOutcome lists the finished jobs that match a filter, the latest outcome first.
func (c *Client) JobsByOutcome(ctx context.Context, f Filter) iter.Seq2[Job, error] {
	return pages(ctx, c, "/jobs"+query(f.values())+"&order=outcome", JobPage.unpack)
}

// Outcome waits until a job has finished, and returns it.
func (c *Client) Outcome(ctx context.Context, id string) (Job, error) {
	for {
		job, err := get[Job](ctx, c, jobPath(id, "/outcome"))
		if err != nil || !job.FinishedAt.IsZero() {
			return job, err
		}
	}
}

// A RetryRequest picks finished jobs, by either a filter or their IDs.
type RetryRequest struct {
	Filter Filter   `json:"filter,omitzero"`
	IDs    []string `json:"ids,omitempty"`
	// Priority is for the new runs. Without it, each keeps the one that it had.
	Priority *int `json:"priority,omitempty"`
	// Dependants adds the finished jobs that come after those, directly or not.
	Dependants bool `json:"dependants,omitempty"`
	DryRun     bool `json:"dry_run,omitempty"` // only count
}

// RetryJobs starts new runs of jobs, each after those that it depends on.
func (c *Client) RetryJobs(ctx context.Context, r RetryRequest) (Tally, error) {
	return post[Tally](ctx, c, "/jobs/retry", r)
}

// A CancelRequest picks live jobs, by either a filter or their IDs.
type CancelRequest struct {
	Filter Filter   `json:"filter,omitzero"`
	IDs    []string `json:"ids,omitempty"`
	Reason string   `json:"reason,omitempty"`  // for the frontend
	DryRun bool     `json:"dry_run,omitempty"` // only count
}

// CancelJobs ends jobs, and counts the others that end with them.
func (c *Client) CancelJobs(ctx context.Context, r CancelRequest) (Tally, error) {
	return post[Tally](ctx, c, "/jobs/cancel", r)
}

// A PriorityRequest picks queued jobs by a filter, which must not be empty.
type PriorityRequest struct {
	Filter   Filter `json:"filter"`
	Priority int    `json:"priority"`
	DryRun   bool   `json:"dry_run,omitempty"` // only count
}

// PrioritizeJobs changes the priority of jobs.
func (c *Client) PrioritizeJobs(ctx context.Context, r PriorityRequest) (Tally, error) {
	return post[Tally](ctx, c, "/jobs/priority", r)
}

// A ReportsRequest is for a change to all reports.
type ReportsRequest struct {
	DryRun bool `json:"dry_run,omitempty"` // only count
}

// ReplayReports sends every parked report again.
func (c *Client) ReplayReports(ctx context.Context, r ReportsRequest) (Tally, error) {
	return post[Tally](ctx, c, "/reports/replay", r)
}

// DiscardReports drops every parked report for good. On a broker with no notifier.address, it
// also drops those that wait for one.
func (c *Client) DiscardReports(ctx context.Context, r ReportsRequest) (Tally, error) {
	return post[Tally](ctx, c, "/reports/discard", r)
}

// Verdicts answer a bulk submission.
type Verdicts struct {
	Accepted int       `json:"accepted"`
	Jobs     []Verdict `json:"jobs"` // in the order of the request
}

// A Verdict says what became of one job of a bulk submission.
type Verdict struct {
	ID string `json:"id"`
	// Status is the HTTP status that the job alone would have got: 201 if it is accepted.
	// After 503 it may still be stored.
	Status int    `json:"status"`
	Error  string `json:"error,omitempty"`
}

// SubmitAll submits jobs in their order, in one request of at most limits.message_bytes. If any is
// malformed, none is submitted.
func (c *Client) SubmitAll(ctx context.Context, jobs []Submission) (none Verdicts, err error) {
	var lines bytes.Buffer
	for _, job := range jobs {
		if err := job.checkText(); err != nil {
			return none, err
		}
		if err := json.NewEncoder(&lines).Encode(job); err != nil {
			return none, err
		}
	}
	resp, err := c.exchange(ctx, http.MethodPost, "/jobs/bulk", &body{&lines, int64(lines.Len()), "application/jsonl"})
	if err != nil {
		return none, err
	}
	defer resp.Body.Close()
	return decodeAnswer[Verdicts](resp.Body, http.MethodPost, "/jobs/bulk")
}
