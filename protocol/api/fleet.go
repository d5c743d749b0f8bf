package api

import (
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// A WorkerState is where a worker stands.
type WorkerState string

// The states of a worker.
const (
	WorkerIdle        WorkerState = "idle"
	WorkerBusy        WorkerState = "busy"
	WorkerDraining    WorkerState = "draining" // it finishes what it holds, and gets no more
	WorkerQuarantined WorkerState = "quarantined"
	WorkerAway        WorkerState = "away" // it has yet to reconnect after the broker's restart
	WorkerDead        WorkerState = "dead"
	WorkerLeft        WorkerState = "left"
)

// A Worker is a connected worker, one that departed lately, or one that the broker waits for:
// it is away, or it is drained and known only by name. That last kind has a zero JoinedAt.
type Worker struct {
	Name       string      `json:"name"`
	State      WorkerState `json:"state"`
	Reason     string      `json:"reason,omitempty"`   // why it is in that state, or what is wrong with it
	Drained    bool        `json:"drained,omitempty"`  // by an operator, whether it is connected or not
	Protocol   string      `json:"protocol,omitempty"` // recodex or evalbroker
	HWGroup    string      `json:"hwgroup"`
	Headers    []string    `json:"headers"`
	Slots      int         `json:"slots"`
	Running    []string    `json:"running"` // job IDs
	Load       float64     `json:"load,omitempty"`
	JoinedAt   time.Time   `json:"joined_at,omitzero"`
	SeenAt     time.Time   `json:"seen_at,omitzero"`
	DepartedAt time.Time   `json:"departed_at,omitzero"`
	Until      time.Time   `json:"until,omitzero"` // the end of its quarantine
	// Resources and Used count named units too.
	Resources    map[string]protocol.Amount `json:"resources,omitempty"`
	Used         map[string]protocol.Amount `json:"used,omitempty"`
	Reservations []string                   `json:"reservations,omitempty"`

	Address  string   `json:"address,omitempty"`  // where it connects from
	Features []string `json:"features,omitempty"` // such as files and limits
	// SoleOutputs counts, while it drains, the outputs that are still needed and that
	// nobody else holds. It is safe to stop once it has none and runs no job.
	SoleOutputs int `json:"sole_outputs,omitempty"`
	// NoHandover says why it cannot hand those over to the broker.
	NoHandover string `json:"no_handover,omitempty"`
	// SafeToStop says that it is connected and drained, runs nothing, and has nothing to hand over.
	SafeToStop bool `json:"safe_to_stop,omitempty"`
	// Overruns are those of Running that have timed out or been cancelled, and that it has not stopped.
	Overruns   []Overrun   `json:"overruns,omitempty"`
	Quarantine *Quarantine `json:"quarantine,omitempty"`
	// Failures counts its latest jobs in a row that ended in an internal error, once there are two.
	Failures int `json:"failures,omitempty"`
}

// An Overrun is an attempt that the broker has ended, and that still keeps its worker busy.
type Overrun struct {
	Job     string    `json:"job"`
	Status  string    `json:"status"` // timed_out or cancelled
	EndedAt time.Time `json:"ended_at"`
}

// A Quarantine is the evidence for which a worker gets no jobs.
type Quarantine struct {
	Since    time.Time `json:"since"`
	Failures int       `json:"failures"` // its attempts in a row that ended in an internal error
	Error    string    `json:"error"`    // the latest of those
	Jobs     []string  `json:"jobs"`     // up to five that failed on it and then succeeded elsewhere
}

// A ReservationRequest asks for a worker, by name or by headers, or for a part of one.
type ReservationRequest struct {
	Name    string                     `json:"name"`
	Headers []string                   `json:"headers,omitempty"`
	Worker  string                     `json:"worker,omitempty"`
	Needs   map[string]protocol.Amount `json:"needs,omitempty"` // with none, the whole worker
	TTL     string                     `json:"ttl,omitempty"`   // such as 30s; one minute if empty
}

// A Reservation is a worker, or a part of one, that runs only the jobs that name it.
type Reservation struct {
	Name      string                     `json:"name"`
	Worker    string                     `json:"worker"`
	Token     string                     `json:"token,omitempty"` // only in the answer to its holder
	Needs     map[string]protocol.Amount `json:"needs,omitempty"`
	TTL       string                     `json:"ttl"`
	ExpiresAt time.Time                  `json:"expires_at"`
	Jobs      int                        `json:"jobs"` // live jobs that name it
}
