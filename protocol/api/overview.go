package api

import "time"

// An Overview is the broker's state in numbers.
type Overview struct {
	Time          time.Time           `json:"time"`
	StartedAt     time.Time           `json:"started_at"`
	Frozen        bool                `json:"frozen"`
	Paused        bool                `json:"paused"`
	StoreError    string              `json:"store_error,omitempty"`  // why commits fail
	ReportError   string              `json:"report_error,omitempty"` // why a delivery last failed, while such a report is pending
	FrontendDown  bool                `json:"frontend_down"`
	Queued        int                 `json:"queued"`
	QueuedBytes   int64               `json:"queued_bytes"`
	Running       int                 `json:"running"`
	OldestSeconds float64             `json:"oldest_seconds"` // the longest wait of a queued job, from when it could first start
	Workers       map[WorkerState]int `json:"workers"`
	Reports       int                 `json:"reports"` // undelivered, and not parked
	Parked        int                 `json:"parked"`
	Reservations  int                 `json:"reservations"`
	Totals        Totals              `json:"totals"`
}

// Totals count what has happened since the broker started to lead.
type Totals struct {
	Accepted      uint64  `json:"accepted"`
	Rejected      uint64  `json:"rejected"`
	Started       uint64  `json:"started"` // jobs, at their first attempt
	Succeeded     uint64  `json:"succeeded"`
	Failed        uint64  `json:"failed"`
	Cancelled     uint64  `json:"cancelled"`
	Retries       uint64  `json:"retries"`
	Malformed     uint64  `json:"malformed"`      // messages
	WaitedSeconds float64 `json:"waited_seconds"` // by the started jobs together, before and between their attempts
}

// A Class is the live jobs that ask the same of a worker's headers.
type Class struct {
	Class          string  `json:"class"`
	Queued         int     `json:"queued"`
	Running        int     `json:"running"`
	Workers        int     `json:"workers"`                   // that meet the headers
	Available      int     `json:"available"`                 // of those, the ones that take jobs, busy or not
	TypicalSeconds float64 `json:"typical_seconds,omitempty"` // its recent running time
}

// A Tenant is a party among which worker time is shared.
type Tenant struct {
	Name        string  `json:"name"`
	Weight      float64 `json:"weight"`
	Queued      int     `json:"queued"`
	Running     int     `json:"running"`
	MaxQueued   int     `json:"max_queued,omitempty"`
	MaxRunning  int     `json:"max_running,omitempty"`
	UsedSeconds float64 `json:"used_seconds"` // of worker time, since it last had no jobs
}
