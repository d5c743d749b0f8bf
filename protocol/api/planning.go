package api

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// A Period picks finished runs. A zero time leaves that end open, and an empty field matches any run.
type Period struct {
	Since, Until         time.Time
	Tenant, Batch, Class string
}

func (p Period) values() url.Values {
	values := url.Values{"tenant": {p.Tenant}, "batch": {p.Batch}, "class": {p.Class}}
	for key, t := range map[string]time.Time{"since": p.Since, "until": p.Until} {
		if !t.IsZero() {
			values.Set(key, t.UTC().Format(time.RFC3339Nano))
		}
	}
	return values
}

// Waits sum up how long jobs waited for their first attempt, from when they could have started.
type Waits struct {
	Jobs          int     `json:"jobs"` // whose wait is known; with none, the rest is 0
	MedianSeconds float64 `json:"median_seconds"`
	P95Seconds    float64 `json:"p95_seconds"`
	MaxSeconds    float64 `json:"max_seconds"`
}

// Usage accounts for the runs whose outcome fell in a period.
type Usage struct {
	Total  UsageRow   `json:"total"`
	By     string     `json:"by,omitempty"`     // tenant, batch, class or worker
	Groups []UsageRow `json:"groups"`           // most slot time first
	Others *UsageRow  `json:"others,omitempty"` // the groups past the first 10,000, together
	// Demand has one point for each step, oldest first.
	Demand      []DemandPoint `json:"demand"`
	StepSeconds float64       `json:"step_seconds"`
	Notes       []string      `json:"notes"` // what the figures leave out
}

// A UsageRow is the figures of some runs.
type UsageRow struct {
	Name        string    `json:"name"`
	Jobs        int       `json:"jobs"` // runs: a job that an operator retried counts again
	Succeeded   int       `json:"succeeded"`
	Failed      int       `json:"failed"`
	Cancelled   int       `json:"cancelled"`
	Attempts    int       `json:"attempts"`
	Waits       Waits     `json:"waits"`
	SlotSeconds float64   `json:"slot_seconds"`
	CPUSeconds  float64   `json:"cpu_seconds"`  // of the attempts whose workers measure it
	CPUAttempts int       `json:"cpu_attempts"` // how many those are
	PeakDemand  int       `json:"peak_demand"`  // the most jobs at once that ran or waited for a worker
	PeakAt      time.Time `json:"peak_at,omitzero"`
}

// A DemandPoint is the highest counts in the step that starts at its time.
type DemandPoint struct {
	Time    time.Time `json:"time"`
	Demand  int       `json:"demand"`
	Running int       `json:"running"`
}

// Usage accounts for the runs whose outcome fell in a period. By is tenant, batch, class or worker, or
// empty for the total alone.
func (c *Client) Usage(ctx context.Context, period Period, by string) (Usage, error) {
	values := period.values()
	values.Set("by", by)
	return get[Usage](ctx, c, "/usage"+query(values))
}

// A PlanRequest asks how the runs that arrived in a period would have waited on other fleets.
type PlanRequest struct {
	Period
	Workers []int         // the sizes to try; with none, some around the recorded one
	Wait    time.Duration // if set, the 95th percentile for which to find the smallest fleet
}

// A Plan is the waits that a replay gives for fleets of several sizes.
type Plan struct {
	Jobs       int           `json:"jobs"`           // replayed; with none, there are no fleets
	Since      time.Time     `json:"since,omitzero"` // the first arrival
	Until      time.Time     `json:"until,omitzero"` // the last
	GapSeconds float64       `json:"gap_seconds"`    // from one job's end to the next one's start
	Profiles   []PlanProfile `json:"profiles"`       // what a worker is
	Recorded   PlanFleet     `json:"recorded"`       // what really happened
	Fleets     []PlanFleet   `json:"fleets"`         // smallest first
	Target     *PlanTarget   `json:"target,omitempty"`
	Notes      []string      `json:"notes"` // what the replay leaves out or assumes
}

// A PlanProfile is the workers that were alike in all that the period's jobs asked for.
type PlanProfile struct {
	Example   string                     `json:"example"` // the name of one
	Slots     int                        `json:"slots"`
	Headers   []string                   `json:"headers"`
	Resources map[string]protocol.Amount `json:"resources,omitempty"`
	Inferred  bool                       `json:"inferred,omitempty"` // from its jobs, since the broker no longer knows the worker
}

// A PlanFleet is one fleet, and how the jobs fared on it.
type PlanFleet struct {
	Workers int   `json:"workers"`
	Slots   int   `json:"slots"`
	Mix     []int `json:"mix"` // its workers of each of [Plan.Profiles]
	Waits   Waits `json:"waits"`
	// Seconds runs from the first arrival to the last outcome, and Busy is the part of the slots' time that jobs took, from 0 to 1.
	Seconds float64 `json:"seconds"`
	Busy    float64 `json:"busy"`
	// Unrun counts the jobs that it could not run at all. Stranded has the ten commonest causes.
	Unrun    int        `json:"unrun"`
	Stranded []Stranded `json:"stranded,omitempty"`
}

// Stranded is the jobs that a fleet could not run for one reason.
type Stranded struct {
	Reason  string `json:"reason"`
	Jobs    int    `json:"jobs"`
	Example string `json:"example"` // the ID of one
}

// A PlanTarget is the smallest fleet that runs every job and meets a wait.
type PlanTarget struct {
	WaitSeconds float64 `json:"wait_seconds"`
	Workers     int     `json:"workers,omitempty"` // one of [Plan.Fleets]; 0 if no fleet can
	Reason      string  `json:"reason,omitempty"`  // why none can
}

// Plan replays a period on other fleets. It waits for any other plan to end first.
func (c *Client) Plan(ctx context.Context, request PlanRequest) (Plan, error) {
	var sizes []string
	for _, size := range request.Workers {
		sizes = append(sizes, strconv.Itoa(size))
	}
	values := request.values()
	values.Set("workers", strings.Join(sizes, ","))
	if request.Wait != 0 {
		values.Set("wait", request.Wait.String())
	}
	return get[Plan](ctx, c, "/plan"+query(values))
}
