package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A dashboardRig is a broker with the worker w1, whose jobs are shell scripts.
type dashboardRig struct {
	*Broker
	worker *Process
}

func startDashboardRig(t *testing.T, yaml string) dashboardRig {
	t.Parallel()
	b := StartBroker(t, yaml)
	return dashboardRig{b, b.StartWorker("w1", "--header", "env=c", "--resource", "cpu=4")}
}

func (r dashboardRig) submit(id, script string, headers ...string) {
	r.t.Helper()
	_, err := r.API().Submit(Context(r.t), api.Submission{ID: id, Headers: headers, Payload: []string{script}})
	must(r.t, err)
}

func (r dashboardRig) job(id string) api.Job {
	r.t.Helper()
	job, err := r.API().Job(Context(r.t), id)
	must(r.t, err)
	return job
}

func (r dashboardRig) await(id string, state protocol.State) {
	r.t.Helper()
	Eventually(r.t, fmt.Sprintf("job %.40s to be %s", id, state), func() bool { return r.job(id).State == state })
}

func (r dashboardRig) pause(paused bool) {
	r.t.Helper()
	set := r.API().Resume
	if paused {
		set = r.API().Pause
	}
	_, err := set(Context(r.t))
	must(r.t, err)
}

func TestDashboardFollowsAJob(t *testing.T) {
	r := startDashboardRig(t, "")
	gate, open := newGate(t)
	d := openDashboard(t, r.URL, "overview", "status of 400", "status of 404")

	d.press("Submit a job")
	d.fill("id", "compile")
	d.fill("headers", "env=c\nmeta.priority=high")
	d.fill("payload", `echo compiling >&3; `+gate+`; echo 42 points; echo code > "$EVALBROKER_OUTPUT/a.out"`+"\n")
	d.press("Submit")
	d.see("dialog [role=alert]", "meta.priority", "whole number")
	d.fill("headers", " env=c \n\nmeta.tenant=algorithms\n")
	d.confirm("Submit")
	d.see(".heading", "compile", "running")
	d.see("[aria-label=Progress]", "compiling")

	r.submit("score", "true", "meta.after=compile")
	r.submit("other", "true", "env=c")
	d.visit("queues")
	d.see("[aria-label=Classes] tr", "env=c 1 1 1")
	d.see("[aria-label=Tenants] tr", "algorithms 0 1")
	d.see("[aria-label=Tenants]", "since the tenant last had no jobs")
	d.visit("job?id=other")
	d.see("[aria-label='Why it waits']", "Position 1 (next)", "Estimated start", "1 × busy")
	d.press("Change priority")
	d.fill("priority", "7")
	d.confirm("Save")
	d.see("[aria-label=Details]", "Priority 7")

	d.visit("job?id=score")
	d.see("[aria-label='Waits for']", "compile running")
	d.press("compile")
	d.see("[aria-label='Jobs that wait for it']", "score queued")
	open()
	d.see("[aria-label=Result]", "42 points")
	d.see("[aria-label=Timeline] li", "ok w1")
	d.see("[aria-label=Output]", r.job("compile").Output.Sum, "Held by w1")

	r.await("score", protocol.Succeeded)
	r.await("other", protocol.Succeeded)
	d.press("Overview")
	d.press("Last 10 minutes")
	d.see(".tile", "Succeeded 3 last 10 minutes")
	d.until(`() => document.querySelector("[aria-label=Throughput] .good .line").getBBox().height > 0`)
}

func TestDashboardFiltersCancelsAndRetries(t *testing.T) {
	frontend := StartFrontend(t)
	r := startDashboardRig(t, frontend.YAML())
	r.pause(true)
	for i := range 52 {
		r.submit(fmt.Sprintf("bulk-%02d", i), "true")
	}
	r.submit("exam", "true")
	d := openDashboard(t, r.URL, "jobs?state=queued")

	d.see("tbody", "bulk-00", "bulk-49")
	d.press("Next")
	d.see("tbody", "bulk-50", "exam")
	d.press("Previous")
	d.see("tbody", "bulk-00")

	d.fill("id", "bulk-*")
	d.keys(kb.Enter)
	d.see("a", "Clear")
	d.press("Cancel all that match")
	d.see("dialog", "id: bulk-*")
	d.fill("reason", "wrong tests")
	d.confirm("Cancel 52 jobs")
	d.see(".toast", "Cancelled 52 jobs")
	if report := frontend.Await("bulk-51"); report.Status != "FAILED" || !strings.Contains(report.Message, "wrong tests") {
		t.Errorf("the frontend got %+v, want FAILED with the reason", report)
	}
	r.await("exam", protocol.Queued)

	d.visit("jobs?state=cancelled&id=bulk-1*")
	d.press("Retry all that match")
	d.confirm("Retry 10 jobs")
	d.see(".toast", "Retried 10 jobs")
	d.press("Clear")
	d.press("Retry bulk-51")
	d.confirm("Retry")
	d.press("Resume")
	r.await("bulk-19", protocol.Succeeded)
	r.await("bulk-51", protocol.Succeeded)
	r.await("bulk-20", protocol.Cancelled)

	d.visit("jobs")
	d.see("[aria-current=true]", "All")
	d.press("Retry all that match")
	d.see("dialog", "No filter is set")
	d.confirm("Retry 41 jobs")
	d.see(".toast", "Retried 41 jobs")
}

func TestDashboardManagesTheFleet(t *testing.T) {
	r := startDashboardRig(t, "")
	d := openDashboard(t, r.URL, "workers", "status of 400", "net::ERR_", "status of 503")
	d.see("tr", "w1", "idle", "env=c", "cpu 0 / 4")
	d.press("Drain w1")
	d.confirm("Drain")
	d.see("tr", "w1", "drained")
	d.press("Resume w1")
	d.see("tr", "w1", "idle")

	d.press("Reservations")
	d.press("Reserve a worker")
	d.fill("name", "exam/1")
	d.fill("headers", "env=c")
	d.fill("needs", "cpu 2")
	d.press("Reserve")
	d.see("dialog [role=alert]", "name=amount")
	d.fill("needs", "cpu=abc")
	d.press("Reserve")
	d.see("dialog [role=alert]", "the resource cpu=abc: want an amount")
	d.fill("needs", "cpu = 2")
	d.fill("ttl", "1d")
	d.confirm("Reserve")
	d.see("tr", "exam/1", "w1", "cpu=2")
	if list, err := r.API().Reservations(Context(t)); err != nil || list[0].TTL != "24h0m0s" {
		t.Errorf("want a reservation for a day, got %+v, %v", list, err)
	}

	d = openDashboard(t, r.URL, "reservations", d.excused...) // It has nothing that the first tab stored.
	d.press("Renew exam/1")
	d.fill("ttl", "150m")
	d.confirm("Renew")
	d.see("tr", "exam/1", "in 2h")
	d.press("Release exam/1")
	d.confirm("Release")
	d.see("main", "Nothing is reserved")

	r.worker.Stop()
	d.press("Workers")
	d.see("[aria-label=Departed] tr", "w1", "left")
	d.press("Drain w1")
	d.confirm("Drain")
	d.see("[aria-label=Departed] tr", "w1", "left", "stays drained")
	r.Restart()
	d.press("Resume w1")
	d.see("[aria-label=Departed] tr", "w1", "Drain")
	d.gone("tr", "stays drained")
}

func TestDashboardLiftsAQuarantine(t *testing.T) {
	r := startDashboardRig(t, "scheduling: {quarantine_after: 1}\n")
	broken := &ReCodExWorker{Name: "broken", Do: func(context.Context, protocol.Run) (protocol.Status, string) {
		return protocol.StatusInternalError, "no sandbox"
	}}
	broken.Start(t, r.Workers)
	r.AwaitStat("worker-count", 2)
	for _, id := range []string{"a", "b"} { // Idle workers take turns.
		r.submit(id, "true")
		r.await(id, protocol.Succeeded)
	}
	d := openDashboard(t, r.URL, "job?id="+broken.Ran()[0])
	d.see("[aria-label=Timeline]", "internal error broken", "no sandbox", "ok w1")
	d.press("broken")
	d.see("tr", "ReCodEx", "quarantined", "after 1 failed attempt", "no sandbox")
	d.see("[aria-label=Quarantine]", "Since", "1 attempt in a row", "Succeeded elsewhere "+broken.Ran()[0], "no sandbox")
	d.press(broken.Ran()[0])
	d.see("h1", broken.Ran()[0])

	for i := range 6 { // The Overview has six rows, and these names come first.
		(&ReCodExWorker{Name: fmt.Sprint("a", i)}).Start(t, r.Workers)
	}
	d.press("Overview")
	d.see("[aria-label=Workers]", "All 8 workers")
	d.see("[aria-label=Workers] tbody tr:first-child", "broken quarantined")
	d.press("broken")
	d.press("Lift quarantine broken")
	d.see("tr", "broken", "idle")
}

func TestDashboardReplaysParkedReports(t *testing.T) {
	frontend := StartFrontend(t)
	frontend.Refuse(http.StatusNotFound)
	r := startDashboardRig(t, frontend.YAML())
	for _, id := range []string{"one", "two", "three"} {
		r.submit(id, "exit 3")
	}
	d := openDashboard(t, r.URL, "failures")
	d.see("main", "3 reports parked")
	d.see("[aria-label='Parked reports'] tr", "one", "404")
	d.see("[aria-label='Failed jobs'] tr", "one", r.job("one").Message, "w1")

	frontend.Refuse(0)
	d.press("Replay one")
	frontend.Await("one")
	d.press("Discard two")
	d.confirm("Discard")
	d.see("main", "1 report parked")
	d.press("Replay all")
	d.confirm("Replay 1 report")
	frontend.Await("three")
	d.see("main", "No report is parked")
	if reports := frontend.Reports(); slices.ContainsFunc(reports, func(r Report) bool { return r.Job == "two" }) {
		t.Errorf("the discarded report was delivered: %v", reports)
	}
}
