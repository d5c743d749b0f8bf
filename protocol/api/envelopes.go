package api

// A JobPage is a part of a list of jobs.
type JobPage struct {
	Jobs []Job  `json:"jobs"`
	Next string `json:"next,omitempty"` // the cursor of the next page, if there may be one
}

// A WorkerPage is a part of a list of workers.
type WorkerPage struct {
	Workers []Worker `json:"workers"`
	Next    string   `json:"next,omitempty"`
}

// A ReportPage is a part of a list of reports.
type ReportPage struct {
	Reports []Report `json:"reports"`
	Next    string   `json:"next,omitempty"`
}

// A Tally answers a change to many jobs or reports.
type Tally struct {
	Count   int    `json:"count"`             // changed
	Skipped int    `json:"skipped,omitempty"` // matched, but the broker refused the change
	Reason  string `json:"reason,omitempty"`  // for the first that was skipped
	// A cancel also ends jobs that it did not pick, and so does the release of a reservation.
	AlsoFailed    int `json:"also_failed,omitempty"`    // they need cancelled ones, or the reservation
	AlsoCancelled int `json:"also_cancelled,omitempty"` // they are nested in cancelled ones
	// DryRun says that nothing was changed, and that the numbers are what would be.
	DryRun bool `json:"dry_run,omitempty"`
}

// An Error is a request that the broker refused.
type Error struct {
	Status  int    `json:"-"` // the HTTP status
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }
