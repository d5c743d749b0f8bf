package demo

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

var demoWorkers = map[string]string{
	"lab-1":   "--header env=c --header env=python --slots 4 --resource cpu=4 --resource memory=8GiB",
	"lab-2":   "--header env=c --header env=python --slots 4 --resource cpu=4 --resource memory=8GiB",
	"lab-3":   "--header env=c --header env=java --slots 2 --resource cpu=2 --resource memory=4GiB",
	"big-1":   "--header env=java --header env=python --slots 6 --resource cpu=8 --resource memory=32GiB",
	"gpu-1":   "--hwgroup gpu --header env=cuda --slots 2 --resource cpu=4 --units gpu=0,1",
	"spare-1": "--header env=c --slots 2 --resource cpu=2",
}

const (
	demoTick   = 500 * time.Millisecond
	demoPeriod = 120 // ticks in which the load rises and falls, and spare-1 dies and returns
)

func serveDemo(ctx context.Context, fleet *localFleet, out io.Writer) error {
	for name, flags := range demoWorkers {
		if err := fleet.startWorker(name, strings.Fields(flags)...); err != nil {
			return err
		}
	}
	tick := time.NewTicker(demoTick)
	defer tick.Stop()
	for joined := 0; joined < len(demoWorkers); <-tick.C {
		var err error
		if joined, err = fleet.counter(ctx, "worker-count"); err != nil {
			return err
		}
	}
	fmt.Fprintf(out, "The dashboard is at %s\n\nTo point other commands at this broker:\n"+
		"  export EVALBROKER_URL=%[1]s EVALBROKER_BROKER=%s EVALBROKER_EVENTS=%s\n\nCtrl-C stops everything and cleans up.\n",
		fleet.url, fleet.clients, fleet.events)
	load := courseLoad{fleet: fleet}
	for n := 0; ; n++ {
		if err := load.step(ctx, n%demoPeriod); err != nil {
			return err
		}
		select {
		case <-tick.C:
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *localFleet) counter(ctx context.Context, name string) (int, error) {
	stats, err := f.client.Stats(ctx)
	if err != nil {
		return 0, err
	}
	for _, stat := range stats {
		if stat.Name == name {
			return strconv.Atoi(stat.Value)
		}
	}
	return 0, fmt.Errorf("the broker has no counter %s", name)
}

// A courseLoad makes up the jobs of a few courses.
type courseLoad struct {
	fleet *localFleet
	made  int
}

func (l *courseLoad) step(ctx context.Context, phase int) error {
	switch phase {
	case demoPeriod / 2:
		l.fleet.kill("spare-1")
	case demoPeriod * 3 / 4:
		if err := l.fleet.startWorker("spare-1", strings.Fields(demoWorkers["spare-1"])...); err != nil {
			return err
		}
	}
	// The queue stays short even if the visitor pauses the broker and walks away.
	if queued, err := l.fleet.counter(ctx, "queued-jobs"); err != nil || queued > 300 {
		return err
	}
	// The demo goes on after a rejection, which the visitor may cause with a freeze.
	return l.fleet.client.SubmitAll(ctx, l.arrivals(phase), func(int, string, error) {})
}

func (l *courseLoad) arrivals(phase int) (jobs []client.Job) {
	busy := 1 + math.Sin(2*math.Pi*float64(phase)/demoPeriod) // 0 to 2
	for range int(busy + rand.Float64() + 0.3) {
		jobs = append(jobs, l.solution())
	}
	if phase == 0 {
		batch := fmt.Sprint("re-evaluation-", l.made)
		for range 40 {
			job := l.job("reference", "c", taskGrade, 3, "re-evaluation")
			job.Options.Priority, job.Options.Batch = -10, batch
			jobs = append(jobs, job)
		}
	}
	if phase%8 == 2 {
		job := l.job("training", "cuda", taskGrade, 6, "machine-learning")
		job.Options.Needs["gpu"] = protocol.One
		jobs = append(jobs, job)
	}
	if phase%24 == 1 {
		jobs = append(jobs, l.pipeline()...)
	}
	return jobs
}

func (l *courseLoad) solution() client.Job {
	course := [][2]string{{"algorithms", "c"}, {"algorithms", "python"}, {"programming-1", "python"}, {"compilers", "java"}}[rand.N(4)]
	job := l.job("student", course[1], taskGrade, 2.5, course[0])
	switch l.made % 20 {
	case 3, 14:
		job.Payload[0] = taskFail
	case 7:
		job.Payload[0] = taskFlaky
	case 11:
		job.Options.Priority = 10
	case 17:
		job.Options.Needs = map[string]protocol.Amount{"cpu": 2 * protocol.One, "memory": protocol.One << 31}
	}
	return job
}

// pipeline compiles once, tests on whichever workers are free, and scores.
func (l *courseLoad) pipeline() []client.Job {
	compile, score := l.job("compile", "c", taskBuild, 2, "compilers"), l.job("score", "python", taskGrade, 1, "compilers")
	jobs := []client.Job{compile}
	for range 4 {
		test := l.job("test", "c", taskBuild, 2, "compilers")
		test.Options.After = []string{compile.ID}
		jobs, score.Options.After = append(jobs, test), append(score.Options.After, test.ID)
	}
	return append(jobs, score)
}

func (l *courseLoad) job(kind, env, task string, seconds float64, tenant string) client.Job {
	l.made++
	length := time.Duration(seconds * (0.5 + rand.Float64()) * float64(time.Second)).Round(100 * time.Millisecond)
	job := newJob(fmt.Sprintf("%s_%04d", kind, l.made), env, task, length)
	job.Options = protocol.Options{Tenant: tenant, Timeout: time.Minute, Needs: map[string]protocol.Amount{"cpu": protocol.One}}
	return job
}
