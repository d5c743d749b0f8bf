package e2e

import (
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

func TestDashboardShowsLogsFilesAndUsage(t *testing.T) {
	r := startDashboardRig(t, "limits: {result_bytes: 1KiB}\n")
	gate, open := newGate(t)
	r.Run("submit", "--id", "grade", "--file", WriteFile(t, "main.c", "int main;"),
		`echo "<b>try $EVALBROKER_ATTEMPT</b> ž"; echo warning >&2; `+gate+`; [ $EVALBROKER_ATTEMPT = 2 ] || exit 75; `+useMemory+`; seq 1000; exit 3`)
	d := openDashboard(t, r.URL, "job?id=grade")
	const stdout, stderr = "[role=log][aria-label='Standard output']", "[role=log][aria-label='Standard error']"
	d.see(".heading", "running")
	d.see(stdout, "<b>try 1</b> ž")
	d.see(stderr, "warning")
	d.see("[aria-label=Files]", "main.c")

	open()
	d.see(stdout, "<b>try 2</b>", "999 1000")
	d.see("[aria-label=Result]", "only the start of the result")
	d.see(".timeline", "exit code 3", "CPU time", "peak memory")
	d.press("Attempt 1")
	d.until(`selector => document.querySelector(selector)?.textContent === "<b>try 1</b> ž\n"`, stdout)

	d.visit("workers")
	d.see("tr", "w1", "127.0.0.1", "files")
}

func TestDashboardFiltersByEnding(t *testing.T) {
	r := startDashboardRig(t, "")
	r.submit("slow", "sleep 60", "meta.timeout=200ms")
	r.submit("wrong", "exit 3")
	r.submit("right", "true")
	r.await("right", protocol.Succeeded)
	d := openDashboard(t, r.URL, "jobs")
	d.fill("exit_code", "0")
	d.press("Filter")
	d.gone("tbody", "wrong")
	d.see("tbody", "right")
	d.press("Retry all that match")
	d.see("dialog", "exit_code: 0")
	d.press("Close")

	d.visit("jobs?ended_by=memory")
	d.see("main", "No job matches")
	d.until(`() => { const menu = document.querySelector("select"); return menu.value === "memory" && (menu.value = "timeout"); }`)
	d.press("Filter")
	d.see("tbody", "slow")
	d.press("Retry all that match")
	d.confirm("Retry 1 job")
	d.see(".toast", "Retried 1 job.")
}
