package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

const outputSize = 100

// A question is a locate or a replicate, which a job repeats until it is answered.
type question struct {
	asker   *execution
	message protocol.Message
	then    func([]protocol.Grant)
}

func (n *nativeWorker) ask(e *execution, m protocol.Message, then func([]protocol.Grant)) {
	n.questions = append(n.questions, &question{e, m, then})
	n.send(m, nil)
}

func (n *nativeWorker) repeatQuestions() {
	n.questions = slices.DeleteFunc(n.questions, func(q *question) bool { return !n.running(q.asker) })
	for _, q := range n.questions {
		n.send(q.message, nil)
	}
}

func (n *nativeWorker) answer(to protocol.Message, grants []protocol.Grant) {
	asked := n.questions
	n.questions = nil
	for _, q := range asked {
		if q.message != to {
			n.questions = append(n.questions, q)
		} else if n.running(q.asker) {
			q.then(grants)
		}
	}
}

// peerFor returns the first other worker that would honour its grant, or nil.
func (n *nativeWorker) peerFor(grants []protocol.Grant, method, sum string) *nativeWorker {
	for _, m := range n.machines {
		peer, up := m.process.(*nativeWorker)
		if !up || peer == n || n.now < m.cutOffUntil || method == "GET" && !slices.Contains(m.outputs, sum) {
			continue
		}
		if slices.Contains(grants, protocol.Grant{Address: m.name, Pin: "pin", Ticket: protocol.Transfer{Secret: peer.instance}.Ticket(method, sum)}) {
			return peer
		}
	}
	return nil
}

func (n *nativeWorker) bringInputs(e *execution, inputs []protocol.Input, tries int) {
	inputs = slices.DeleteFunc(slices.Clone(inputs), func(in protocol.Input) bool { return slices.Contains(n.outputs, in.Output.Sum) })
	if len(inputs) == 0 {
		n.execute(e)
		return
	}
	sum := inputs[0].Output.Sum
	n.ask(e, protocol.Locate{Sum: sum}, func(holders []protocol.Grant) {
		inStore := n.files.stored[sum] && slices.ContainsFunc(holders, func(g protocol.Grant) bool { return g.Address == storeAddress })
		switch {
		case n.peerFor(holders, "GET", sum) != nil, inStore:
			n.saw("fetched input")
			n.sawIf(inStore, "input from the file store")
			n.take(sum)
			n.bringInputs(e, inputs, 0)
		case len(holders) == 0 || tries > n.cfg.Workers.MaxLiveness+1:
			n.fail(e)
		default:
			n.after(n.cfg.Workers.PingInterval, func() {
				if n.running(e) {
					n.bringInputs(e, inputs, tries+1)
				}
			})
		}
	})
}

// keepOutput ends a job that leaves files. Some jobs leave the same ones.
func (n *nativeWorker) keepOutput(e *execution) {
	output := protocol.Output{Sum: fmt.Sprintf("%064x", pick(n.world, 0, n.next(), n.next())), Size: outputSize}
	succeed := func() {
		if !slices.Contains(n.outputs, output.Sum) {
			n.outputs = append(n.outputs, output.Sum)
		}
		n.finish(e, protocol.StatusOK, output)
	}
	if e.Copies < 2 {
		succeed()
		return
	}
	n.ask(e, protocol.Replicate{Output: output}, func(targets []protocol.Grant) {
		if peer := n.peerFor(targets, "PUT", output.Sum); peer != nil {
			n.saw("copied output")
			peer.take(output.Sum)
			succeed()
		} else {
			n.fail(e)
		}
	})
}

func (n *nativeWorker) take(sum string) {
	if !slices.Contains(n.outputs, sum) {
		n.outputs = append(n.outputs, sum)
	}
	n.send(protocol.Have{Sums: []string{sum}}, nil)
}

func (n *nativeWorker) discard(sum string) {
	n.outputs = slices.DeleteFunc(n.outputs, func(s string) bool { return s == sum })
	n.send(protocol.Lack{Sums: []string{sum}}, nil)
}

// nest has a job submit another and wait for it, as submit --wait does. The job then
// works on in its own slot.
func (n *nativeWorker) nest(e *execution) {
	child := protocol.Eval{
		ID:      e.ID + "/child",
		Headers: []string{"env=c", "meta.parent=" + e.ID, "meta.needs.cpu=1"},
		Payload: []string{pick(n.world, planOK, planOK, planNested), "1.5s", e.Payload[2]},
	}
	var c *conn
	accepted := false
	waiting := true
	carryOn := func() {
		waiting = false
		n.after(n.between(0, pick(n.world, ms, 4*time.Second, 14*time.Second)), func() { n.finish(e, protocol.StatusOK, protocol.Output{}) })
	}
	wait := func() {
		asked := c
		c.toBroker(protocol.Wait{ID: child.ID, Parent: e.ID}.Frames(), func() { n.ledger.hearWait(asked, e.ID) })
	}
	receive := func(frames []string, _ *execution) {
		switch frames[0] {
		case "accept":
			accepted = true
			wait()
		case "outcome":
			n.saw("nested outcome")
			carryOn()
		case "reject":
			n.finish(e, protocol.StatusFailed, protocol.Output{})
		}
	}
	var persist func()
	persist = func() {
		if waiting && accepted && n.chance(0.1) {
			n.saw("abandoned wait")
			carryOn()
		}
		if !n.running(e) || !waiting {
			c.close()
			return
		}
		if !accepted || !c.alive() {
			c.close()
			c = n.dial(e.ID, nil, receive)
		}
		if c != nil && accepted {
			wait()
		} else if c != nil {
			c.submit(child)
		}
		n.after(3*time.Second, persist)
	}
	persist()
}
