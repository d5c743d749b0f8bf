package sched

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// A farm runs jobs on one-slot workers, in simulated time.
type farm struct {
	*Scheduler
	seq     uint64
	jobs    map[uint64]*farmJob
	running []*farmJob
	worked  map[string]time.Duration // by tenant, and by "TENANT on WORKER", since the last call of run
}

type farmJob struct {
	queue        *Queue
	takes, start time.Duration
	again        bool // another like it is submitted when it starts
	use          *Use
}

const farmStep = 10 * time.Millisecond

func newFarm(tenants ...config.Tenant) *farm {
	return &farm{Scheduler: New(config.Scheduling{Tenants: tenants}, nil), jobs: map[uint64]*farmJob{}}
}

func (f *farm) hire(workers int, headers ...string) {
	f.hireLike(workers, protocol.Init{Headers: headers})
}

func (f *farm) hireLike(workers int, init protocol.Init) {
	p := f.AddPool(registry.NewProfile(init))
	for range workers {
		f.seq++
		name := fmt.Sprint("w", f.seq)
		f.Move(NewMember(&registry.Worker{Name: name, Profile: p.Profile}, name), p)
	}
}

func (f *farm) submit(tenant string, takes time.Duration, headers ...string) *farmJob {
	return f.submitAsk(tenant, takes, Ask{Headers: headers})
}

func (f *farm) submitAsk(tenant string, takes time.Duration, ask Ask) *farmJob {
	f.seq++
	j := &farmJob{queue: f.Open(ask, tenant, 0), takes: takes}
	f.jobs[f.seq] = j
	f.Add(j.queue, f.seq)
	return j
}

// flood gives a tenant a backlog that never ends.
func (f *farm) flood(tenant string, takes time.Duration, headers ...string) {
	f.floodAsk(tenant, takes, Ask{Headers: headers})
}

func (f *farm) floodAsk(tenant string, takes time.Duration, ask Ask) {
	for range 20 {
		f.submitAsk(tenant, takes, ask).again = true
	}
}

func (f *farm) place() {
	for seq, use := f.Next(); use != nil; seq, use = f.Next() {
		j := f.jobs[seq]
		j.use, j.start, f.running = use, f.now, append(f.running, j)
		if j.again {
			f.submitAsk(j.queue.tenant.Name, j.takes, j.queue.ask).again = true
		}
	}
}

// run calls each function at each step.
func (f *farm) run(long time.Duration, each ...func()) {
	f.worked = map[string]time.Duration{}
	for range long / farmStep {
		for _, do := range each {
			do()
		}
		f.place()
		if f.SetTime(f.now + farmStep); f.now%time.Second == 0 {
			f.Tick()
		}
		f.running = slices.DeleteFunc(f.running, func(j *farmJob) bool {
			f.worked[j.queue.tenant.Name] += farmStep
			f.worked[j.queue.tenant.Name+" on "+j.use.Member.Worker.Name] += farmStep
			if f.now-j.start < j.takes {
				return false
			}
			f.Stop(j.use)
			f.Close(j.queue)
			return true
		})
	}
}

func (f *farm) expectRatio(t *testing.T, a, b string, want float64) {
	t.Helper()
	if got := float64(f.worked[a]) / float64(f.worked[b]); !(math.Abs(got/want-1) <= 0.1) {
		t.Errorf("%s worked for %v and %s for %v, want a ratio within 10%% of %v", a, f.worked[a], b, f.worked[b], want)
	}
}

func TestWorkerTimeFollowsWeightsWhateverTheJobsLengths(t *testing.T) {
	for _, takes := range [][2]time.Duration{{time.Second, time.Second}, {farmStep, 20 * time.Second}, {20 * time.Second, farmStep}} {
		f := newFarm(config.Tenant{Name: "a", Weight: 2})
		f.hire(4)
		f.flood("a", takes[0])
		f.flood("b", takes[1])
		f.run(10 * time.Minute)
		f.expectRatio(t, "a", "b", 2)
	}
}

func TestWorkersThatComeFreeTogetherAreShared(t *testing.T) {
	f := newFarm()
	f.flood("a", time.Hour)
	f.flood("b", time.Hour)
	f.hire(10)
	f.run(time.Second)
	f.expectRatio(t, "a", "b", 1)
}

func TestANewcomerIsNextButHasNoCreditForThePast(t *testing.T) {
	f := newFarm()
	f.hire(2)
	f.flood("old", time.Second)
	f.run(10*time.Minute + farmStep)
	lone := f.submit("new", time.Second)
	if got := lone.queue.Position(f.seq); got != 1 {
		t.Errorf("the newcomer's position is %d, want 1", got)
	}
	if f.run(time.Second); lone.use == nil {
		t.Error("the newcomer did not get a worker when both came free")
	}
	f.flood("new", time.Second)
	f.run(time.Minute)
	f.expectRatio(t, "old", "new", 1)
}

func TestAStreamOfNewcomersStarvesNoOne(t *testing.T) {
	const takes = 100 * time.Millisecond
	for _, every := range []time.Duration{takes, takes / 2} { // enough to fill the worker, and too many
		f := newFarm()
		f.hire(1)
		f.flood("old", takes)
		stream := func() {
			if f.now%every == 0 {
				f.submit(fmt.Sprint("new", f.seq), takes)
			}
		}
		f.run(10*time.Second, stream)
		if f.run(2*time.Minute, stream); f.worked["old"] == 0 {
			t.Errorf("with a newcomer each %v, the old tenant worked for %v", every, f.worked["old"])
		}
	}
}

func TestABusyPoolDoesNotHoldBackANewcomerToAnother(t *testing.T) {
	for _, env := range []string{"env=c", "env=go"} {
		f := newFarm()
		f.hire(16, "env=c")
		f.hire(1, "env=go")
		f.flood("env=c", time.Second, "env=c")
		f.flood("env=go", time.Second, "env=go")
		f.run(5 * time.Minute)
		f.flood("new", time.Second, env)
		f.run(time.Minute)
		f.expectRatio(t, env, "new", 1)
	}
}

func TestTheOnlyCapableWorkerIsSpared(t *testing.T) {
	f := newFarm()
	f.hire(1, "env=c", "env=go") // it has been free for longer
	f.hire(1, "env=c")
	common, rare := f.submit("", time.Second, "env=c"), f.submit("", time.Second, "env=go")
	if f.place(); common.use == nil || rare.use == nil {
		t.Errorf("the jobs have the workers %v and %v, want one each", common.use, rare.use)
	}
}

func TestIdleWorkersTakeTurns(t *testing.T) {
	f := newFarm()
	f.hire(2, "env=c")
	f.hire(1, "env=go")
	var got []string
	for range 6 {
		j := f.submit("", farmStep)
		f.run(farmStep)
		got = append(got, j.use.Member.Worker.Name)
	}
	if want := []string{"w1", "w2", "w3", "w1", "w2", "w3"}; !slices.Equal(got, want) {
		t.Errorf("the jobs went to %q, want %q", got, want)
	}
}

func TestPositionCountsTheJobsAhead(t *testing.T) {
	f := newFarm()
	f.hire(0, "env=c")
	f.hire(0, "env=go")
	f.Add(f.Open(Ask{Headers: []string{"env=c"}}, "", 1), 100)
	f.submit("", 0, "env=go")
	for want := 2; want < 5; want++ {
		if got := f.submit("", 0, "env=c").queue.Position(f.seq); got != want {
			t.Errorf("the position is %d, want %d", got, want)
		}
	}
}

func TestALongJobDoesNotRaiseThePriceOfThoseInLine(t *testing.T) {
	f := newFarm()
	f.hire(1)
	for range 32 {
		f.submit("a", time.Millisecond)
	}
	_, long := f.Next()
	for range 30 {
		if _, use := f.NextAhead(long.Member, func(uint64) bool { return true }); use == nil {
			t.Fatal("a job did not enter the line")
		}
	}
	account := long.accounts[0]
	f.SetTime(time.Second)
	f.Stop(long)
	f.NextAhead(long.Member, func(uint64) bool { return true })
	// That is its second, the first estimate for thirty jobs, and the new estimate for one.
	if most := 1 + 30*firstEstimate.Seconds() + account.tenant.typical.Seconds(); account.share > most+0.001 {
		t.Errorf("the tenant is charged %.2f s, and at most %.2f s is due", account.share, most)
	}
}
