package sim

import (
	"flag"
	"maps"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const (
	defaultSeeds  = 200
	soakSeeds     = 2000
	shownFailures = 40
)

var (
	seedsFlag = flag.Uint64("seeds", defaultSeeds, "simulate the seeds from 1 to this")
	seedFlag  = flag.Uint64("seed", 0, "simulate only this seed, and print its trace")
)

// exercised is what the seeds together must have done, or they prove nothing about it.
var exercised = []string{
	"crash", "crash while sending", "crash with a commit that landed", "crash with a commit that did not land",
	"failed commit that landed", "failed commit that did not land", "slow commit", "pause",
	"clean stop", "stop with a failing store",
	"cut connection", "dark connection", "late messages", "lost message", "lost dispatch", "undeliverable dispatch",
	"broken worker", "killed worker", "frontend outage", "probe that failed", "error while the frontend is down",

	"recodex back-off", "done before init", "dropped done", "namesakes", "no description", "unknown current_job",
	"claim after a restart", "claim after a reconnect",
	"repeated done", "repeated init", "cancelled attempt", "bye", "changed capacity", "units", "several jobs on a worker",
	"fetched input", "copied output", "damaged output", "dropped output", "lent slot", "nested outcome",

	"worker of the first release", "answered ask", "done that was read and not recorded", "slot taken back", "abandoned wait",

	"heartbeat behind a large message", "init behind a large message", "quiet worker whose bytes are moving", "hang-up during a large job",
	"worker that floods its own link", "init that crosses a large job", "silence during a large job",
	"run that takes longer than the liveness window", "done that takes longer than the liveness window",
	"worker that is broken from the start", "native worker that fails at once", "ReCodEx worker that fails at once",
	"fault in a worker's surroundings", "job handed back", "job that kills its worker", "job that shuts its worker down",
	"good job that outlasts a broken worker", "good job that outlasts a killer beside it",
	"unlike workers", "latecomers beside steady streams", "latecomer whose tenant is busy in another pool", "latecomer that needs a whole worker",

	"archive that hangs", "failed write of the archive that landed", "failed write of the archive that did not land",
	"crash with a write of the archive that landed", "crash with a write of the archive that did not land", "failed look-up",
	"recalled run", "forgotten run", "run that is archived again", "latest of several runs", "slim run in the store",
	"run that comes back to the store", "job that waited for the archive", "verdicts behind a look-up",

	"accept", "repeated live ID", "conflicting ID", "resubmitted ID", "malformed job", "submit over HTTP",
	"reject for a limit", "reject for the store", "reject when frozen", "reject for want of a worker",
	"dispatch after dependencies", "dispatch in a reservation", "second attempt",
	"succeeded", "failed", "cancelled", "gave up", "timed out", "failed dependency", "failed after the grace", "quarantine",
	"repeated report", "parked report",

	"success after a retried failure", "retried timeout", "doubled back-off",
	"job that replaces another in its batch",
	"fleet that goes to zero", "demand that no worker meets", "job that waited for its worker", "wait for a worker that the config asks for", "rebuild",
	"job that uses up its retries, across a restart", "failure that retry_on leaves out, across a restart",
	"dispatch after a job that did not succeed, across a restart", "two jobs with a concurrency key", "waits for its key, across a restart",
	"job that waited for its time, across a restart", "once, for a finished ID, across a restart",
	"job that waited for a worker in vain, across a restart", "dispatch with a rebuilt input, across a restart",
	"waits for its dependencies", "waits for its time", "waits for its back-off", "waits for a worker to connect", "waits for a rebuild",
	"job with files", "job with limits", "reject for a missing file",
	"output handed over", "worker that leaves after handing an input over",
	"native worker that crashes under each job", "good job that outlasts a worker that crashes",

	"job held ahead", "start from the line", "done that waits for the next", "job given back",
	"job that runs after it was given back", "tenants that share a line",

	"operator: cancel", "operator: retry", "operator: priority", "operator: drain", "operator: resume", "operator: pause",
	"operator: freeze", "operator: reserve", "operator: renew", "operator: release", "operator: replay", "operator: discard",
	"operator: not stored", "views", "only the broker's faults", "outputs expired",
}

// rare is the same for what a few hundred seeds may miss by chance.
var rare = []string{
	"back-off, across a restart", "failed rebuild", "once, after the history has forgotten", "input from the file store",
	"job that uses up its free attempts", "line behind a long job", "job that is cancelled in line", "job that is lost in line",
	"recall for a pause", "recall for a drain", "recall for a stop", "recall for a reservation",
	"recall for a higher priority", "recall for a change of its priority",
}

func TestSimulation(t *testing.T) {
	if *seedFlag != 0 {
		if err := newWorld(*seedFlag, os.Stdout).run(); err != nil {
			t.Fatalf("seed %d: %v", *seedFlag, err)
		}
		return
	}
	defer debug.SetGCPercent(debug.SetGCPercent(800)) // a world is small, and makes much garbage
	seen, failures := simulate(*seedsFlag)
	for _, seed := range slices.Sorted(maps.Keys(failures)) {
		t.Errorf("seed %d: %v\n\treplay: go test ./broker/internal/sim -run TestSimulation -seed %[1]d", seed, failures[seed])
	}
	if t.Failed() || *seedsFlag < defaultSeeds {
		return
	}
	required := exercised
	if *seedsFlag >= soakSeeds {
		required = slices.Concat(exercised, rare)
	}
	for _, what := range required {
		if seen[what] == 0 {
			t.Errorf("no seed exercised %q", what)
		} else {
			t.Logf("%9d %s", seen[what], what)
		}
	}
}

// simulate takes seeds in order, so the lowest that fails is always among the failures.
func simulate(seeds uint64) (seen map[string]int, failures map[uint64]error) {
	seen, failures = map[string]int{}, map[uint64]error{}
	var (
		last    atomic.Uint64
		mu      sync.Mutex
		running sync.WaitGroup
	)
	for range runtime.GOMAXPROCS(0) {
		running.Go(func() {
			for enough := false; !enough; {
				seed := last.Add(1)
				if seed > seeds {
					return
				}
				w := newWorld(seed, nil)
				err := w.run()
				mu.Lock()
				for what, times := range w.seen {
					seen[what] += times
				}
				if err != nil {
					failures[seed] = err
				}
				enough = len(failures) >= shownFailures
				mu.Unlock()
			}
		})
	}
	running.Wait()
	return seen, failures
}

func TestASeedIsDeterministic(t *testing.T) {
	trace := func(seed uint64) []string {
		var text strings.Builder
		if err := newWorld(seed, &text).run(); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		return strings.Split(text.String(), "\n")
	}
	if *seedFlag != 0 {
		t.Skip("one seed is being replayed")
	}
	var previous []string
	for seed := uint64(1); seed <= max(*seedsFlag/40, 2); seed++ {
		first, second := trace(seed), trace(seed)
		for i := range first {
			if i >= len(second) || first[i] != second[i] {
				t.Fatalf("seed %d ran in two ways:\n%s\n%s", seed, first[i], second[min(i, len(second)-1)])
			}
		}
		if slices.Equal(first, previous) {
			t.Fatalf("the seeds %d and %d ran alike", seed-1, seed)
		}
		previous = first
	}
}
