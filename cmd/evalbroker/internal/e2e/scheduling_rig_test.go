package e2e

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// A jobDesk submits jobs to a broker, and checks what becomes of them.
type jobDesk struct {
	*Broker
	t      *testing.T
	client *client.Client
}

func startJobDesk(t *testing.T, yaml string) jobDesk {
	t.Helper()
	b := NewBroker(t, yaml)
	b.Env = append(b.Env, "EVALBROKER_STORE_MAX_LAG=30s") // so that a busy disk rejects no job
	b.Start()
	return jobDesk{b, t, b.Client()}
}

func (d jobDesk) submit(id, script string, headers ...string) {
	d.t.Helper()
	submitOverHTTP(d.t, d.Broker, id, script, headers...)
}

// submitMany submits the jobs PREFIX0, PREFIX1 and so on.
func (d jobDesk) submitMany(prefix string, count int, script string, headers ...string) {
	d.t.Helper()
	jobs := make([]client.Job, count)
	for i := range jobs {
		jobs[i] = client.Job{ID: fmt.Sprint(prefix, i), Headers: headers, Payload: []string{script}}
	}
	must(d.t, d.client.SubmitAll(Context(d.t), jobs, func(_ int, _ string, err error) { must(d.t, err) }))
}

func (d jobDesk) expectRejection(reason string, headers ...string) {
	d.t.Helper()
	_, err := d.client.Submit(Context(d.t), client.Job{Headers: headers, Payload: []string{"true"}})
	if err == nil || !strings.Contains(err.Error(), reason) {
		d.t.Errorf("a job with %q got %v, want a rejection with %q", headers, err, reason)
	}
}

// expect waits for a job's outcome, and checks its state and a part of its result or message.
func (d jobDesk) expect(id string, state protocol.State, text string) api.Job {
	d.t.Helper()
	got, err := d.client.Wait(Context(d.t), id)
	job := d.job(id)
	if err != nil || got.State != state || !strings.Contains(got.Result+got.Message, text) {
		d.t.Fatalf("want %s with %q, got %+v (%v), waiting %+v", state, text, job, err, job.Waiting)
	}
	return job
}

func (d jobDesk) job(id string) api.Job {
	d.t.Helper()
	job, err := d.API().Job(Context(d.t), id)
	must(d.t, err)
	return job
}

func (d jobDesk) await(id string, state protocol.State) api.Job {
	d.t.Helper()
	return awaitJobState(d.t, d.Broker, id, state)
}

func (d jobDesk) awaitReason(id, reason string) {
	d.t.Helper()
	Eventually(d.t, id+" to wait with the reason "+reason, func() bool {
		waiting := d.job(id).Waiting
		return waiting != nil && strings.Contains(waiting.Reason, reason)
	})
}

func (d jobDesk) worker(name string) api.Worker {
	d.t.Helper()
	workers, err := d.API().WorkersNamed(Context(d.t), name)
	must(d.t, err)
	return workers[len(workers)-1]
}

func (d jobDesk) pause(paused bool) {
	d.t.Helper()
	set := d.API().Resume
	if paused {
		set = d.API().Pause
	}
	_, err := set(Context(d.t))
	must(d.t, err)
}

func (d jobDesk) cancel(id string) {
	d.t.Helper()
	_, err := d.API().Cancel(Context(d.t), id, "")
	must(d.t, err)
}

// startHeldWorker starts a ReCodEx worker that ends one job for each value that it is sent.
func (d jobDesk) startHeldWorker(name string) (*ReCodExWorker, chan<- protocol.Status) {
	d.t.Helper()
	ends := make(chan protocol.Status, 1)
	w := &ReCodExWorker{Name: name, Do: func(ctx context.Context, _ protocol.Run) (status protocol.Status, _ string) {
		select {
		case status = <-ends:
		case <-ctx.Done():
		}
		return status, ""
	}}
	w.Start(d.t, d.Workers)
	d.AwaitStat("worker-count", 1)
	return w, ends
}

// newLastingJob returns a script that starts a child and waits for it, and functions
// that wait until the child has started, and until it is gone.
func newLastingJob(t *testing.T) (script string, started, gone func()) {
	path, pid := WriteFile(t, "pid", ""), 0
	started = func() {
		Eventually(t, "the job's child to start", func() bool {
			text, _ := os.ReadFile(path)
			pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
			return pid != 0
		})
	}
	gone = func() {
		started()
		Eventually(t, "the job's child to end", func() bool { return syscall.Kill(pid, 0) != nil })
	}
	return fmt.Sprintf("sleep 600 & echo $! > '%s'; wait", path), started, gone
}
