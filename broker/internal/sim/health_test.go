package sim

import (
	"math"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

const forever = time.Duration(math.MaxInt64 / 2)

// health is what has really happened to a machine. The checks of good jobs rest on it,
// and not on the broker's opinion of the worker.
type health struct {
	upsetUntil  time.Duration // the end of the latest harm to its process or its connection
	struckUntil time.Duration // the same, without the harm that jobs did
	heardAt     time.Duration // when the broker last read a message from it
	unfitUntil  time.Duration // it could not take every job that it seemed able to

	// Its record, from the dones that the broker has read. It is not always certain that
	// the broker can use one, as when its job has been cancelled, so there are two bounds.
	best, worst  showing
	failingUntil time.Duration // by the worst
	provenAt     time.Duration // when it first finished a job, by the worst
}

// A showing is how a worker's jobs have ended.
type showing struct {
	finished bool // some job, with OK or FAILED
	errors   int  // different jobs in a row since then
	latest   *run
}

// failing says whether a worker has given cause for doubt. One error says little about
// a worker that has finished jobs.
func (s showing) failing() bool { return s.errors >= 2 || s.errors == 1 && !s.finished }

// failedOther says whether a job other than this one has failed since the worker last finished one.
func (s showing) failedOther(r *run) bool { return s.errors >= 2 || s.errors == 1 && s.latest != r }

func (s *showing) fail(r *run) {
	if r == nil || s.latest != r {
		s.errors, s.latest = s.errors+1, r
	}
}

// upset notes harm that comes from outside the broker and the jobs.
func (h *health) upset(until time.Duration) {
	h.upsetUntil, h.struckUntil = max(h.upsetUntil, until), max(h.struckUntil, until)
}

// aftermath is how long it can take both sides to notice harm: one has to miss the other
// for a window before it hangs up, and the other then needs as long again.
func (w *world) aftermath() time.Duration { return 2*w.window() + 2*w.cfg.Workers.PingInterval }

// over says whether harm that ended at one time was past by another. Zero is no harm.
func (w *world) over(harm, by time.Duration) bool { return harm == 0 || harm+w.aftermath() < by }

// undisturbedSince says whether the worker, its link and the broker have all been well.
func (m *machine) undisturbedSince(then time.Duration) bool {
	return m.over(m.upsetUntil, then) && m.over(m.host.upsetUntil, then)
}

// startRecord allows for a broker that takes a registration for a new worker, and for
// one that knows it from before.
func (m *machine) startRecord() {
	m.best.errors, m.best.latest, m.worst.finished = 0, nil, false
	m.noteFailing()
}

// record notes a done. If it is certain, the job was live and the broker knew of the attempt.
func (m *machine) record(e *execution, certain bool) {
	if e.done.Status != protocol.StatusInternalError {
		m.best = showing{finished: true}
		if certain && !m.worst.finished {
			m.provenAt = m.now
		}
		if certain {
			m.worst = m.best
		}
		m.noteFailing()
		return
	}
	if !e.failed {
		e.forewarned, e.suspect = m.best.failedOther(e.run), m.worst.failing() || m.worst.failedOther(e.run)
		e.failedAt = m.now
		m.worst.fail(e.run)
	}
	if certain && len(e.Inputs) == 0 {
		m.best.fail(e.run)
	}
	m.noteFailing()
	// A job that fails here and succeeds elsewhere can have the worker quarantined.
	if plan := e.Payload[0]; m.cfg.Scheduling.QuarantineAfter > 0 && plan != planPoison && plan != planSpoiler && !e.cancelled {
		m.unfitUntil = forever
	}
}

// hearCrash takes the first init of a connection. If it is from a new process, the jobs of the
// last one count against the worker. It says whether the broker is certain to see that.
func (l *ledger) hearCrash(m *machine, init protocol.Init) (certain bool) {
	var left []*execution
	for _, e := range m.custody {
		if m.native() && !e.ended && !e.failed && e.room.Instance != init.Instance {
			left = append(left, e)
		}
	}
	if len(left) == 0 {
		return false
	}
	calm := l.over(m.struckUntil, l.now) && l.over(l.host.upsetUntil, l.now)
	for _, e := range left {
		view, _ := l.host.core.Job(e.ID)
		running := view.State == protocol.Running && view.SubmittedAt.Equal(e.run.request.Time()) && e == e.run.last
		if calm && running && !l.gone(e) && e.run.concludedIn == 0 && !l.mayBeTimedOut(e) {
			e.crashedUnder, e.forewarned, e.failedAt, certain = true, m.best.failedOther(e.run), l.now, true
		}
	}
	// With several, it is not known which job the broker holds against the worker.
	if certain && len(left) == 1 {
		m.best.fail(left[0].run)
	}
	m.worst.fail(nil)
	m.noteFailing()
	return certain
}

func (m *machine) noteFailing() {
	if m.worst.failing() {
		m.failingUntil = forever
	} else {
		m.failingUntil = min(m.failingUntil, m.now)
	}
}
