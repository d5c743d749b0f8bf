package records

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
)

// A State is where a job stands. The numbers are part of the store's format.
type State uint8

// The states of a job. The last three are outcomes.
const (
	Queued State = iota
	Running
	Succeeded
	Failed
	Cancelled
)

var states = [...]protocol.State{protocol.Queued, protocol.Running, protocol.Succeeded, protocol.Failed, protocol.Cancelled}

// Name returns the state as peers know it.
func (s State) Name() protocol.State { return states[s] }

// Final says whether the state is an outcome.
func (s State) Final() bool { return s >= Succeeded }

// An End is how an attempt ended. The numbers are part of the store's format.
type End uint8

// The ends of an attempt.
const (
	EndNone End = iota // it still runs
	EndOK
	EndFailed
	EndInternalError
	EndLost     // its worker went silent
	EndReturned // it was taken back, at no one's fault
	EndTimedOut
	EndCancelled
)

var ends = [...]string{"running", "ok", "failed", "internal_error", "lost", "returned", "timed_out", "cancelled"}

func (e End) String() string { return ends[e] }

// MayRunUnseen says whether the attempt was given up while its worker may have had it.
func (e End) MayRunUnseen() bool { return e == EndLost || e == EndReturned }

// Reported says whether the attempt's own worker ended it.
func (e End) Reported() bool { return e == EndOK || e == EndFailed || e == EndInternalError }

// An Attempt is one time that a job was handed to a worker.
type Attempt struct {
	Token   protocol.Token
	Worker  string // its name
	Started time.Time
	Ended   time.Time
	End     End
	Counted bool   // against workers.max_request_failures
	Shun    string // the key of the worker that a retry should avoid
	Message string
	Units   map[string][]string
	Process *Process // nil unless its worker has told of one
	Retried bool     // it failed or timed out, and the job's own retries let it go on
	Logged  bool     // its worker is of a kind that sends logs

	// These two are for a ReCodEx worker, whose name need not be unique.
	SoleName bool   // no other connected worker had its name
	Address  string // tells it from the workers that did
}

// A Status is all that has happened to a job since its request.
type Status struct {
	State       State
	HasPriority bool // an operator changed it
	Priority    int
	Failures    int       // the counted attempts, also those that were cut from the list
	Attempts    []Attempt // oldest first
	Finished    time.Time
	Message     string
	Result      string
	Output      protocol.Output

	ResultCut  bool   // the result is only the start of what the job gave
	Omitted    int    // attempts that were cut from the list
	Replaces   State  // the outcome of the run of this ID that it replaces in its batch, if any
	Slim       bool   // the archive has the whole run, and this copy lacks its long texts
	Superseded bool   // a newer run of its ID was accepted, and may have left the store before it
	Dropped    string // why the archive has dropped the result, if it has

	Changes    []Change // oldest first
	ChangesCut bool     // some between the first and the second were left out
}

// keptAttempts bounds a status, since a job can have many attempts that cost nothing.
const keptAttempts = 32

// Begin adds an attempt.
func (s *Status) Begin(a Attempt) {
	if len(s.Attempts) >= keptAttempts {
		oldestFree := slices.IndexFunc(s.Attempts, func(a Attempt) bool { return !a.Counted })
		cut := max(oldestFree, 0)
		s.Attempts = slices.Delete(s.Attempts, cut, cut+1)
		s.Omitted++
	}
	s.Attempts = append(s.Attempts, a)
}

// Remove takes out the attempt with a token, if there is one.
func (s *Status) Remove(token protocol.Token) {
	s.Attempts = slices.DeleteFunc(s.Attempts, func(a Attempt) bool { return a.Token == token })
}

// Last returns the latest attempt. There must be one.
func (s *Status) Last() *Attempt { return &s.Attempts[len(s.Attempts)-1] }

// Decisive returns the attempt that gave the outcome, or else the latest, or nil.
func (s *Status) Decisive() *Attempt {
	for i := range s.Attempts {
		if a := &s.Attempts[i]; a.End == EndOK || a.End == EndFailed && !a.Retried || i == len(s.Attempts)-1 {
			return a
		}
	}
	return nil
}

// Find returns the latest attempt with a token, or nil.
func (s *Status) Find(token protocol.Token) *Attempt {
	for i := len(s.Attempts) - 1; i >= 0; i-- {
		if s.Attempts[i].Token == token {
			return &s.Attempts[i]
		}
	}
	return nil
}

// Shunned returns the keys of the workers that have failed the job, sorted.
func (s *Status) Shunned() []string {
	var keys []string
	for i := range s.Attempts {
		if key := s.Attempts[i].Shun; key != "" {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

// Size returns the bytes of text that the status holds.
func (s *Status) Size() int {
	size := len(s.Message) + len(s.Result)
	for i := range s.Attempts {
		a := &s.Attempts[i]
		size += len(a.Worker) + len(a.Message) + len(a.Log().Stdout) + len(a.Log().Stderr)
	}
	return size
}

func (*Status) kind() store.Kind { return store.Status }

func (s *Status) encode(w *codec.Writer) {
	w.Uint(uint64(s.State))
	w.Bool(s.HasPriority)
	w.Int(int64(s.Priority))
	w.Int(int64(s.Failures))
	w.Time(s.Finished)
	w.Text(s.Message)
	w.Text(s.Result)
	w.Text(s.Output.Sum)
	w.Int(s.Output.Size)
	w.Uint(uint64(len(s.Attempts)))
	for i := range s.Attempts {
		s.Attempts[i].encode(w)
	}
	s.encodeExtras(w)
}

func (a *Attempt) encode(w *codec.Writer) {
	w.Uint(uint64(a.Token))
	w.Text(a.Worker)
	w.Time(a.Started)
	w.Time(a.Ended)
	w.Uint(uint64(a.End))
	w.Bool(a.Counted)
	w.Text(a.Shun)
	w.Text(a.Message)
	w.Uint(uint64(len(a.Units)))
	if len(a.Units) == 0 {
		return
	}
	for _, name := range slices.Sorted(maps.Keys(a.Units)) {
		w.Text(name)
		w.List(a.Units[name])
	}
}

// DecodeStatus reads a stored status.
func DecodeStatus(record string) (*Status, error) {
	r := codec.Read(record)
	s := &Status{
		State: State(r.Uint()), HasPriority: r.Bool(), Priority: int(r.Int()), Failures: int(r.Int()),
		Finished: r.Time(), Message: r.Text(), Result: r.Text(), Output: protocol.Output{Sum: r.Text(), Size: r.Int()},
	}
	s.Attempts = make([]Attempt, r.Count())
	possible := int(s.State) < len(states) && (s.State != Running || len(s.Attempts) > 0)
	for i := range s.Attempts {
		s.Attempts[i] = decodeAttempt(&r)
		possible = possible && int(s.Attempts[i].End) < len(ends)
	}
	if !possible || !s.decodeExtras(&r) {
		return nil, errors.New("no job can be in that state")
	}
	return s, r.Err()
}

func decodeAttempt(r *codec.Reader) Attempt {
	a := Attempt{
		Token: protocol.Token(r.Uint()), Worker: r.Text(), Started: r.Time(), Ended: r.Time(),
		End: End(r.Uint()), Counted: r.Bool(), Shun: r.Text(), Message: r.Text(),
	}
	for range r.Count() {
		if a.Units == nil {
			a.Units = map[string][]string{}
		}
		name := r.Text()
		a.Units[name] = r.List(nil)
	}
	return a
}
