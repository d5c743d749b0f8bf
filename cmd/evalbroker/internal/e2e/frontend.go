package e2e

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// A Frontend takes reports as the ReCodEx API does, and records them.
type Frontend struct {
	URL string

	t       testing.TB
	mu      sync.Mutex
	reports []Report
	refusal int
}

// A Report is one POST that a [Frontend] took. An error report has no Job.
type Report struct{ Job, Status, Message string }

// StartFrontend starts a frontend that wants the credentials in its [Frontend.YAML].
func StartFrontend(t testing.TB) *Frontend {
	f := &Frontend{t: t}
	server := httptest.NewServer(http.HandlerFunc(f.serve))
	t.Cleanup(server.Close)
	f.URL = server.URL
	return f
}

// YAML returns the notifier section of a broker that reports here.
func (f *Frontend) YAML() string {
	return "notifier: {address: '" + f.URL + "', username: broker, password: hunter2}\n"
}

// Refuse answers every request with an HTTP status from now on. Zero ends that.
func (f *Frontend) Refuse(status int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.refusal = status
}

// Reports returns all that were taken, in order, repeated ones too.
func (f *Frontend) Reports() []Report {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.reports)
}

// Await waits for the first report about a job, or with "" for an error report.
func (f *Frontend) Await(job string) (report Report) {
	f.t.Helper()
	Eventually(f.t, "a report of job "+job, func() bool {
		reports := f.Reports()
		at := slices.IndexFunc(reports, func(r Report) bool { return r.Job == job })
		if at >= 0 {
			report = reports[at]
		}
		return at >= 0
	})
	return report
}

func (f *Frontend) serve(w http.ResponseWriter, r *http.Request) {
	job, aboutJob := strings.CutPrefix(r.URL.Path, "/job-status/")
	user, password, _ := r.BasicAuth()
	unreadable := r.ParseForm() != nil
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.refusal != 0:
		w.WriteHeader(f.refusal)
	case r.Method != http.MethodPost || !aboutJob && r.URL.Path != "/error":
		w.WriteHeader(http.StatusNotFound)
	case unreadable || user != "broker" || password != "hunter2":
		w.WriteHeader(http.StatusBadRequest)
	case aboutJob:
		f.reports = append(f.reports, Report{job, r.PostForm.Get("status"), r.PostForm.Get("message")})
	default:
		f.reports = append(f.reports, Report{Message: r.PostForm.Get("message")})
	}
}
