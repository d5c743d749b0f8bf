package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// A recodexWorker has the habits of the original worker. Its socket reconnects under
// it with a new identity, and it sends init only after giving up or when asked.
type recodexWorker struct {
	*machine
	jobs       []*execution // the first runs; one that is sent twice runs twice
	unsent     []func()     // what its socket keeps for the next connection
	unsentDone bool
	unanswered int
	backOff    time.Duration
	asleep     bool
	introduced *conn // the last to carry an init
}

func startReCodEx(m *machine) process {
	r := &recodexWorker{machine: m, backOff: time.Second}
	if m.now < time.Second && m.chance(0.15) { // it got this from the broker that ours replaces
		id := fmt.Sprint("foreign", m.next())
		r.jobs = []*execution{{Run: protocol.Run{ID: id, Payload: []string{planOK, "5s", id}}, machine: m}}
		m.after(0, r.begin)
	}
	r.register()
	return r
}

func (r *recodexWorker) holds() []*execution { return r.jobs }

func (r *recodexWorker) wantsConnection() bool { return !r.asleep }

func (r *recodexWorker) send(transmit func()) {
	if r.unsent = append(r.unsent, transmit); r.conn.alive() {
		r.connected()
	}
}

func (r *recodexWorker) connected() {
	for _, transmit := range r.unsent {
		transmit()
	}
	r.unsent, r.unsentDone = nil, false
}

func (r *recodexWorker) register() {
	init, named := r.identity, slices.Clone(r.jobs[:min(len(r.jobs), 1)])
	if len(named) > 0 {
		init.CurrentJob = named[0].ID
	}
	r.send(func() {
		c := r.conn
		r.introduced = c
		c.toBroker(init.Frames(), func() { r.ledger.hearInit(c, init, named) })
	})
}

func (r *recodexWorker) tick() {
	if r.asleep {
		return
	}
	if r.unanswered++; r.unanswered > r.cfg.Workers.MaxLiveness {
		r.giveUp()
		return
	}
	r.send(func() { r.conn.toBroker(protocol.Ping{}.Frames(), nil) })
}

func (r *recodexWorker) giveUp() {
	r.saw("recodex back-off")
	r.noteHangUp()
	r.conn.close()
	r.sawIf(r.unsentDone, "dropped done")
	r.asleep, r.unsent, r.unsentDone = true, nil, false
	r.after(r.backOff, func() {
		if r.process != r {
			return
		}
		r.asleep, r.unanswered, r.backOff = false, 0, min(2*r.backOff, 32*time.Second)
		r.register()
		r.connect()
		if len(r.jobs) > 0 && r.jobs[0].done != nil {
			r.report()
		}
	})
}

func (r *recodexWorker) receive(message protocol.Message, e *execution) {
	r.unanswered, r.backOff = 0, time.Second
	switch m := message.(type) {
	case protocol.Pong:
	case protocol.Intro:
		r.register()
	case protocol.Run:
		r.require(m.Token == 0, "the ReCodEx worker %s got a token", r.name)
		if r.jobs = append(r.jobs, e); len(r.jobs) == 1 {
			r.begin()
		}
	default:
		r.require(false, "the ReCodEx worker %s got %q", r.name, message.Frames())
	}
}

func (r *recodexWorker) begin() {
	e := r.jobs[0]
	if r.conn.alive() {
		r.conn.toBroker(protocol.Progress{ID: e.ID, Step: []string{"STARTED"}}.Frames(), nil)
	}
	r.work(e, func(status protocol.Status) {
		if e.done = (&protocol.Done{ID: e.ID, Status: status}); !r.asleep {
			r.report()
		}
	})
}

// report sends the done once, whatever becomes of it.
func (r *recodexWorker) report() {
	e := r.jobs[0]
	r.unsentDone = true
	r.send(func() {
		c := r.conn
		r.sawIf(c != r.introduced, "done before init")
		c.toBroker(e.done.Frames(), func() { r.ledger.hearDone(c, e) })
	})
	if r.jobs = r.jobs[1:]; len(r.jobs) > 0 {
		r.begin()
	}
}
