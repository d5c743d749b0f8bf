package e2e

import (
	"context"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func TestALoneJobPassesABurst(t *testing.T) {
	t.Parallel()
	const gap = 2 * time.Second
	d := startJobDesk(t, fmt.Sprint("scheduling: {burst_gap: ", gap, "}"))
	w, ends := d.startHeldWorker("w")
	d.submitMany("bulk-", 2000, "")
	last := d.job("bulk-1999")
	Eventually(t, "the burst to end", func() bool { return time.Since(last.SubmittedAt) > gap })
	d.submit("lone", "")
	if lone := d.job("lone"); lone.Tenant == last.Tenant || lone.Waiting.Position != 1 {
		t.Errorf("the lone job has the tenant %s and waits as %+v", lone.Tenant, lone.Waiting)
	}
	ends <- protocol.StatusOK
	Eventually(t, "a second job to start", func() bool { return len(w.Ran()) == 2 })
	if got := w.Ran(); !slices.Equal(got, []string{"bulk-0", "lone"}) {
		t.Errorf("the worker ran %q", got)
	}
}

func TestTenantsShareWorkerTimeByWeight(t *testing.T) {
	t.Parallel()
	// A tenant also pays for the commit before a start, which an attempt's times leave out.
	d := startJobDesk(t, "store: {engine: memory}\nscheduling: {tenants: [{name: heavy, weight: 2}]}")
	d.StartWorker("w1", "--slots", "2")
	d.StartWorker("w2")
	d.pause(true)
	d.submitMany("light-", 500, "sleep 0.04", "meta.tenant=light")
	d.submitMany("heavy-", 500, "sleep 0.02", "meta.tenant=heavy")
	d.pause(false)
	d.expect("heavy-399", protocol.Succeeded, "")
	d.pause(true)
	worked := map[string]float64{}
	for _, tenant := range []string{"heavy", "light"} {
		for i := range 500 {
			job := d.job(fmt.Sprint(tenant, "-", i))
			if job.State == protocol.Queued {
				break
			}
			attempt := d.expect(job.ID, protocol.Succeeded, "").Attempts[0]
			worked[tenant] += attempt.EndedAt.Sub(attempt.StartedAt).Seconds()
		}
	}
	ratio := worked["heavy"] / worked["light"]
	if t.Logf("the ratio is %.3f", ratio); math.Abs(ratio/2-1) > 0.1 {
		t.Errorf("the tenants worked for %v seconds, want 2:1 within 10%%", worked)
	}
}

func TestPrioritiesRulesAndCaps(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, `scheduling: {rules: [{id: "reference_*", options: [priority=-10]}], tenants: [{name: small, max_queued: 1}]}`)
	w, ends := d.startHeldWorker("w")
	d.pause(true)
	d.submit("reference_1", "")
	d.submit("plain", "", "meta.tenant=small")
	d.submit("raised", "")
	d.submit("later", "", "meta.priority=100", "meta.delay=1h")
	d.submit("reference_2", "", "meta.priority=5")
	d.expectRejection("max_queued", "meta.tenant=small")
	d.expectRejection("meta.priority=high", "meta.priority=high")
	_, err := d.API().SetPriority(Context(t), "raised", 9)
	must(t, err)
	d.pause(false)
	want := []string{"raised", "reference_2", "plain", "reference_1"}
	for i := range want {
		Eventually(t, "the next job to start", func() bool { return len(w.Ran()) > i })
		ends <- protocol.StatusOK
	}
	if got := w.Ran(); !slices.Equal(got, want) {
		t.Errorf("the worker ran %q, want %q", got, want)
	}
}

func TestALargeJobRunsUnderAStreamOfSmallOnes(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "scheduling: {reserve_after: 500ms}")
	d.StartWorker("w", "--slots", "8", "--resource", "cpu=4")
	d.expectRejection("enough cpu", "meta.needs.cpu=5")
	// Until this job ends, the four CPUs cannot come free together by chance.
	gate, open := newGate(t)
	d.submit("first", gate, "meta.needs.cpu=1")
	d.submit("large", "true", "meta.needs.cpu=4")
	d.submitMany("small-", 3000, "sleep 0.1", "meta.needs.cpu=1") // more than Patience allows
	d.expect("small-0", protocol.Succeeded, "")
	Eventually(t, "the worker to be kept clear", func() bool { return len(d.worker("w").Running) == 1 })
	d.awaitReason("small-2999", "kept for a large job")
	open()
	large := d.expect("large", protocol.Succeeded, "")
	Eventually(t, "the stream to go on", func() bool {
		running := d.worker("w").Running
		return len(running) == 4 && d.job(running[0]).Attempts[0].StartedAt.After(large.Attempts[0].StartedAt)
	})
}

func TestABrokenWorkerFailsNoJobAndIsQuarantined(t *testing.T) {
	t.Parallel()
	f := StartFrontend(t)
	d := startJobDesk(t, f.YAML()+"store: {engine: memory}\nscheduling: {quarantine_for: 1h}")
	d.StartWorker("broken", "--", "sh", "-c", "exit 75")
	d.StartWorker("good-1", "--slots", "2", "--", "true")
	d.StartWorker("good-2", "--slots", "2", "--", "true")
	d.submitMany("j", 1000, "")
	Eventually(t, "every report", func() bool { return len(f.Reports()) > 1000 })
	succeeded := map[string]bool{}
	for _, r := range f.Reports() {
		if r.Status == "OK" {
			succeeded[r.Job] = true
		}
	}
	if state := d.worker("broken").State; len(succeeded) != 1000 || state != api.WorkerQuarantined {
		t.Errorf("%d jobs succeeded, and the broken worker is %s", len(succeeded), state)
	}
	if report := f.Await(""); !strings.Contains(report.Message, `"broken" is quarantined`) {
		t.Errorf("the error report is %+v", report)
	}
	d.Run("resume", "broken")
	if state := d.worker("broken").State; state != api.WorkerIdle {
		t.Errorf("after resume the worker is %s", state)
	}
}

func TestABrokenClassOfJobsSidelinesNoWorker(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "workers: {max_request_failures: 2}")
	for _, name := range []string{"w1", "w2"} {
		(&ReCodExWorker{Name: name, Do: func(context.Context, protocol.Run) (protocol.Status, string) {
			return protocol.StatusInternalError, "no such runtime"
		}}).Start(t, d.Workers)
	}
	d.AwaitStat("worker-count", 2)
	d.submitMany("j", 10, "")
	for i := range 10 {
		d.expect(fmt.Sprint("j", i), protocol.Failed, "no such runtime")
	}
	if a, b := d.worker("w1").State, d.worker("w2").State; a != api.WorkerIdle || b != api.WorkerIdle {
		t.Errorf("the workers are %s and %s", a, b)
	}
}

func TestUnitsAreInTheEnvironmentAndOutlastARestart(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	d.StartWorker("w", "--slots", "4", "--units", "gpu=0-2")
	const show = `; echo "<$EVALBROKER_UNITS_GPU>"`
	first, openFirst := newGate(t)
	second, openSecond := newGate(t)
	d.submit("two", "echo up >&3; "+first+show, "meta.needs.gpu=2")
	d.submit("one", "echo up >&3; "+second+show, "meta.needs.gpu=1")
	d.submit("next", "true"+show, "meta.needs.gpu=1")
	Eventually(t, "both jobs to reach the worker", func() bool { return len(d.job("two").Progress) > 0 && len(d.job("one").Progress) > 0 })
	d.Restart()
	d.awaitReason("next", "busy")
	openSecond()
	d.expect("one", protocol.Succeeded, "<2>")
	d.expect("next", protocol.Succeeded, "<2>")
	openFirst()
	d.expect("two", protocol.Succeeded, "<0,1>")
}

func TestResourcesChangeWhileJobsRun(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	file := WriteFile(t, "resources", "slots=4\ncpu=2\n")
	w := d.StartWorker("w", "--resources-file", file)
	resize := func(cpu protocol.Amount) {
		must(t, os.WriteFile(file, fmt.Appendf(nil, "slots=4\ncpu=%v\n", cpu), 0o600))
		w.Signal(syscall.SIGHUP)
		Eventually(t, "the broker to see the change", func() bool { return d.worker("w").Resources["cpu"] == cpu })
	}
	gate, open := newGate(t)
	d.submit("a", gate, "meta.needs.cpu=2")
	d.submit("b", gate, "meta.needs.cpu=1.5")
	d.awaitReason("b", "busy")
	resize(3500)
	d.await("b", protocol.Running)
	resize(1000)
	d.submit("c", "true", "meta.needs.cpu=1")
	if used := d.worker("w").Used["cpu"]; used != 3500 || d.job("c").State != protocol.Queued {
		t.Errorf("after the shrink %v CPUs are in use, and the new job is %s", used, d.job("c").State)
	}
	open()
	for _, id := range []string{"a", "b", "c"} {
		if job := d.expect(id, protocol.Succeeded, ""); len(job.Attempts) != 1 {
			t.Errorf("the attempts of %s are %+v", id, job.Attempts)
		}
	}
	if used := d.worker("w").Used["cpu"]; used != 0 {
		t.Errorf("%v CPUs are still in use", used)
	}
}

func TestTimeoutAndCancelKillTheJob(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	d.StartWorker("w")
	script, started, gone := newLastingJob(t)
	d.submit("cancelled", script)
	started()
	d.cancel("cancelled")
	gone()
	d.expect("cancelled", protocol.Cancelled, "")

	// The worker has one slot, so the next job shows that this one was killed.
	d.submit("slow", "sleep 600", "meta.timeout=300ms")
	d.submit("next", "true")
	if job := d.expect("slow", protocol.Failed, "timeout of 300ms"); len(job.Attempts) != 1 || job.Attempts[0].Status != "timed_out" {
		t.Errorf("the attempts are %+v", job.Attempts)
	}
	d.expect("next", protocol.Succeeded, "")
}

func TestAReservationIsASessionAcrossRestarts(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	d.StartWorker("other")
	flags := []string{"--header", "db=1", "--slots", "4"}
	w := d.StartWorker("w", flags...)
	r, err := d.API().Reserve(Context(t), api.ReservationRequest{Name: "s", Headers: []string{"db=1"}, TTL: "1h"})
	must(t, err)
	const session = "meta.reservation=s"
	log := WriteFile(t, "log", "")
	step := func(n int) {
		d.submit(fmt.Sprint("step-", n), fmt.Sprintf("printf '(%d' >> '%s'; sleep 0.05; printf ')' >> '%[2]s'; cat '%[2]s'", n, log), session)
	}
	d.submit("outsider", "true", "db=1")
	step(1)
	step(2)
	d.expect("step-2", protocol.Succeeded, "(1)(2)")
	w.Stop()
	step(3)
	d.Restart()
	step(4)
	d.StartWorker("w", flags...)
	if job := d.expect("step-4", protocol.Succeeded, "(1)(2)(3)(4)"); job.Worker != "w" {
		t.Errorf("the session went on on %s", job.Worker)
	}
	d.awaitReason("outsider", "reserved")
	if d.API().Release(Context(t), "s", "stale") == nil {
		t.Error("a stale token released the reservation")
	}
	must(t, d.API().Release(Context(t), "s", r.Token))
	d.expect("outsider", protocol.Succeeded, "")
	d.expectRejection("No reservation is named", session)
}

func TestAReservationEndsWithItsTimeOrItsWorker(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "workers: {grace: 2s}")
	w := d.StartWorker("w")
	reserve := func(name string) api.Reservation {
		r, err := d.API().Reserve(Context(t), api.ReservationRequest{Name: name, Worker: "w", TTL: "1h"})
		must(t, err)
		d.submit(name, "true", "meta.reservation="+name, "meta.delay=1h")
		return r
	}
	_, err := d.API().Renew(Context(t), "brief", reserve("brief").Token, "1ms")
	must(t, err)
	d.expect("brief", protocol.Failed, "expired")
	reserve("deserted")
	w.Stop()
	d.expect("deserted", protocol.Failed, "lost its worker")
}

func TestASessionKeepsItsOrderWhileAStepWaitsForAChild(t *testing.T) {
	t.Parallel()
	d := startJobDesk(t, "")
	d.StartWorker("w")
	_, err := d.API().Reserve(Context(t), api.ReservationRequest{Name: "s", Worker: "w", TTL: "1h"})
	must(t, err)
	d.pause(true)
	d.submit("first", "evalbroker submit --wait --reservation s 'echo child' > state", "meta.reservation=s")
	d.submit("second", "cat state", "meta.reservation=s")
	d.pause(false)
	d.expect("second", protocol.Succeeded, "child")
}
