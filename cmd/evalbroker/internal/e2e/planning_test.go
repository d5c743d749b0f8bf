package e2e

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// examJobs sleep, so that their running times hardly depend on the machine's load.
const examJobs = 40

// examWait returns the 95th percentile of the waits, from each job's own record.
func (d jobDesk) examWait() float64 {
	var waits []float64
	for i := range examJobs {
		job := d.expect(fmt.Sprint("exam", i), protocol.Succeeded, "")
		waits = append(waits, job.Attempts[0].StartedAt.Sub(job.SubmittedAt).Seconds())
	}
	slices.Sort(waits)
	return waits[examJobs*95/100-1]
}

func TestPlanPredictsRealRuns(t *testing.T) {
	t.Parallel()
	desks := map[int]jobDesk{4: startJobDesk(t, ""), 2: startJobDesk(t, "")}
	for workers, d := range desks {
		for i := range workers {
			d.StartWorker(fmt.Sprint("w", i), "--slots", "1")
		}
	}
	pace := time.NewTicker(25 * time.Millisecond)
	defer pace.Stop()
	for i := range examJobs {
		<-pace.C
		for _, d := range desks { // at the same time, so that both runs meet the same load
			d.submit(fmt.Sprint("exam", i), fmt.Sprintf("sleep 0.%d", 2+i*3%7), fmt.Sprint("meta.priority=", i%5/4))
		}
	}
	measured := map[int]float64{4: desks[4].examWait(), 2: desks[2].examWait()}

	goal := time.Duration(1.15 * measured[4] * float64(time.Second))
	got := desks[4].Run("plan", "--since", "1h", "--workers", "2,4", "--wait", goal.String(), "--json")
	var plan api.Plan
	if err := json.Unmarshal([]byte(got.Stdout), &plan); err != nil || got.Code != 0 {
		t.Fatalf("%+v: %v", got, err)
	}
	for workers, want := range measured {
		i := slices.IndexFunc(plan.Fleets, func(f api.PlanFleet) bool { return f.Workers == workers })
		predicted := plan.Fleets[i].Waits.P95Seconds
		t.Logf("%d workers: predicted %.3f s, measured %.3f s", workers, predicted, want)
		if math.Abs(predicted-want) > 0.15*want {
			t.Error("that is more than 15% off")
		}
	}
	if plan.Recorded.Workers != 4 || math.Abs(plan.Recorded.Waits.P95Seconds-measured[4]) > 0.01*measured[4] || plan.Target.Workers != 4 {
		t.Errorf("recorded %+v, and found %+v", plan.Recorded, plan.Target)
	}
}

const formulaTenant = "=1+<b>2</b>"

// startPlanningRig has finished five runs of four jobs. Two needed the worker gpu, and one failed and was retried.
func startPlanningRig(t *testing.T, yaml string) dashboardRig {
	r := startDashboardRig(t, yaml)
	r.StartWorker("gpu", "--units", "gpu=0")
	r.submit("c", "sleep 0.1", "env=c", "meta.tenant="+formulaTenant)
	r.submit("broken", "exit 1", "env=c", "meta.tenant=course")
	for _, id := range []string{"train1", "train2"} {
		r.submit(id, "sleep 0.1", "meta.needs.gpu=1", "meta.tenant=course", "meta.eb.batch=sweep")
	}
	r.await("broken", protocol.Failed)
	r.Run("retry", "broken")
	r.await("broken", protocol.Failed)
	for _, id := range []string{"c", "train1", "train2"} {
		r.await(id, protocol.Succeeded)
	}
	return r
}

func TestUsageAndPlanCommands(t *testing.T) {
	r := startPlanningRig(t, "")
	for _, c := range []struct {
		args string
		code int
		says []string
	}{
		{"usage --since 1h", 0, []string{"5, in 5 attempts", "3 succeeded, 2 failed, 0 cancelled", "95th percentile", "CPU time", "Peak demand"}},
		{"usage --by Worker", 0, []string{"WORKER JOBS", "w1 3 1 2 0", "gpu 2 2 0 0", "(total) 5 3 2 0"}},
		{"usage --by class --tenant course --until tomorrow", 0, []string{"env=c 2 0 2 0", "(total) 4"}},
		{"usage --batch sweep --json", 0, []string{`"jobs":2,"succeeded":2`}},
		{"usage --until 2d", 0, []string{"no job that finished"}},
		{"usage --by colour", 2, []string{"by: want one of"}},
		{"usage --since 1h --until 2h", 2, []string{"since must come before until"}},
		{"usage --csv --json", 2, []string{"csv"}},
		{"plan --wait 1h", 0, []string{
			"5, which arrived", "slot, env=c, like w1", "gpu=1, like gpu", "2 (recorded)", "2A + 2B",
			"On 1 worker, 2 jobs cannot run", "2 like train1: No worker meets meta.needs.gpu=1.", "at most 1h0m0s has 2 workers.",
		}},
		{"plan --batch sweep --workers 010", 0, []string{"2, which arrived", "% 10 10 ", "to themselves"}},
		{"plan --workers 0", 2, []string{"limits.workers"}},
		{"plan --workers two", 2, []string{"2,4,8"}},
		{"plan --wait 0s", 2, []string{"above 0"}},
		{"plan --until 2d", 3, []string{"no job that arrived"}},
	} {
		got := r.Run(strings.Fields(c.args)...)
		text := strings.Join(strings.Fields(got.Stdout+got.Stderr), " ")
		if got.Code != c.code || slices.ContainsFunc(c.says, func(part string) bool { return !strings.Contains(text, part) }) {
			t.Errorf("%s: want code %d and %q, got %+v", c.args, c.code, c.says, got)
		}
	}

	r.Restart()
	rows, err := csv.NewReader(strings.NewReader(r.Run("usage", "--by", "tenant", "--csv").Stdout)).ReadAll()
	must(t, err)
	var got []string
	for _, row := range rows {
		got = append(got, strings.Join(row[:4], " "))
	}
	if slices.Sort(got); !slices.Equal(got, []string{"'" + formulaTenant + " 1 1 0", "course 4 2 2", "tenant jobs succeeded failed"}) {
		t.Errorf("after a restart, the CSV is %q", rows)
	}
}

func TestPlanNamesWhatStopsIt(t *testing.T) {
	r := startDashboardRig(t, "limits: {plan_jobs: 2}\nscheduling: {tenants: [{name: capped, max_running: 1}]}")
	r.pause(true)
	r.submit("a", "sleep 0.2", "meta.tenant=capped")
	r.submit("b", "sleep 0.2", "meta.tenant=capped")
	r.submit("c", "true")
	r.pause(false)
	r.await("b", protocol.Succeeded)
	r.await("c", protocol.Succeeded)
	if got := r.Run("plan"); got.Code != 4 || !strings.Contains(got.Stderr, "more than 2 jobs (limits.plan_jobs)") {
		t.Errorf("past the limit: %+v", got)
	}
	if got := r.Run("plan", "--tenant", "capped", "--wait", "150ms"); got.Code != 1 || !strings.Contains(got.Stderr, "no fleet meets a wait of 150ms. With workers to spare") {
		t.Errorf("at a cap: %+v", got)
	}
}

func TestDashboardPlans(t *testing.T) {
	r := startPlanningRig(t, "")
	d := openDashboard(t, r.URL, "overview", "status of 400")
	d.press("Planning")
	d.see(".tile", "Jobs", "5", "2 failed")
	d.see("[aria-label=Usage] tr", formulaTenant)
	d.until(`() => document.querySelector("[aria-label=Demand] .line").getBBox().width > 0`)
	d.press("By worker")
	d.see("[aria-label=Usage] tr", "gpu")

	d.fill("wait", "soon")
	d.press("Replay")
	d.see("[role=alert]", "want a duration")
	d.fill("wait", "1h")
	d.fill("workers", "1, 8")
	d.press("Replay")
	d.see(".reason", "2 workers is the smallest fleet")
	d.see(".plan tr", "2 jobs cannot run", "meta.needs.gpu=1")
	d.until(`() => [...document.querySelectorAll(".bars > div")].map(e => e.className + e.lastChild.innerText).join() === "plain2 (recorded),bad1,good2,good8"`)

	polls, plans, usages := d.polls(), d.requested(r.URL+"/api/v1/plan"), d.requested(r.URL+"/api/v1/usage")
	Eventually(t, "two timed updates", func() bool { return d.polls() >= polls+2 })
	if d.requested(r.URL+"/api/v1/plan") != plans || d.requested(r.URL+"/api/v1/usage") != usages {
		t.Error("a timed update read the history again")
	}

	d.fill("batch", "sweep")
	d.press("Show")
	d.see(".tile", "Jobs", "2", "0 failed")
	d.see(".reason", "1 worker is the smallest fleet")
	d.visit("planning?until=2020-01-01T00:00:00Z")
	d.see("main", "no job that finished")
}

func TestPlanCountsOnlyItsOwnUnfinishedJobs(t *testing.T) {
	t.Parallel()
	s := operatorShell{StartBroker(t, ""), t}
	s.StartWorker("w")
	submitInBulk(t, s.Broker, inBatch("done", 0, "true"), inBatch("open", 0, "true"), inBatch("open", 1, "true", "meta.delay=1h"))
	awaitJobState(t, s.Broker, "done/0", protocol.Succeeded)
	awaitJobState(t, s.Broker, "open/0", protocol.Succeeded)
	const note = "leaves out 1 job still queued or running"
	s.run("plan", 0, note)
	s.run("plan --batch open --since 1h", 0, note)
	if got := s.Run("plan", "--batch", "done"); got.Code != 0 || strings.Contains(got.Stderr, "still queued") {
		t.Errorf("the plan of a finished batch gave %+v", got)
	}
}
