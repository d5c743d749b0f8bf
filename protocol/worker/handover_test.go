package worker_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// seeOff plays a broker that lists, when asked, the outputs that its store lacks. It returns
// at the bye, with the number of times that it was asked.
func (r *rig) seeOff(terms protocol.Welcome, store *brokertest.Store, outputs ...protocol.Output) (asked int) {
	r.t.Helper()
	for {
		switch r.next().(type) {
		case protocol.Init:
			r.send(terms)
		case protocol.Handover:
			var lacking protocol.Handover
			for _, output := range outputs {
				if _, ok := store.File(output.Sum); !ok {
					lacking.Sums = append(lacking.Sums, output.Sum)
				}
			}
			asked++
			r.send(lacking)
		case protocol.Bye:
			must(r.t, r.wait())
			return asked
		}
	}
}

func TestAWorkerHandsOverWhatTheBrokerNamesBeforeItLeaves(t *testing.T) {
	r, store := startWithStore(t, worker.Config{}, useFiles)
	a, b := r.do(run(first, "a")).Output, r.do(run(second, "b")).Output
	r.do(protocol.Run{ID: "unwanted", Token: 3, Payload: []string{"c"}})
	r.Stop()
	r.seeOff(termsWith(store), store, a, b)
	_, hasA := store.File(a.Sum)
	if _, hasB := store.File(b.Sum); !hasA || !hasB || store.Count("PUT") != 2 {
		t.Errorf("%d uploads; the store has a: %v, and b: %v", store.Count("PUT"), hasA, hasB)
	}
}

func TestADrainedWorkerKeepsTryingToHandOver(t *testing.T) {
	t.Parallel()
	r, store := startWithStore(t, worker.Config{}, useFiles)
	output := r.do(run(first, "a")).Output
	store.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		failing := store.Count("PUT") < 5 // more than one round of tries
		if failing {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return failing
	})
	r.send(protocol.Handover{Sums: []string{output.Sum}})
	brokertest.Await(t, "the store has the output", func() bool { _, ok := store.File(output.Sum); return ok })
}

func TestAWorkerLeavesWhenNobodyTakesItsOutputs(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*brokertest.Store, *protocol.Welcome)
		asks  bool
	}{
		"an older broker": {func(_ *brokertest.Store, terms *protocol.Welcome) { terms.Files = protocol.FileStore{} }, false},
		"a refusal":       {func(_ *brokertest.Store, terms *protocol.Welcome) { terms.Files.Refusal = "set files.url" }, false},
		"a dead store":    {func(store *brokertest.Store, _ *protocol.Welcome) { store.Close() }, true},
		"a full store": {func(store *brokertest.Store, _ *protocol.Welcome) {
			store.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				w.WriteHeader(http.StatusInsufficientStorage)
				return true
			})
		}, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, store := startWithStore(t, worker.Config{}, useFiles)
			a, b := r.do(run(first, "a")).Output, r.do(run(second, "b")).Output
			terms := termsWith(store)
			c.spoil(store, &terms)
			r.Stop()
			if asked := r.seeOff(terms, store, a, b); asked > 0 != c.asks {
				t.Errorf("it asked %d times", asked)
			}
		})
	}
}

func TestAnUnansweredHandoverEndsAfterTheGrace(t *testing.T) {
	r, store := startWithStore(t, worker.Config{}, useFiles)
	r.do(run(first, "a"))
	r.Stop()
	terms := termsWith(store)
	terms.Grace = 5 * terms.PingInterval
	r.welcome(terms)
	until[protocol.Handover](r)
	until[protocol.Bye](r)
}

func TestAWorkerDoesNotWaitForABrokerThatStopsWithIt(t *testing.T) {
	t.Parallel()
	r, store := startWithStore(t, worker.Config{}, useFiles)
	r.do(run(first, "a"))
	r.Stop()
	terms := termsWith(store)
	terms.PingInterval, terms.MaxLiveness = time.Minute, 4
	r.welcome(terms)
	until[protocol.Handover](r)
	r.broker.Close()
	must(t, r.wait())
}

func TestAHandoverUnderWayWaitsForTheBrokerAndSaysSo(t *testing.T) {
	t.Parallel()
	log := newLogWatch()
	r, store := startWithStore(t, worker.Config{Log: log.logger}, useFiles)
	r.do(run(first, "a"))
	r.Stop()
	r.welcome(termsWith(store))
	for range 4 { // It asks at once, and again at each tick.
		until[protocol.Handover](r)
	}
	r.broker.Close()
	log.await(t, "for the broker, to hand outputs over")
	log.await(t, "no broker answers")
}

func TestAnIdleWorkerHandsOverAndLeaves(t *testing.T) {
	t.Parallel()
	const idle = time.Second
	r, store := startWithStore(t, worker.Config{IdleTimeout: idle}, shell)
	began := time.Now()
	done := r.do(withFiles(1, "sleep 1.2; touch $OUT/file")) // A running job is not idleness.
	r.seeOff(termsWith(store), store, done.Output)
	if _, ok := store.File(done.Output.Sum); !ok || time.Since(began) < 1200*time.Millisecond+idle {
		t.Errorf("it left after %v, and its done was %+v", time.Since(began), done)
	}
}
