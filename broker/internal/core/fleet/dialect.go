package fleet

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/outbox"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// A dialect is one of the two protocols that workers speak: that of ReCodEx, or the native one.
type dialect interface {
	name() string
	can(*Worker, Ability) bool
	// features returns those that an init lists.
	features(protocol.Init) []string
	// key returns what tells the worker from all others.
	key(*registry.Worker) string
	// identify adds to an attempt what is needed, beyond the worker's name, to recognise the worker.
	identify(*Worker, *records.Attempt)

	// continues says whether an init comes from the worker as it is registered.
	continues(*Worker, protocol.Init, *profile) bool
	// read takes from an init what may change while the worker is registered.
	read(*Worker, protocol.Init, *profile)
	// answer replies to an init.
	answer(*Worker)
	// listed returns the jobs that an init says the worker has.
	listed(protocol.Init) []protocol.Attempt
	// judge decides what it means that an init left out a job.
	judge(*Worker, Omission) Finding
	// auditAfter returns how long a job runs before the worker is asked whether it still has it.
	auditAfter(window time.Duration) time.Duration

	runFrames(*Worker, protocol.Run) []string
}

func dialectOf(m protocol.Init) dialect {
	if m.Instance != "" {
		return native{}
	}
	return recodex{}
}

// An Ability is something that not every worker can do.
type Ability uint8

// The abilities.
const (
	Tokens      Ability = iota // it names each attempt by its token, and lists them all in an init
	Cancels                    // it stops a job when told to
	Lends                      // it runs another job while one waits for a nested job
	FetchInputs                // it fetches the outputs of the jobs that a job comes after
	Files                      // it uses the file store, and reads a [protocol.Setting]
)

// Can says whether the worker has an ability.
func (w *Worker) Can(a Ability) bool { return w.dialect.can(w, a) }

// Listed returns the jobs that the worker's init says it has. A ReCodEx worker gives no token.
func (w *Worker) Listed(m protocol.Init) []protocol.Attempt { return w.dialect.listed(m) }

// SendRun hands the worker a job, with as much of run as it can read.
func (w *Worker) SendRun(run protocol.Run) {
	out := w.fleet.Out
	out.ToWorkers = append(out.ToWorkers, outbox.Message{Peer: w.Peer(), Frames: w.dialect.runFrames(w, run), Token: run.Token})
}

// An Omission is a job that was sent to a worker, and that its init leaves out.
type Omission struct {
	Recent     bool // it was sent within the last liveness window
	Asked      bool // the init answers an ask that was sent after the job
	NamesOther bool // the init lists some other job
}

// A Finding is what an [Omission] means.
type Finding uint8

// The findings.
const (
	InDoubt      Finding = iota // the worker may have the job, and is asked again later
	NeverReached                // the job did not get there
	Dropped                     // the worker had the job, and has lost it
)

// Judge decides what an omission means.
func (w *Worker) Judge(o Omission) Finding {
	finding := w.dialect.judge(w, o)
	w.asks.inDoubt = w.asks.inDoubt || finding == InDoubt
	return finding
}
