// Package api holds the bodies of the broker's HTTP API, and a client for it.
// Text that is not UTF-8 appears with U+FFFD in place of its stray bytes.
package api

import (
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// A Job is one run of a job ID.
type Job struct {
	ID          string         `json:"id"`
	State       protocol.State `json:"state"`
	Class       string         `json:"class"` // the headers that a worker must meet
	Tenant      string         `json:"tenant"`
	Priority    int            `json:"priority"`
	Batch       string         `json:"batch,omitempty"`
	Worker      string         `json:"worker,omitempty"` // of its latest attempt
	Message     string         `json:"message,omitempty"`
	SubmittedAt time.Time      `json:"submitted_at"`
	FinishedAt  time.Time      `json:"finished_at,omitzero"`
	Attempts    []Attempt      `json:"attempts"` // oldest first; of very many, the latest

	// A list of jobs leaves out the fields below, except for the Reason of Waiting.
	Waiting    *Waiting         `json:"waiting,omitempty"` // while it is queued
	Headers    []string         `json:"headers,omitempty"` // with the options that config rules gave it
	Payload    []string         `json:"payload,omitempty"`
	Result     string           `json:"result,omitempty"`
	ResultCut  bool             `json:"result_cut,omitempty"`  // it was longer than limits.result_bytes
	ResultGone string           `json:"result_gone,omitempty"` // why the history no longer has it
	Files      []protocol.File  `json:"files,omitempty"`
	Output     *protocol.Output `json:"output,omitempty"`
	Holders    []string         `json:"holders,omitempty"` // the workers that have its output
	Progress   []Step           `json:"progress,omitempty"`
	After      []Link           `json:"after,omitempty"`       // the jobs that must succeed first
	Dependants []Link           `json:"dependants,omitempty"`  // the first 1,000 jobs that wait for it
	Parent     string           `json:"parent,omitempty"`      // the job that submitted it
	Awaits     []Link           `json:"awaits,omitempty"`      // the nested jobs for which it lends its slot
	Earlier    []Run            `json:"earlier,omitempty"`     // the 20 runs of its ID before this one, newest first
	EarlierCut bool             `json:"earlier_cut,omitempty"` // there are more
	Changes    []Change         `json:"changes,omitempty"`     // oldest first
	ChangesCut bool             `json:"changes_cut,omitempty"` // some between the first and the second are left out
	// Unclaimed says that it shows as running, but its worker has not reconnected to confirm that.
	Unclaimed bool `json:"unclaimed,omitempty"`
	// HistoryError says why Earlier and the finished Dependants could not be read.
	HistoryError string `json:"history_error,omitempty"`
}

// A Run is a finished run of a job ID that has since run again.
type Run struct {
	State       protocol.State `json:"state"`
	Message     string         `json:"message,omitempty"`
	SubmittedAt time.Time      `json:"submitted_at"`
	FinishedAt  time.Time      `json:"finished_at"`
	Attempts    []Attempt      `json:"attempts"`
	Changes     []Change       `json:"changes,omitempty"`
}

// An Attempt is one time that a job was handed to a worker.
type Attempt struct {
	Worker    string    `json:"worker"`
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Status is running, ok, failed, internal_error, lost (its worker went silent),
	// returned (it was taken back at no fault), timed_out or cancelled.
	Status  string              `json:"status"`
	Counted bool                `json:"counted"` // against workers.max_request_failures
	Message string              `json:"message,omitempty"`
	Units   map[string][]string `json:"units,omitempty"`

	Number  int    `json:"number"`            // from 1
	Address string `json:"address,omitempty"` // of its worker, which tells namesakes apart
	// These come from a worker that runs a command for each job.
	ExitCode   *int    `json:"exit_code,omitempty"` // absent if a signal ended it
	Signal     int     `json:"signal,omitempty"`
	CPUSeconds float64 `json:"cpu_seconds,omitempty"`
	PeakMemory int64   `json:"peak_memory,omitempty"` // bytes
	// Limit is the one that ended it: memory, cpu, processes, disk or timeout.
	Limit string `json:"limit,omitempty"`
}

// Waiting says why a job has not started.
type Waiting struct {
	Reason string `json:"reason"`
	// Position is 1 for the next of the jobs that compete for the same workers. A
	// job that waits for something other than a worker has none.
	Position int `json:"position,omitempty"`
	// EstimatedStart comes from the recent running times of the job's class. It
	// is null while there are none.
	EstimatedStart *time.Time `json:"estimated_start"`
	// NoEstimate says why a job that has a position has no estimated start.
	NoEstimate string `json:"no_estimate,omitempty"`
	// Workers counts the workers by what keeps each from taking the job, such as
	// "busy", "draining" or "lacks env=java".
	Workers map[string]int `json:"workers,omitempty"`
}

// A Step is one message of a job's progress.
type Step struct {
	Time time.Time `json:"time"`
	Step []string  `json:"step"`
}

// A Link names a related job.
type Link struct {
	ID    string         `json:"id"`
	State protocol.State `json:"state"`
}

// A Filter picks jobs. A job must meet every field that is set.
type Filter struct {
	State   protocol.State `json:"state,omitempty"`
	ID      string         `json:"id,omitempty"` // a pattern in which * is any text
	Tenant  string         `json:"tenant,omitempty"`
	Class   string         `json:"class,omitempty"`
	Batch   string         `json:"batch,omitempty"`
	Worker  string         `json:"worker,omitempty"` // of any attempt
	Headers []string       `json:"headers,omitempty"`
	// Since and Until bound the time of a finished job's outcome, and of a live job's arrival.
	Since time.Time `json:"since,omitzero"`
	Until time.Time `json:"until,omitzero"`
	After string    `json:"after,omitempty"` // the ID of a job that it comes after
	// These are of the latest attempt.
	ExitCode *int   `json:"exit_code,omitempty"`
	Signal   int    `json:"signal,omitempty"`
	EndedBy  string `json:"ended_by,omitempty"` // a limit, as in [Attempt]
}

// A Submission is a new job. Its options are among its headers.
type Submission struct {
	ID      string   `json:"id,omitempty"` // without one, the broker makes one up
	Headers []string `json:"headers,omitempty"`
	Payload []string `json:"payload,omitempty"`
}

// A Report is a message that the frontend or a callback has not taken yet.
type Report struct {
	ID        uint64    `json:"id,string"`
	Job       string    `json:"job,omitempty"`     // empty for an error report
	Status    string    `json:"status"`            // OK, FAILED or ERROR
	Message   string    `json:"message,omitempty"` // cut after 4 KiB, with a note that says so
	CreatedAt time.Time `json:"created_at"`
	Parked    bool      `json:"parked"`
	Reason    string    `json:"reason,omitempty"` // why it is parked, or waits to be sent
	// Tries counts its failed deliveries since the broker started to lead, and Error says why the last one failed.
	Tries int    `json:"tries,omitempty"`
	Error string `json:"error,omitempty"`
	// Callback is the one that it goes to. It is empty for the frontend.
	Callback string `json:"callback,omitempty"`
}
