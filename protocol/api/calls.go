package api

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"unicode/utf8"
)

// An object is the body of a request that has no type of its own.
type object map[string]any

// Names travel in the query, where no proxy takes a / or .. in them for a path.
func jobPath(id, action string) string { return "/jobs/-" + action + "?id=" + url.QueryEscape(id) }

func namePath(kind, name, action string) string {
	return kind + "/-" + action + "?name=" + url.QueryEscape(name)
}

// Overview returns the broker's state in numbers.
func (c *Client) Overview(ctx context.Context) (Overview, error) {
	return get[Overview](ctx, c, "/overview")
}

// Classes returns the 1,000 classes with the longest queues.
func (c *Client) Classes(ctx context.Context) ([]Class, error) {
	out, err := get[struct{ Classes []Class }](ctx, c, "/classes?limit=1000")
	return out.Classes, err
}

// Tenants returns the 1,000 tenants with the longest queues.
func (c *Client) Tenants(ctx context.Context) ([]Tenant, error) {
	out, err := get[struct{ Tenants []Tenant }](ctx, c, "/tenants?limit=1000")
	return out.Tenants, err
}

// Pause stops dispatch. A paused broker still accepts jobs.
func (c *Client) Pause(ctx context.Context) (Overview, error) {
	return post[Overview](ctx, c, "/pause", nil)
}

// Resume undoes [Client.Pause].
func (c *Client) Resume(ctx context.Context) (Overview, error) {
	return post[Overview](ctx, c, "/resume", nil)
}

// Freeze makes the broker reject new jobs. Queued ones still run.
func (c *Client) Freeze(ctx context.Context) (Overview, error) {
	return post[Overview](ctx, c, "/freeze", nil)
}

// Unfreeze undoes [Client.Freeze].
func (c *Client) Unfreeze(ctx context.Context) (Overview, error) {
	return post[Overview](ctx, c, "/unfreeze", nil)
}

// Submit returns once the job is stored. It is safe to repeat while the job is live.
func (c *Client) Submit(ctx context.Context, job Submission) (Job, error) {
	if err := job.checkText(); err != nil {
		return Job{}, err
	}
	return post[Job](ctx, c, "/jobs", job)
}

func (job Submission) checkText() error {
	for _, text := range slices.Concat([]string{job.ID}, job.Headers, job.Payload) {
		if !utf8.ValidString(text) {
			return fmt.Errorf("%.80q is not UTF-8, which JSON would alter; submit such a job over ZeroMQ", text)
		}
	}
	return nil
}

// Job returns the latest run of a job ID, with every detail.
func (c *Client) Job(ctx context.Context, id string) (Job, error) {
	return get[Job](ctx, c, jobPath(id, ""))
}

// Cancel ends a queued or running job. The frontend gets FAILED with the reason.
func (c *Client) Cancel(ctx context.Context, id, reason string) (Job, error) {
	return post[Job](ctx, c, jobPath(id, "/cancel"), object{"reason": reason})
}

// Retry starts a new run of a finished job.
func (c *Client) Retry(ctx context.Context, id string) (Job, error) {
	return post[Job](ctx, c, jobPath(id, "/retry"), nil)
}

// SetPriority changes the priority of a queued job.
func (c *Client) SetPriority(ctx context.Context, id string, priority int) (Job, error) {
	return post[Job](ctx, c, jobPath(id, "/priority"), object{"priority": priority})
}

// CancelAll cancels the live jobs that match a filter, which must not be empty.
func (c *Client) CancelAll(ctx context.Context, f Filter, reason string) (Tally, error) {
	return post[Tally](ctx, c, "/jobs/cancel", object{"filter": f, "reason": reason})
}

// RetryAll retries the jobs that match a filter, which must not be empty. It
// takes succeeded jobs only if the filter asks for that state.
func (c *Client) RetryAll(ctx context.Context, f Filter) (Tally, error) {
	return post[Tally](ctx, c, "/jobs/retry", object{"filter": f})
}

// WorkersNamed returns the workers with a name. ReCodEx workers may share one.
func (c *Client) WorkersNamed(ctx context.Context, name string) ([]Worker, error) {
	out, err := get[WorkerPage](ctx, c, namePath("/workers", name, ""))
	return out.Workers, err
}

// DrainWorkers lets the workers with a name finish their jobs, and gives them no more.
func (c *Client) DrainWorkers(ctx context.Context, name string) ([]Worker, error) {
	out, err := post[WorkerPage](ctx, c, namePath("/workers", name, "/drain"), nil)
	return out.Workers, err
}

// ResumeWorkers lifts the drain or the quarantine of the workers with a name.
func (c *Client) ResumeWorkers(ctx context.Context, name string) ([]Worker, error) {
	out, err := post[WorkerPage](ctx, c, namePath("/workers", name, "/resume"), nil)
	return out.Workers, err
}

// Replay sends a parked report again.
func (c *Client) Replay(ctx context.Context, id uint64) (Tally, error) {
	return post[Tally](ctx, c, reportPath(id, "/replay"), nil)
}

// ReplayAll sends every parked report again.
func (c *Client) ReplayAll(ctx context.Context) (Tally, error) {
	return post[Tally](ctx, c, "/reports/replay", nil)
}

// Discard drops a parked report for good.
func (c *Client) Discard(ctx context.Context, id uint64) (Tally, error) {
	return post[Tally](ctx, c, reportPath(id, "/discard"), nil)
}

func reportPath(id uint64, action string) string {
	return "/reports/" + strconv.FormatUint(id, 10) + action
}

// Reservations lists the reservations, without their tokens.
func (c *Client) Reservations(ctx context.Context) ([]Reservation, error) {
	out, err := get[struct{ Reservations []Reservation }](ctx, c, "/reservations")
	return out.Reservations, err
}

// Reserve sets a worker aside. Only its answer tells the reservation's token.
func (c *Client) Reserve(ctx context.Context, r ReservationRequest) (Reservation, error) {
	return post[Reservation](ctx, c, "/reservations", r)
}

// Renew extends a reservation by a ttl such as 30s, or by its own if that is empty.
func (c *Client) Renew(ctx context.Context, name, token, ttl string) (Reservation, error) {
	return post[Reservation](ctx, c, namePath("/reservations", name, "/renew"), object{"token": token, "ttl": ttl})
}

// ForceRenew is [Client.Renew] for an admin who does not have the reservation's token.
func (c *Client) ForceRenew(ctx context.Context, name, ttl string) (Reservation, error) {
	return post[Reservation](ctx, c, namePath("/reservations", name, "/renew"), object{"force": true, "ttl": ttl})
}

// A ReleaseRequest shows the right to end a reservation.
type ReleaseRequest struct {
	Token  string `json:"token,omitempty"`
	Force  bool   `json:"force,omitempty"`   // in place of the token, for an admin
	DryRun bool   `json:"dry_run,omitempty"` // only count
}

// ReleaseWith is [Client.Release] with options. AlsoFailed counts the reservation's queued jobs and their dependants.
func (c *Client) ReleaseWith(ctx context.Context, name string, r ReleaseRequest) (Tally, error) {
	return post[Tally](ctx, c, namePath("/reservations", name, "/release"), r)
}

// Release ends a reservation.
func (c *Client) Release(ctx context.Context, name, token string) error {
	_, err := c.ReleaseWith(ctx, name, ReleaseRequest{Token: token})
	return err
}
