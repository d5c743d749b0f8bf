package plan

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/timeline"
	tt "github.com/evalbroker/evalbroker/broker/internal/timeline/timelinetest"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A load is jobs that have yet to run, and how long each takes.
type load struct {
	jobs  []tt.Job
	takes []time.Duration
}

const failsOnce = "meta.eb.retries=1"

func randomLoad(seed uint64) (l load) {
	random, arrived := rand.New(rand.NewPCG(seed, 0)), 0.0
	for i := range 600 {
		headers := []string{"meta.tenant=" + []string{"heavy", "light", "light", "capped"}[random.IntN(4)]}
		sometimes := func(oneIn int, header string) {
			if random.IntN(oneIn) == 0 {
				headers = append(headers, header)
			}
		}
		sometimes(8, "meta.priority=1")
		sometimes(10, "meta.delay=20s")
		sometimes(10, "meta.needs.gpu=1")
		sometimes(10, "meta.eb.concurrency=db=2")
		sometimes(20, failsOnce)
		sometimes(3, fmt.Sprint("meta.needs.cpu=", 1+random.IntN(4)))
		if i%5 == 0 || random.IntN(5) == 0 { // a job arrives with the one that it comes after
			arrived += 4 * random.ExpFloat64()
		} else {
			sometimes(5, fmt.Sprint("meta.after=", i-1))
		}
		l.jobs = append(l.jobs, tt.Job{ID: strconv.Itoa(i), Headers: strings.Join(headers, " "), Arrived: arrived})
		l.takes = append(l.takes, time.Duration((1+15*random.ExpFloat64())*1e6)*time.Microsecond)
	}
	return l
}

// runInCore runs a load in a broker's core, on so many times three small workers and a large one.
func (l load) runInCore(t *testing.T, scheduling config.Scheduling, times int) (history []tt.Job, workers []api.Worker) {
	cfg, now := config.Default(), tt.At(0)
	cfg.Scheduling, cfg.Workers.MaxLiveness = scheduling, 1_000_000
	c := core.New(cfg, zerolog.Nop(), now)
	c.Recover(now)
	for i := range 4 * times {
		init := protocol.Init{HWGroup: "g", Instance: "i", Name: fmt.Sprint("w", i), Slots: 2, Resources: map[string]protocol.Amount{"cpu": 2 * protocol.One}}
		if i >= 3*times {
			init.Slots, init.Resources["cpu"], init.Units = 4, 8*protocol.One, map[string][]string{"gpu": {"a", "b"}}
		}
		c.FromWorker(init.Name, init.Frames(), "")
	}
	var events timeline.Agenda[func()]
	history = append(history, l.jobs...)
	for i, j := range l.jobs {
		events.Add(tt.At(j.Arrived).UnixNano()+int64(i), func() {
			c.Submit(protocol.Eval{ID: j.ID, Headers: strings.Fields(j.Headers)}, func(err error) {
				if err != nil {
					t.Fatal(err)
				}
			})
		})
	}
	start := func(worker string, run protocol.Run) {
		i, _ := strconv.Atoi(run.ID)
		at := now.Sub(tt.At(0)).Seconds()
		done := protocol.Done{ID: run.ID, Token: run.Token, Status: protocol.StatusOK}
		if history[i].Attempts == nil && strings.Contains(history[i].Headers, failsOnce) {
			done.Status = protocol.StatusFailed
		}
		history[i].Attempts = append(history[i].Attempts, tt.Attempt{Worker: worker, Start: at, End: at + l.takes[i].Seconds(), Units: run.Units})
		events.Add(now.Add(l.takes[i]).UnixNano(), func() { c.FromWorker(worker, done.Frames(), "") })
	}
	for events.Next() != timeline.Never || c.Overview().Queued > 0 {
		now = now.Add(max(min(c.Idle(), time.Duration(events.Next()-now.UnixNano())), 0))
		c.Advance(now)
		for events.Next() <= now.Add(time.Microsecond).UnixNano() {
			events.Take()()
		}
		for more := true; more; {
			c.Settle()
			if more = c.Batch() != nil; more {
				c.Committed(nil)
			}
		}
		for _, m := range c.Output().ToWorkers {
			message, _ := protocol.ParseToWorker(m.Frames)
			if run, ok := message.(protocol.Run); ok {
				start(m.Peer, run)
			}
		}
		c.Output().Reset()
	}
	workers, _ = c.Workers("", "", 1000)
	return history, workers
}

// The replay has only the scheduler in common with the core, so this holds the rest of it to what the core does.
func TestAReplayAgreesWithTheCore(t *testing.T) {
	for seed := range uint64(3) {
		l, q := randomLoad(seed), question(4, 8, 12)
		q.Scheduling.Tenants = []config.Tenant{{Name: "heavy", Weight: 3}, {Name: "capped", MaxRunning: 5}}
		var recorded []tt.Job
		recorded, q.Known = l.runInCore(t, q.Scheduling, 2)
		for _, predicted := range answer(t, q, recorded...).Fleets {
			history, _ := l.runInCore(t, q.Scheduling, predicted.Workers/4)
			got, want := predicted.Waits, answer(t, question(1), history...).Recorded.Waits
			t.Logf("seed %d, %d workers: the replay gives %+v, and the core %+v", seed, predicted.Workers, got, want)
			if math.Abs(got.P95Seconds-want.P95Seconds) > 0.05*want.P95Seconds || got.Jobs != len(l.jobs) {
				t.Error("they are more than 5% apart")
			}
		}
	}
}
