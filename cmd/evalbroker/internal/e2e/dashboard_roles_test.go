package e2e

import "testing"

func TestDashboardOffersWhatTheRoleMayDo(t *testing.T) {
	t.Parallel()
	h := startWithRoles(t, "")
	h.StartWorker("w")
	leaveRivalsJobs(h)
	h.as("submitter").do("POST jobs", `{"id": "own", "batch": "shared", "delay": "1h", "payload": ["true"]}`, 201)
	h.do("POST pause", "", 200)
	d := openDashboard(t, h.URL, "overview", "status of 401")
	signIn := func(role string) {
		d.see("h1", "Sign in")
		d.fill("token", role+"-token")
		d.press("Sign in")
		d.see(".who", role)
	}

	signIn("viewer")
	for _, page := range [][2]string{
		{"overview", "Overview"}, {"jobs", "Jobs"}, {"job?id=held", "held"}, {"batch?name=shared", "shared"},
		{"workers", "Workers"}, {"reservations", "Reservations"}, {"failures", "Failures"},
	} {
		d.visit(page[0])
		d.see("h1", page[1])
		d.see(".banner", "Paused")
		d.gone("main button.button[type=button]")
	}
	d.gone(".tools", "Backup")
	d.press("Sign out")

	signIn("submitter")
	d.see("main", "Not for this token")
	d.visit("overview")
	d.see("table", "own")
	d.gone("main", "SECRET")
	d.gone(".menu", "Workers")
	d.gone(".tools", "Backup")
	d.press("Cancel all that match")
	d.confirm("Cancel 1 job")
	d.visit("batches")
	d.see("h1", "Batches")
	d.visit("batch?name=shared")
	d.see("main", "shared", "own")
	d.gone("main", "SECRET")
	d.visit("job?id=own")
	d.see(".card", "Submitted by app", "Cancelled by app")
}
