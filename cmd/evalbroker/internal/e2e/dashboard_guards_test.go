package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp/kb"

	"github.com/evalbroker/evalbroker/protocol"
)

// These tests are of slips that could do harm: a filter that was not applied, a double click, a reused ID.

func TestDashboardGuardsChanges(t *testing.T) {
	r := startDashboardRig(t, "")
	d := openDashboard(t, r.URL, "jobs", "status of 400", "status of 404")
	submitsAScript(r, d)
	r.pause(true)
	cancelsWhatIsTyped(r, d)
	explainsFilters(d)
	countsWhatElseEnds(r, d)
	takesADoubleClickOnce(r, d)
}

func submitsAScript(r dashboardRig, d *dashboardTab) {
	submit := func(script string) {
		d.press("Submit a job")
		d.fill("id", "script")
		d.fill("payload", script)
	}
	submit("echo one\necho two\necho three\n")
	d.confirm("Submit")
	d.see("[aria-label=Result]", "one two three")

	d.visit("jobs")
	submit("echo a\nb")
	d.until(`() => document.querySelector("[name=split]").checked = true`)
	d.press("Submit")
	d.see("dialog [role=alert]", `"script" succeeded`, "replaces its result")
	if job := r.job("script"); len(job.Earlier) > 0 {
		r.t.Errorf("the job was replaced before the warning was confirmed: %+v", job)
	}
	d.confirm("Submit anyway")
	d.see("[aria-label='Earlier runs']", "succeeded")
	if got := r.job("script").Payload; !slices.Equal(got, []string{"echo a", "b"}) {
		r.t.Errorf("want a frame for each line, got %q", got)
	}
	r.await("script", protocol.Succeeded)
	if got := r.Run("submit", "--id", "script", "--connect-timeout", "1d", "--wait", "true"); !strings.Contains(got.Stderr, "replaces its result") {
		r.t.Errorf("the command gives no warning: %+v", got)
	}
}

func cancelsWhatIsTyped(r dashboardRig, d *dashboardTab) {
	for _, student := range []int{19, 201, 202} {
		r.submit(fmt.Sprint("student_", student), "true")
	}
	r.submit("summary", "true", "meta.after=student_201")
	d.visit("jobs?state=queued")
	d.see("tbody", "summary")
	d.fill("id", "student_20*")
	d.press("Cancel all that match")
	d.see("dialog", "This will cancel 2 jobs.", "also ends 1 dependent job", "id: student_20*")
	r.submit("student_203", "true") // It was not counted, so it is spared.
	d.confirm("Cancel 2 jobs")
	d.see(".toast", "Cancelled 2 jobs. That also ended 1 dependent job.")
	r.await("summary", protocol.Failed)
	r.await("student_19", protocol.Queued)
	r.await("student_203", protocol.Queued)

	d.visit("job?id=student_201")
	d.see("[aria-label='Jobs that come after it']", "summary failed")
	d.press("Retry")
	d.see("dialog")
	d.is(`() => history.back()`)
	d.gone("dialog")
}

func explainsFilters(d *dashboardTab) {
	d.see("h1", "Jobs")
	d.fill("id", "student")
	d.keys(kb.Enter)
	d.see("main", "No job matches", "write *student*")
	d.fill("header", "env")
	d.keys(kb.Enter)
	d.see("[aria-label=Jobs]", "Filter", "header: want key=value")
	d.press("Cancel all that match")
	d.see("dialog [role=alert]", "header: want key=value")
	d.confirm("Close")
}

func countsWhatElseEnds(r dashboardRig, d *dashboardTab) {
	r.submit("needs-19", "true", "meta.after=student_19")
	d.visit("job?id=student_19")
	d.press("Cancel")
	d.see("dialog", "That also ends 1 dependent job.")
	d.confirm("Cancel the job")
	d.see(".toast", "That also ended 1 dependent job.")

	r.Run("reserve", "exam", "--ttl", "1d")
	r.submit("reserved", "true", "meta.reservation=exam")
	r.submit("needs-reserved", "true", "meta.after=reserved")
	r.submit("runs-anyway", "true", "meta.eb.after_any=reserved")
	if got := r.Run("release", "exam", "--force", "--dry-run"); got.Stdout != "would release exam\n" || !strings.Contains(got.Stderr, "would fail 2 jobs") {
		r.t.Errorf("want a count and no change, got %+v", got)
	}
	d.visit("job?id=reserved")
	d.see("[aria-label='Why it waits']", "Estimated start None. The broker is paused.")
	d.visit("reservations")
	d.press("Release exam")
	d.see("dialog", "This will fail 2 jobs")
	d.confirm("Release")
	d.see(".toast", "That failed 2 jobs.")
	r.await("needs-reserved", protocol.Failed)
	r.await("runs-anyway", protocol.Queued)
}

func takesADoubleClickOnce(r dashboardRig, d *dashboardTab) {
	_, err := r.API().Freeze(Context(r.t))
	must(r.t, err)
	d.visit("queues")
	d.see(".banners", "Paused and frozen.", "New jobs are rejected")
	d.gone(".banners", "are accepted")
	d.click("Resume", 1)
	d.see(".banner", "Frozen.")
	d.click("Unfreeze", 2) // as if it had moved under the pointer
	polls := d.polls()
	Eventually(r.t, "the next poll", func() bool { return d.polls() > polls })
	if d.requested(d.base+"/api/v1/unfreeze") > 0 {
		r.t.Error("the second click of a double click ended the freeze")
	}
	d.click("Unfreeze", 1)
	d.gone(".banner")
}
