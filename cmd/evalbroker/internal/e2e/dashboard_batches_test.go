package e2e

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/chromedp"

	"github.com/evalbroker/evalbroker/protocol/api"
)

func TestDashboardShowsABatch(t *testing.T) {
	r := startDashboardRig(t, "")
	d := openDashboard(t, r.URL, "batches", "status of 404")
	d.see("main", "There are no batches")

	const name = "<b>suite & co"
	gate, open := newGate(t)
	step := func(id, script string, headers ...string) api.Submission {
		return api.Submission{ID: id, Headers: append(headers, "meta.eb.batch="+name), Payload: []string{script}}
	}
	jobs := []api.Submission{step("build", "true")}
	merge := step("merge", gate, "meta.after=build")
	for i := range 8 {
		script := "echo passed"
		if i >= 6 {
			script = fmt.Sprintf("echo case %d >&2; echo '<i>no such key' >&2; exit 3", i)
		}
		jobs = append(jobs, step(fmt.Sprint("test-", i), script, "meta.after=build"))
		merge.Headers = append(merge.Headers, fmt.Sprint("meta.eb.after_any=test-", i))
	}
	submitInBulk(t, r.Broker, append(jobs, merge, step("publish", "true", "meta.after=merge"))...)
	d.see("tr", name, "7 succeeded · 2 failed · 1 running · 1 queued", "9 of 11")

	d.press(name)
	d.see("[aria-label=Failures] li", "2 jobs", "exit status 3: <i>no such key", "test-6", "test-7")
	d.see("[aria-label='Running times']", "Median", "9 jobs")
	d.see(".pipeline ul:nth-of-type(1)", "build")
	d.see(".pipeline ul:nth-of-type(2)", "6 jobs like test-0 succeeded", "test-6 failed", "test-7 failed")
	d.see(".pipeline ul:nth-of-type(3)", "merge running")
	d.until(`() => document.querySelectorAll(".pipeline path").length === 8 && document.querySelectorAll(".pipeline .lenient").length === 3`)
	d.press("publish")
	d.see("[aria-label=Details]", "Batch")
	d.press(name)
	d.press("failed")
	d.gone("tbody", "build")
	d.see("tbody", "test-6", "test-7")
	d.do(chromedp.EmulateViewport(360, 800))
	if d.is(`() => document.documentElement.scrollWidth > document.documentElement.clientWidth || document.querySelector("main b, main i")`) {
		t.Error("the page is wider than a narrow screen, or made elements of users' text")
	}

	open()
	d.see("[aria-label=Progress]", "11 of 11 finished, took")
	d.see(".pipeline", "publish succeeded")
	downloads := t.TempDir()
	callBrowserTab(d, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{
		Behavior: "allow", DownloadPath: downloads, BrowserContextID: chromedp.FromContext(d.ctx).BrowserContextID,
	})
	d.press("Results as CSV")
	var files []string
	Eventually(t, "the download", func() bool {
		files, _ = filepath.Glob(filepath.Join(downloads, "*.csv"))
		return len(files) == 1
	})
	table, err := os.ReadFile(files[0])
	must(t, err)
	if results := csvColumns(t, string(table))["result"]; len(results) != 11 || results[1] != "passed" {
		t.Errorf("the download is %s", table)
	}

	r.pause(true)
	r.submit("outside", "true")
	d.press("Retry the unsuccessful")
	d.confirm("Retry 2 jobs")
	d.see("[aria-label=Progress]", "9 succeeded · 2 queued")
	d.press("Cancel the rest")
	d.confirm("Cancel 2 jobs")
	d.see("[aria-label=Failures] li", "2 jobs", "cancelled")
	r.await("outside", "queued")

	d.visit("batch?" + url.Values{"name": {"none"}}.Encode())
	d.see("main", "No batch has the name")
}
