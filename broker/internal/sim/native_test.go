package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// A nativeWorker behaves as package worker does, today or in the first release.
type nativeWorker struct {
	*machine
	instance  string
	attempts  []*execution // until their dones are recorded
	questions []*question
	silent    int
	pending   int // inits with no welcome yet
	awaited   int // ticks since the last of them
	announced bool
	leaving   bool
	answers   uint64 // the latest ask
	ticked    time.Duration
	trouble   string // in its surroundings
	receipts
	line
}

func startNative(m *machine) process {
	return &nativeWorker{machine: m, instance: fmt.Sprint("i", m.next())}
}

func (n *nativeWorker) holds() []*execution { return n.attempts }

func (n *nativeWorker) wantsConnection() bool { return true }

// send loses the message if there is no connection.
func (n *nativeWorker) send(m protocol.Message, heard func(*conn)) {
	n.flush()
	if c := n.conn; c.alive() {
		c.toBroker(m.Frames(), func() {
			c.hearOutputs(m)
			if heard != nil {
				heard(c)
			}
		})
	}
}

func (n *nativeWorker) connected() {
	for _, e := range n.waiting { // it gave them back when it hung up, with no connection to say so on
		n.attempts = slices.DeleteFunc(n.attempts, func(o *execution) bool { return o == e })
	}
	n.line = line{}
	n.silent, n.pending, n.announced, n.answers, n.receipts = 0, 0, false, 0, receipts{}
	n.register()
	n.repeatDones()
}

func (n *nativeWorker) register() {
	init, named := n.identity, slices.Clone(n.attempts)
	init.Instance, init.Leaving = n.instance, n.leaving || n.trouble != ""
	if n.patient() {
		init.Features, init.Answers, init.Trouble = slices.Concat(init.Features, []string{protocol.FeatureAnswers}), n.answers, n.trouble
	}
	init.Transfer = protocol.Transfer{Address: n.name, Pin: "pin", Secret: n.instance}
	for _, e := range named {
		init.Running = append(init.Running, protocol.Attempt{Token: e.Token, ID: e.ID})
	}
	n.pending, n.awaited = n.pending+1, 0
	n.send(init, func(c *conn) { n.ledger.hearInit(c, init, named) })
	n.advanceLine()
}

func (n *nativeWorker) tick() {
	if !n.conn.alive() {
		return
	}
	if n.patient() && n.conn.movedSince(&n.conn.out, n.ticked) {
		n.silent = 0
	}
	n.ticked = n.now
	if n.silent++; n.silent > n.cfg.Workers.MaxLiveness {
		n.noteHangUp()
		n.conn.close()
		n.connect()
		return
	}
	if n.askAgain == 0 {
		n.awaited++
	}
	if n.pending > 0 && n.awaited > n.cfg.Workers.MaxLiveness {
		n.saw("repeated init")
		n.pending = 0
		n.register()
	}
	n.send(protocol.Ping{Load: 1}, nil)
	if n.patient() {
		n.followDones()
	} else {
		n.repeatDones()
	}
	n.repeatQuestions()
	switch {
	case !n.leaving || len(n.attempts) > 0 || n.pending > 0:
	case n.takesFiles():
		n.send(protocol.Handover{}, nil)
	default:
		n.bye()
	}
}

func (n *nativeWorker) find(token protocol.Token) *execution {
	if i := slices.IndexFunc(n.attempts, func(e *execution) bool { return e.Token == token }); i >= 0 {
		return n.attempts[i]
	}
	return nil
}

func (n *nativeWorker) receive(message protocol.Message, e *execution) {
	n.silent = 0
	defer n.advanceLine()
	switch m := message.(type) {
	case protocol.Run:
		n.attempts, e.arrived = append(n.attempts, e), n.now
		if m.Ahead {
			n.joinLine(e)
		} else {
			n.launch(e)
		}
	case protocol.Recall:
		n.giveLineBack()
	case protocol.Cancel:
		n.cancel(m.Attempt)
	case protocol.Recorded:
		if held := n.find(m.Token); held != nil {
			n.require(held.done != nil, "%s was told that %s is recorded while it runs", n.name, m.ID)
			n.attempts = slices.DeleteFunc(n.attempts, func(o *execution) bool { return o == held })
		}
	case protocol.Welcome:
		if n.pending = max(n.pending-1, 0); !n.announced && len(n.outputs) > 0 {
			n.send(protocol.Have{Sums: slices.Clone(n.outputs)}, nil)
		}
		n.announced = true
	case protocol.Intro:
		if m.Ask == 0 {
			n.announced = false
		} else {
			n.saw("answered ask")
			n.answers = m.Ask
		}
		n.register()
	case protocol.Reject:
		n.halt()
	case protocol.Located:
		n.receipts.take(m)
		n.answer(protocol.Locate{Sum: m.Sum}, m.Holders)
	case protocol.Targets:
		n.answer(protocol.Replicate{Output: protocol.Output{Sum: m.Sum, Size: outputSize}}, m.Workers)
	case protocol.Handover:
		n.handOver(m.Sums)
	case protocol.Drop:
		for _, sum := range m.Sums {
			n.saw("dropped output")
			n.discard(sum)
		}
	}
}

func (n *nativeWorker) launch(e *execution) {
	if e.started = n.now; n.trouble != "" {
		n.handBack(e)
	} else {
		n.bringInputs(e, e.Inputs, 0)
	}
}

func (n *nativeWorker) execute(e *execution) {
	n.work(e, func(status protocol.Status) {
		switch {
		case e.Payload[0] == planSpoiler && n.patient() && !e.metBrokenWorker:
			n.handBack(e)
		case e.Payload[0] == planShutdown && !e.metBrokenWorker:
			n.sufferFrom(e, "job that shuts its worker down", n.bye)
		case status != protocol.StatusOK:
			n.finish(e, status, protocol.Output{})
		case e.Payload[0] == planNested:
			n.nest(e)
		case e.Payload[0] == planOutput:
			n.keepOutput(e)
		default:
			n.finish(e, status, protocol.Output{})
		}
	})
}

func (n *nativeWorker) running(e *execution) bool { return n.process == n && e.done == nil }

func (n *nativeWorker) finish(e *execution, status protocol.Status, output protocol.Output) {
	if n.running(e) {
		e.done = &protocol.Done{ID: e.ID, Token: e.Token, Status: status, Output: output}
		if n.holdsAhead() {
			e.done.Took = n.now - e.started
		}
		if status != protocol.StatusOK && e.Setting.KeepOutput {
			e.done.Output = protocol.Output{Sum: fmt.Sprintf("%064x", n.next()), Size: outputSize}
			n.outputs = append(n.outputs, e.done.Output.Sum)
		}
		if status == protocol.StatusFailed {
			e.done.Usage = protocol.Usage{Measured: true, ExitCode: failedExit}
		}
		if status != protocol.StatusInternalError {
			e.done.Result = resultOf(e.Payload)
		}
		n.report(e)
		n.advanceLine()
	}
}

func (n *nativeWorker) fail(e *execution) {
	n.finish(e, protocol.StatusInternalError, protocol.Output{})
}

// handBack ends an attempt that the worker's surroundings kept from running.
func (n *nativeWorker) handBack(e *execution) {
	if n.running(e) {
		n.saw("job handed back")
		e.done = &protocol.Done{ID: e.ID, Token: e.Token, Status: protocol.StatusInternalError, Returned: true}
		n.report(e)
		n.advanceLine()
	}
}

// sufferUntil is a fault in the worker's surroundings, such as a full scratch disk.
func (n *nativeWorker) sufferUntil(until time.Duration) {
	if n.trouble != "" {
		return
	}
	n.saw("fault in a worker's surroundings")
	n.trouble, n.unfitUntil = "no space left on device", max(n.unfitUntil, until)
	n.register()
	for _, e := range n.attempts {
		n.handBack(e)
	}
	n.after(until-n.now, func() {
		if n.trouble = ""; n.process == n {
			n.register()
		}
	})
}

func (n *nativeWorker) cancel(which protocol.Attempt) {
	e := n.find(which.Token)
	if e == nil {
		n.send(protocol.Done{ID: which.ID, Token: which.Token, Status: protocol.StatusInternalError, Message: "cancelled"}, nil)
		return
	}
	if e.inLine {
		n.saw("job that is cancelled in line")
		n.giveBack(e)
		return
	}
	n.saw("cancelled attempt")
	e.cancelled = true
	n.after(n.between(ms, 200*ms), func() { n.fail(e) }) // a job takes time to die
}

// leave stops the worker once its jobs are done, or when a second signal comes. That is
// what ends a job whose nested one no other worker can run.
func (n *nativeWorker) leave() {
	n.leaving = true
	n.upset(n.now + 30*time.Second)
	n.register()
	n.after(pick(n.world, ms, 30*time.Second), func() {
		if n.process == n {
			n.bye()
		}
	})
}

func (n *nativeWorker) bye() {
	n.saw("bye")
	n.send(protocol.Bye{}, func(c *conn) { n.ledger.hearBye(c) })
	n.halt()
}
