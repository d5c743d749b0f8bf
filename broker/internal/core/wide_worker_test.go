package core_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// A wideRig has one native worker, and a store that takes no time.
type wideRig struct {
	*core.Core
	peer string
	init protocol.Init
	runs []protocol.Run // not yet done
	last protocol.Message
}

func newWideRig(t *testing.T, slots int) *wideRig {
	r := &wideRig{Core: core.New(config.Default(), zerolog.Nop(), time.Now()), peer: "w1"}
	r.Recover(time.Now())
	ports, _ := protocol.ParseUnits(fmt.Sprint("1-", slots))
	r.init = protocol.Init{HWGroup: "g1", Instance: "i", Name: "wide", Slots: slots, Units: map[string][]string{"port": ports}}
	return r
}

func (r *wideRig) send(m protocol.Message) {
	r.FromWorker(r.peer, m.Frames(), "")
	r.settle()
}

func (r *wideRig) settle() {
	for more := true; more; more = r.Idle() == 0 {
		if r.Settle(); r.Batch() != nil {
			r.Committed(nil)
		}
		for _, m := range r.Output().ToWorkers {
			r.last, _ = protocol.ParseToWorker(m.Frames)
			if run, isRun := r.last.(protocol.Run); isRun {
				r.runs = append(r.runs, run)
			}
		}
		r.Output().Reset()
	}
}

func TestAWideWorkerFinishesInAnyOrderAcrossReconnects(t *testing.T) {
	const slots, jobs = 200, 1000
	r, random := newWideRig(t, slots), rand.New(rand.NewPCG(1, 2))
	r.send(r.init)
	for i := range jobs {
		r.FromClient("c1", []string{"eval", fmt.Sprint("j", i), "meta.needs.port=1", ""}, "")
	}
	r.settle()
	for done := range jobs {
		var ports []string
		for _, run := range r.runs {
			ports = append(ports, run.Units["port"]...)
		}
		slices.Sort(ports)
		if want, distinct := min(slots, jobs-done), len(slices.Compact(ports)); len(r.runs) != want || distinct != want {
			t.Fatalf("after %d jobs, %d run on %d ports, want %d", done, len(r.runs), distinct, want)
		}
		if done%150 == 1 {
			r.peer, r.init.Running = fmt.Sprint("w", done+1), nil
			for _, i := range random.Perm(len(r.runs)) {
				r.init.Running = append(r.init.Running, protocol.Attempt{Token: r.runs[i].Token, ID: r.runs[i].ID})
			}
			r.send(r.init)
		}
		i := random.IntN(len(r.runs))
		run := r.runs[i]
		r.runs = slices.Delete(r.runs, i, i+1)
		r.send(protocol.Done{ID: run.ID, Token: run.Token, Status: protocol.StatusOK})
	}
	if totals := r.Overview().Totals; totals.Succeeded != jobs || totals.Retries != 0 {
		t.Errorf("the totals are %+v, want %d successes and no retry", totals, jobs)
	}
}

func TestAWorkerIsToldThatItsInitIsTooLarge(t *testing.T) {
	r := newWideRig(t, 1)
	r.FromWorker(r.peer, r.init.Frames(), "limits.frames")
	r.settle()
	if reject, _ := r.last.(protocol.Reject); !strings.Contains(reject.Reason, "limits.frames") {
		t.Errorf("the answer is %v, want a reject that names the setting", r.last)
	}
}
