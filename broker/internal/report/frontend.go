package report

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

const probeTimeout = 2 * time.Second

// A frontend makes the HTTP requests to ReCodEx.
type frontend struct {
	config.Notifier
	poster, prober *http.Client
}

func newFrontend(cfg config.Notifier) *frontend {
	// Each probe dials anew, so that one dead connection is not taken for an outage.
	return &frontend{Notifier: cfg, poster: newClient(cfg, true), prober: newClient(cfg, false)}
}

func (f *frontend) post(ctx context.Context, r Report) answer {
	path, form := encode(r)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, f.Address+path, strings.NewReader(form))
	if err != nil {
		return answer{unavailable, "notifier.address is not a URL"}
	}
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if f.Username != "" || f.Password != "" {
		request.SetBasicAuth(f.Username, f.Password)
	}
	status, failure := exchange(f.poster, request, f.Timeout)
	switch {
	case status == 0:
		return failure
	case r.JobID == "" && status == http.StatusInternalServerError:
		return answer{halfDone, "the frontend answered 500 Internal Server Error (ReCodEx does so when it has stored the error and cannot send its e-mail)"}
	}
	return judge(status, "the frontend", "check notifier.username and notifier.password", "set notifier.address")
}

func (f *frontend) probe(ctx context.Context) (up bool) {
	ctx, cancel := context.WithTimeout(ctx, min(probeTimeout, f.Timeout))
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, f.Address, nil)
	if err != nil {
		return false
	}
	status, err := do(f.prober, request)
	return err == nil && status < http.StatusInternalServerError
}

func encode(r Report) (path, form string) {
	switch {
	case r.JobID == "":
		return "/error", "message=" + url.QueryEscape(r.Message)
	case r.OK:
		return "/job-status/" + segment(r.JobID), "status=OK"
	}
	return "/job-status/" + segment(r.JobID), "status=FAILED&message=" + url.QueryEscape(r.Message)
}

// segment escapes all that a server could read as anything but one part of a path.
func segment(id string) string {
	if id == "." || id == ".." {
		return strings.Repeat("%2E", len(id))
	}
	return strings.ReplaceAll(url.QueryEscape(id), "+", "%20")
}
