package worker_test

import (
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// busy returns a worker of one slot that runs the job "first", and the gate that ends its jobs.
func busy(t *testing.T) (*rig, chan<- struct{}) {
	t.Helper()
	handler, gate := gated()
	r := start(t, worker.Config{Capacity: worker.Capacity{Slots: 1}}, handler)
	r.welcome(patient)
	r.send(protocol.Run{ID: "first", Token: 1})
	r.expect(step("first", "STARTED"))
	return r, gate
}

func unstarted(token protocol.Token, id string) protocol.Unstarted {
	return protocol.Unstarted{Attempt: protocol.Attempt{Token: token, ID: id}}
}

func TestALongJobStrandsNoJobThatIsHeldAhead(t *testing.T) {
	t.Parallel()
	r, gate := busy(t)
	sent := time.Now()
	r.send(protocol.Run{ID: "a", Token: 2, Ahead: true}, protocol.Run{ID: "b", Token: 3, Ahead: true})
	r.expect(unstarted(2, "a"), unstarted(3, "b"))
	waited := time.Since(sent)
	gate <- struct{}{}
	r.finish(1)
	if waited < protocol.AheadLimit || r.took < protocol.AheadLimit {
		t.Errorf("the jobs came back after %v, and the first says that it took %v", waited, r.took)
	}
	r.send(protocol.Intro{})
	if init := until[protocol.Init](r); len(init.Running) > 0 {
		t.Errorf("it still lists %v", init.Running)
	}
}

func TestACancelledJobLeavesTheLineAtOnce(t *testing.T) {
	t.Parallel()
	r, _ := busy(t)
	r.send(protocol.Run{ID: "a", Token: 2, Ahead: true}, protocol.Cancel{Attempt: protocol.Attempt{Token: 2, ID: "a"}})
	r.expect(unstarted(2, "a"))
}

func TestAJobThatIsSentAheadTakesAFreeSlotBeforeARecall(t *testing.T) {
	t.Parallel()
	r, gate := busy(t)
	gate <- struct{}{}
	r.finish(1)
	r.send(protocol.Run{ID: "a", Token: 2, Ahead: true}, protocol.Run{ID: "b", Token: 3, Ahead: true}, protocol.Recall{})
	r.expect(step("a", "STARTED"), unstarted(3, "b"))
}
