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
}

// RetryJobs starts new runs of jobs, each after those that it depends on.
func (c *Client) RetryJobs(ctx context.Context, r RetryRequest) (Tally, error) {
	return post[Tally](ctx, c, "/jobs/retry", r)
}

// SetPriorityAll changes the priority of the queued jobs that match a filter, which must not be empty.
func (c *Client) SetPriorityAll(ctx context.Context, f Filter, priority int) (Tally, error) {
	return post[Tally](ctx, c, "/jobs/priority", object{"filter": f, "priority": priority})
}

// DiscardAll drops every parked report for good.
func (c *Client) DiscardAll(ctx context.Context) (Tally, error) {
	return post[Tally](ctx, c, "/reports/discard", nil)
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
