package e2e

import (
	"fmt"
	"slices"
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
