package admin

import (
	"context"
	_ "embed"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/admin/dashboard"
	"github.com/evalbroker/evalbroker/broker/internal/core"
)

//go:embed openapi.yaml
var openAPI []byte

// A trait sets a route apart from most.
type trait uint8

const (
	public     trait = 1 << iota // needs no token
	probe                        // tells and changes nothing of worth, so a load balancer may give any Host
	lasting                      // may take as long as its work does
	bulky                        // takes a file, which the file store bounds
	viewers                      // is open to viewers; every route is open to admins
	submitters                   // is open to submitters, and itself confines them to their tenant

	anyRole = viewers | submitters
)

// An action serves a route. It writes nothing if it returns an error.
type action func(http.ResponseWriter, *http.Request) error

type route struct {
	pattern string
	query   string // the parameters that it takes, between spaces
	traits  trait
	act     action
}

func (s *Server) routes() []route {
	return []route{
		{"GET /healthz", "", public | probe, answer(s.health)},
		{"GET /leader", "", public | probe, answer(s.leader)},
		{"GET /metrics", "", viewers, s.metrics.serve},
		{"GET /debug/pprof/{profile}", "seconds debug", lasting, profile},

		{"GET /api/v1/openapi.yaml", "", anyRole, describe},
		{"GET /api/v1/session", "", anyRole, answer(showSession)},
		{"POST /api/v1/session", "", public, s.signIn},
		{"DELETE /api/v1/session", "", public, s.signOut},

		{"GET /api/v1/overview", "", viewers, answer(s.overview)},
		{"GET /api/v1/history", "", viewers, answer(s.samples)},
		{"GET /api/v1/trend", "period", viewers | lasting, answer(s.trends())},
		{"GET /api/v1/classes", "limit", viewers, answer(longest(s, "classes", (*core.Core).Classes))},
		{"GET /api/v1/tenants", "limit", viewers, answer(longest(s, "tenants", (*core.Core).Tenants))},
		{"POST /api/v1/pause", "", 0, answer(s.setSwitch((*core.Core).SetPaused, true))},
		{"POST /api/v1/resume", "", 0, answer(s.setSwitch((*core.Core).SetPaused, false))},
		{"POST /api/v1/freeze", "", 0, answer(s.setSwitch((*core.Core).SetFrozen, true))},
		{"POST /api/v1/unfreeze", "", 0, answer(s.setSwitch((*core.Core).SetFrozen, false))},
		{"POST /api/v1/reload", "", 0, answer(s.reload)},

		{"GET /api/v1/jobs", filterParameters + " order limit cursor", anyRole, answer(s.listJobs)},
		{"GET /api/v1/job-count", filterParameters, anyRole | lasting, answer(s.countJobs)},
		{"GET /api/v1/results", filterParameters + " format", anyRole | lasting, s.results},
		{"POST /api/v1/jobs", "", submitters, created(s.submit)},
		{"GET /api/v1/jobs/{id}", "id", anyRole, answer(s.showJob)},
		{"POST /api/v1/jobs/{id}/cancel", "id", submitters, answer(s.cancel)},
		{"POST /api/v1/jobs/{id}/retry", "id", submitters, answer(s.retry)},
		{"POST /api/v1/jobs/{id}/priority", "id", submitters, answer(s.prioritize)},
		{"POST /api/v1/jobs/cancel", "", submitters | lasting, answer(s.cancelAll)},
		{"POST /api/v1/jobs/retry", "", submitters | lasting, answer(s.retryAll)},
		{"POST /api/v1/jobs/priority", "", submitters | lasting, answer(s.prioritizeAll)},
		{"POST /api/v1/jobs/bulk", "", submitters | lasting, answer(s.submitAll)},
		{"GET /api/v1/jobs/{id}/outcome", "id timeout", anyRole | lasting, s.awaitOutcome},

		{"GET /api/v1/batches", "limit cursor", anyRole, answer(s.listBatches)},
		{"GET /api/v1/batches/{name}", "name", anyRole, ofBatch(s, batchCounts)},
		{"GET /api/v1/batches/{name}/summary", "name", anyRole | lasting, ofBatch(s, s.batchSummary)},
		{"GET /api/v1/batches/{name}/graph", "name limit", anyRole, ofBatch(s, batchGraph)},
		{"GET /api/v1/demand", "limit", viewers, answer(s.demand)},

		{"GET /api/v1/jobs/{id}/logs", "id attempt stream follow offset", anyRole | lasting, s.showLog},
		{"POST /api/v1/files", "", submitters | lasting | bulky, s.putFile},
		{"PUT /api/v1/files/{sha256}", "", submitters | lasting | bulky, s.putFile},
		{"GET /api/v1/files/{sha256}", "job", anyRole | lasting, s.getFile},

		{"GET /api/v1/workers", "state order limit cursor", viewers, answer(s.listWorkers)},
		{"GET /api/v1/workers/{name}", "name", viewers, answer(s.showWorkers)},
		{"POST /api/v1/workers/{name}/drain", "name", 0, answer(s.markWorkers((*core.Core).Drain))},
		{"POST /api/v1/workers/{name}/resume", "name", 0, answer(s.markWorkers((*core.Core).Resume))},

		{"GET /api/v1/reports", "parked limit cursor", viewers, answer(s.listReports)},
		{"POST /api/v1/reports/{id}/replay", "", 0, answer(s.settleReport((*core.Core).Replay))},
		{"POST /api/v1/reports/{id}/discard", "", 0, answer(s.settleReport((*core.Core).Discard))},
		{"POST /api/v1/reports/replay", "", lasting, answer(s.replayAll)},
		{"POST /api/v1/reports/discard", "", lasting, answer(s.discardAll)},

		{"GET /api/v1/reservations", "", viewers, answer(s.listReservations)},
		{"POST /api/v1/reservations", "", 0, created(s.reserve)},
		{"POST /api/v1/reservations/{name}/renew", "name", 0, answer(s.renew)},
		{"POST /api/v1/reservations/{name}/release", "name", 0, answer(s.release)},

		{"GET /api/v1/usage", "since until tenant batch class by", anyRole | lasting, answer(s.showUsage)},
		{"GET /api/v1/plan", "since until tenant batch class workers wait", viewers | lasting, answer(s.showPlan)},

		{"GET /api/v1/events", "job topic", anyRole | lasting, s.stream},
		{"GET /api/v1/backup", "", lasting, s.backup},
	}
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	for _, rt := range s.routes() {
		mux.Handle(rt.pattern, s.metrics.count(rt.pattern, s.handle(rt)))
	}
	pages := dashboard.Handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		protect(w.Header())
		if _, pattern := mux.Handler(r); pattern != "" && isClean(r) {
			mux.ServeHTTP(w, r)
			return
		}
		// A link from another site may lead to the pages, which hold no data.
		switch err := s.guard.checkHost(r); {
		case err != nil:
			refuse(w, err)
		case isRead(r) && !strings.HasPrefix(r.URL.Path, "/api/"):
			pages.ServeHTTP(w, r)
		default:
			refuse(w, noRoute(w, r, mux))
		}
	})
}

// isClean is false where the mux would redirect, as from /workers/../resume to another action.
func isClean(r *http.Request) bool { return path.Clean(r.URL.EscapedPath()) == r.URL.EscapedPath() }

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func noRoute(w http.ResponseWriter, r *http.Request, mux *http.ServeMux) error {
	var allowed []string
	for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
		if _, pattern := mux.Handler(&http.Request{Method: method, URL: r.URL}); pattern != "" {
			allowed = append(allowed, method)
		}
	}
	if allowed == nil || !isClean(r) {
		return httpError(http.StatusNotFound, "there is no route %.200q; /api/v1/openapi.yaml lists them", r.URL.Path)
	}
	w.Header().Set("Allow", strings.Join(allowed, ", "))
	return httpError(http.StatusMethodNotAllowed, "%.200q takes %s", r.URL.Path, strings.Join(allowed, " or "))
}

// handle puts a route behind the guard and the bounds, and logs who changed what.
func (s *Server) handle(rt route) http.HandlerFunc {
	parameters := strings.Fields(rt.query)
	return func(w http.ResponseWriter, r *http.Request) {
		r = r.WithContext(r.Context()) // The server's own copy must keep its body.
		if rt.traits&bulky == 0 {
			r.Body = http.MaxBytesReader(w, r.Body, s.bodyBytes)
		}
		err := s.guard.admit(r, rt.traits)
		if err == nil && rt.traits&public == 0 {
			var done func()
			r, done, err = s.access.admit(w, r, rt.traits)
			defer done()
		}
		if err == nil && rt.traits&probe == 0 {
			err = checkQuery(r, parameters)
		}
		// A peer with no token gets no more than its patience for a whole body.
		if err == nil && rt.traits&(bulky|public) == 0 && r.ContentLength != 0 {
			err = takeBody(w, r)
		}
		if err == nil {
			if rt.traits&lasting != 0 {
				w = newLastingWriter(w)
			} else {
				ctx, cancel := context.WithTimeout(r.Context(), patience-5*time.Second)
				defer cancel()
				r = r.WithContext(ctx)
			}
			err = rt.act(w, r)
		}
		if !isRead(r) && (err != nil || rt.traits&public == 0) { // Signing in and out have their own lines.
			s.log.Info().Func(callerOf(r.Context()).logName).Str("from", r.RemoteAddr).Str("method", r.Method).Str("path", r.URL.RequestURI()).AnErr("refused", err).Msg("an operator's request")
		}
		if err != nil {
			refuse(w, err)
		}
	}
}

// checkQuery refuses a misspelt parameter, which would widen a filter in silence.
func checkQuery(r *http.Request, known []string) error {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return invalid("the query: %v", err)
	}
	for key, values := range query {
		if !slices.Contains(known, key) {
			return invalid("unknown query parameter %.80q; this route takes %q", key, known)
		}
		if len(values) > 1 && key != "header" {
			return invalid("the query parameter %s is given twice", key)
		}
	}
	return nil
}

func describe(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPI)
	return nil
}
