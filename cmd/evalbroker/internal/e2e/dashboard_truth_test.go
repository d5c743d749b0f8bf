package e2e

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// These tests are of moments at which a page could mislead.

// restartNoise is what Chromium logs while a broker is down.
var restartNoise = []string{"net::ERR_", "status of 503"}

func TestDashboardTellsOfFailures(t *testing.T) {
	r := startDashboardRig(t, "")
	r.submit("early", "exit 1")
	r.submit("good", "true", "meta.eb.after_any=early")
	r.await("good", protocol.Succeeded)
	r.submit("stubborn", "exit 1", "meta.eb.retries=33", "meta.eb.retry_on=failed", "meta.eb.backoff=0s")
	r.await("stubborn", protocol.Failed)
	r.Restart()
	r.pause(true)
	r.submit("verbose", `for i in $(seq 60); do echo "harmless line $i of the compiler's log"; done >&2; echo fatal: no main >&2; exit 1`, "meta.priority=-1")
	for i := range 18 {
		r.submit(fmt.Sprint("quick-", i), "exit 1")
	}
	r.submit("tomorrow", "true", "meta.delay=1d")
	d := openDashboard(t, r.URL, "job?id=verbose")
	d.see("[aria-label='Why it waits']", "Estimated start None. The broker is paused.")
	r.pause(false)
	d.see("[aria-label=Message]", "exit status 1: …", "fatal: no main")
	d.until(`() => {
		const box = document.querySelector("[aria-label=Message] .scroll"), text = box.firstChild;
		return text.offsetHeight > box.offsetHeight && Math.abs(text.getBoundingClientRect().bottom - box.getBoundingClientRect().bottom) < 2;
	}`)

	d.visit("job?id=good")
	d.see("[aria-label='Comes after']", "early failed")
	d.visit("job?id=stubborn")
	d.see("[aria-label=Timeline]", "32 of 34 attempts", "dropped the record of 2 attempts")

	d.visit("overview?period=10m")
	d.see(".tile", "Succeeded 1 last 10 minutes 4.5% of outcomes")
	d.see(".tile", "Failed 21 last 10 minutes")
	d.see(".tile", "Queued 1 none is due yet")
	d.until(`() => document.querySelector("[aria-label=Throughput] .good .line").getBBox().height > 0`) // from before the restart

	d.press("Failures")
	d.see("[aria-label='Failed jobs'] tbody tr:first-child", "verbose", "exit status 1: … fatal: no main")
	d.press("Next")
	d.see("tbody", "early")
	r.pause(true)
	d.press("Retry early")
	d.confirm("Retry")
	d.see("[aria-label='Failed jobs']", "Nothing is left on this page")
	if out := r.Run("jobs", "--id", "verbose").Stdout; !strings.Contains(out, "fatal: no main") {
		t.Errorf("the command's list lacks the end of the message: %s", out)
	}
}

func TestDashboardTellsOfWorkers(t *testing.T) {
	r := startDashboardRig(t, "workers: {ping_interval: 250ms, max_liveness: 8}\n")
	hang := func(ctx context.Context, _ protocol.Run) (protocol.Status, string) {
		<-ctx.Done()
		return protocol.StatusOK, ""
	}
	last := (&ReCodExWorker{Name: "z-last", Headers: []string{"env=z"}, Do: hang}).Start(t, r.Workers)
	for _, name := range []string{"a", "b", "c", "d", "twin", "twin"} {
		(&ReCodExWorker{Name: name}).Start(t, r.Workers)
	}
	r.AwaitStat("worker-count", 8)
	r.submit("endless", "", "env=z", "meta.timeout=50ms")
	d := openDashboard(t, r.URL, "overview", restartNoise...)
	d.see("[aria-label=Workers] tbody tr:first-child", "z-last stuck")
	r.submit("behind", "", "env=z")
	d.visit("job?id=behind")
	d.see("[aria-label='Why it waits']", "1 × stuck", "None. Each worker that could take it is stuck")
	d.press("Workers")
	d.see("tr", "z-last", "stuck", "cannot be interrupted", "endless timed out")
	if out := r.Run("workers").Stdout; !strings.Contains(out, `It is stuck on the job "endless", which has timed out.`) {
		t.Errorf("the command's list lacks the whole reason: %s", out)
	}
	d.press("Drain twin")
	d.see("dialog", "2 connected workers have this name")
	d.confirm("Close")

	d.until(`() => (document.querySelector("[aria-label='Drain z-last']").focus(), true)`)
	last.Kill()
	d.see("[aria-label=Departed] tr", "z-last", "dead")
	if d.is(showsTexts, "[aria-label=Connected]", "z-last") || !d.focusIsOn("z-last") {
		t.Error("want the row, and the focus, only under Departed")
	}

	r.Run("reserve", "exam", "--worker", "d", "--ttl", "1h")
	d.visit("overview")
	d.see("[aria-label=Workers] tbody tr:nth-child(1)", "z-last dead")
	d.see("[aria-label=Workers] tbody tr:nth-child(2)", "d reserved: exam")
	d.press("Workers")

	gate, open := newGate(t)
	r.submit("long", gate, "env=c")
	r.await("long", protocol.Running)
	d.press("Drain w1")
	d.confirm("Drain")
	d.see("tr", "w1", "draining", "long")
	r.submit("next", "true", "env=c")
	d.visit("job?id=next")
	d.see("[aria-label='Why it waits']", "No capable worker takes jobs", "1 × draining")
	d.visit("queues")
	d.see("[aria-label=Classes] tr", "env=c", "0 of 1")

	r.worker.Signal(syscall.SIGSTOP)
	r.Restart()
	d.visit("workers")
	d.see("[aria-label='Not connected yet'] tr", "w1", "long")
	d.see("[aria-label=Departed] tr", "z-last", "dead", "env=z")
	r.worker.Signal(syscall.SIGCONT)
	d.see("[aria-label=Connected] tr", "w1", "draining", "long")
	open()
	d.see("[aria-label=Connected] tr", "w1", "drained, and safe to stop")
}

// A worker fails each job at once, so all of the waiting lies between attempts.
func TestDashboardTellsOfAFailingWorkerAndItsWaits(t *testing.T) {
	t.Parallel()
	r := dashboardRig{Broker: StartBroker(t, "")}
	var mended atomic.Bool
	(&ReCodExWorker{Name: "flaky", Do: func(context.Context, protocol.Run) (protocol.Status, string) {
		if mended.Load() {
			return protocol.StatusOK, ""
		}
		return protocol.StatusInternalError, "no sandbox"
	}}).Start(t, r.Workers)
	r.AwaitStat("worker-count", 1)
	ids := []string{"a", "b"}
	for _, id := range ids {
		r.submit(id, "", "meta.eb.retries=50")
	}
	d := openDashboard(t, r.URL, "overview?period=10m")
	d.see("[aria-label=Workers] tr", "flaky failing")
	mended.Store(true)

	var waited time.Duration
	for _, id := range ids {
		r.await(id, protocol.Succeeded)
		job := r.job(id)
		from := job.SubmittedAt
		for _, a := range job.Attempts {
			waited, from = waited+a.StartedAt.Sub(from), a.EndedAt
		}
	}
	d.see("[aria-label=Workers] tr", "flaky idle")
	trend, err := r.API().Trend(Context(t), "10m")
	must(t, err)
	if got := trend.Total; got.Started != len(ids) || math.Abs(got.WaitedSeconds-waited.Seconds()) > 0.01 {
		t.Errorf("the jobs waited %v before and between their attempts, and the trend has %+v", waited, got)
	}
	d.see(".tile", "Succeeded 2")
	d.until(`mean => {
		const shown = document.querySelector("[aria-label='Waiting time'] header").innerText.match(/([\d.]+)(m?)s on average/);
		return shown && Math.abs(shown[1] / (shown[2] ? 1000 : 1) - mean) <= 0.05 * Math.max(1, mean);
	}`, fmt.Sprint(trend.Total.WaitedSeconds/2))
}

func TestDashboardSaysWhyReportsFail(t *testing.T) {
	var status atomic.Int32 // with 0, it hangs
	status.Store(http.StatusBadRequest)
	frontend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if _ = req.ParseForm(); status.Load() == 0 {
			<-req.Context().Done()
			return
		}
		w.WriteHeader(int(status.Load()))
	}))
	t.Cleanup(frontend.Close)
	r := startDashboardRig(t, "notifier: {address: '"+frontend.URL+"', timeout: 500ms}\n")
	r.submit("graded", "true")
	d := openDashboard(t, r.URL, "overview")
	d.see(".banner", "Reports are failing", "answered 400")
	d.press("Show reports")
	d.see("tr", "graded", "failing", "answered 400", "notifier.password")
	for _, command := range []string{"status", "reports"} {
		if out := r.Run(command).Stdout; !strings.Contains(out, "answered 400") {
			t.Errorf("%s does not give the cause: %s", command, out)
		}
	}
	status.Store(0)
	d.see("tr", "graded", "failing", "no answer within notifier.timeout")
	status.Store(http.StatusOK)
	d.see("main", "No report waits")
	d.gone(".banner")
}
