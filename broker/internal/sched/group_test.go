package sched

import (
	"fmt"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

func withMemory(amount protocol.Amount, headers ...string) protocol.Init {
	return protocol.Init{Instance: "i", Headers: headers, Resources: amounts{"memory": amount * protocol.One}}
}

func needing(memory protocol.Amount) Ask { return Ask{Needs: amounts{"memory": memory * protocol.One}} }

func TestTimeOnOtherWorkersDoesNotCount(t *testing.T) {
	for name, c := range map[string]struct {
		rare, common protocol.Init
		few, many    Ask // for the rare worker, and for the common ones
	}{
		"headers":            {withMemory(8, "env=gpu"), withMemory(8, "env=c"), Ask{Headers: []string{"env=gpu"}}, Ask{Headers: []string{"env=c"}}},
		"one worker has all": {withMemory(8, "env=gpu"), withMemory(8), Ask{Headers: []string{"env=gpu"}}, Ask{}},
		"much more memory":   {withMemory(256), withMemory(8), needing(100), needing(1)},
		"a little more":      {withMemory(15), withMemory(10), needing(14), needing(9)},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFarm(config.Tenant{Name: "b", Weight: 2})
			f.hireLike(1, c.rare)
			f.hireLike(16, c.common)
			f.floodAsk("a", time.Second, c.many)
			f.floodAsk("b", time.Second, c.few)
			f.run(2 * time.Minute)
			first := f.submitAsk("a", time.Second, c.few)
			if f.run(10 * time.Second); first.use == nil {
				t.Fatal("a's job for the rare worker did not start")
			}
			f.floodAsk("a", time.Second, c.few)
			f.run(10 * time.Second)
			f.run(2 * time.Minute)
			f.expectRatio(t, "b on w1", "a on w1", 2)
		})
	}
}

func TestMoreClassesGiveATenantNoMoreTime(t *testing.T) {
	f := newFarm()
	f.hire(4, "env=c", "env=go", "env=py")
	f.hire(4, "env=c", "env=go")
	f.hire(4, "env=c", "env=py")
	for _, env := range []string{"env=c", "env=go", "env=py"} {
		f.flood("a", time.Second, env)
	}
	f.flood("b", time.Second, "env=c")
	f.run(2 * time.Minute)
	f.expectRatio(t, "a", "b", 1)
}

func TestARetryDoesNotWaitForTimeOnTheWorkerThatItShuns(t *testing.T) {
	f := newFarm()
	f.hire(1, "host=1")
	f.hireLike(1, protocol.Init{Instance: "i", Slots: 8})
	f.flood("a", time.Second)
	f.flood("b", time.Second, "host=1")
	f.run(time.Minute)
	retry := &farmJob{queue: f.Open(Ask{Shun: []string{"w2"}}, "a", 0)}
	f.jobs[1] = retry
	f.Add(retry.queue, 1)
	if f.run(2 * time.Second); retry.use == nil {
		t.Error("the retry did not start")
	}
}

func TestACappedTenantsOlderJobGoesFirstOnAnotherWorker(t *testing.T) {
	f := newFarm(config.Tenant{Name: "a", MaxRunning: 1})
	f.hire(1, "env=c")
	f.hire(1, "env=go")
	f.flood("a", time.Second, "env=c")
	f.run(time.Second)
	other := f.submit("a", time.Second, "env=go")
	if f.run(25 * time.Second); other.use == nil {
		t.Error("later jobs kept passing it")
	}
}

func TestMatchesAreASumOfWorkersAndJobs(t *testing.T) {
	const hosts = 200
	for _, workersFirst := range []bool{true, false} {
		f := newFarm()
		hire := func() {
			for i := range hosts {
				f.hireLike(1, withMemory(protocol.Amount(5000+i), "env=c", fmt.Sprint("host=", i)))
			}
		}
		if workersFirst {
			hire()
		}
		for i := range 5000 {
			ask := needing(protocol.Amount(1 + i))
			ask.Headers = []string{"env=c", fmt.Sprint("hwgroup=|x", i%100)}
			f.submitAsk(fmt.Sprint("t", i), time.Second, ask)
		}
		for i := range hosts {
			host := []string{fmt.Sprint("host=", i)}
			f.submitAsk("", time.Second, Ask{Headers: host})
			f.submitAsk("", time.Second, Ask{Prefer: host})
		}
		if !workersFirst {
			hire()
		}
		// Each pool is in the group of its host, and in that of all hosts.
		if got := f.Matches(); got > 2*hosts {
			t.Errorf("there are %d matches, want at most %d", got, 2*hosts)
		}
		if classes, _ := f.Size(); classes > 2000 {
			t.Errorf("there are %d classes, want at most 2000", classes)
		}
	}
}
