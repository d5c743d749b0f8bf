package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/coder/websocket"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func TestHTTPEveryOperation(t *testing.T) {
	t.Parallel()
	f := StartFrontend(t)
	b := NewBroker(t, f.YAML()+"http: {token: s3cret}\n")
	b.Token = "s3cret"
	b.Start()
	b.StartWorker("w", "--header", "env=c", "--resource", "cpu=2", "--units", "gpu=0,1")
	h := newHTTPRig(t, b)

	h.jobOperations(f)
	h.fileOperations()
	h.fleetOperations()
	h.reportOperations(f)

	h.do("GET /healthz", "", 200)
	h.do("GET /leader", "", 200)
	h.do("GET /metrics", "", 200, `evalbroker_job_outcomes_total{outcome="cancelled"} 2`)
	h.batchOperations()
	h.do("GET /debug/pprof/heap", "", 200)
	h.do("GET usage?by=worker&since=2020-01-01T00:00:00%2B02:00", "", 200, `"peak_demand"`)
	h.do("GET trend?period=24h", "", 200, `"cancelled"`)
	h.do("GET plan?workers=1,2&wait=1h", "", 200, `"target"`)
	h.do("POST reload", "", 200)
	h.do("GET openapi.yaml", "", 200)
	h.do("GET backup", "", 200, "reference_1")
	h.do("HEAD events", "", 200)
	h.do("POST session", `{"token": "s3cret"}`, 200)
	h.do("GET session", "", 200, `"role":"admin"`)
	h.do("DELETE session", "", 200)
	Eventually(t, "a sample", func() bool { return strings.Contains(string(h.do("GET history", "", 200)), "totals") })
	if len(h.unused) > 0 {
		t.Errorf("these operations were not tried: %v", h.unused)
	}
}

func (h *httpRig) jobOperations(f *Frontend) {
	h.do("POST pause", "", 200, `"paused":true`)
	h.do("POST jobs", `{"id": "student_1", "headers": ["env=c", "meta.needs.gpu=1"], "payload": ["echo hi >&3; echo 42; touch $EVALBROKER_OUTPUT/f"]}`, 201, `"state":"queued"`)
	h.do("POST jobs", `{"id": "student_1", "payload": ["another"]}`, 409)
	h.do("POST jobs", `{"id": "x", "headers": ["env=cobol"]}`, 409, "No worker available")
	h.do("POST jobs", `{"id": "x", "headers": ["meta.priority=high"]}`, 400, "meta.priority")
	h.do("POST jobs", `{"id": "reference_1", "headers": ["env=c", "meta.tenant=staff"], "payload": ["true"]}`, 201)
	h.do("POST jobs", `{"id": "reference_2", "headers": ["meta.after=student_1"], "payload": ["true"]}`, 201)
	h.do("POST jobs/reference_1/priority", `{"priority": 5}`, 200, `"priority":5`)
	h.do("GET jobs/reference_1", "", 200, `"position":1`, "paused")
	h.do("GET jobs/student_1", "", 200, `"dependants":[{"id":"reference_2"`)
	h.do("GET jobs/none", "", 404)
	h.do("GET jobs?state=queued&limit=2", "", 200, `"next"`)
	h.do("GET classes", "", 200, "env=c")
	h.do("GET tenants", "", 200, `"name":"staff"`)
	h.do("GET overview", "", 200, `"queued":3`)

	h.do("POST jobs/reference_1/cancel", `{"reason": "wrong exercise"}`, 200, `"state":"cancelled"`)
	h.do("POST jobs/reference_1/cancel", "", 409)
	if report := f.Await("reference_1"); report.Status != "FAILED" || !strings.Contains(report.Message, "wrong exercise") {
		h.t.Errorf("the frontend got %+v", report)
	}
	h.do("POST jobs/cancel", `{"filter": {"id": "reference_*"}}`, 200, `{"count":1}`)
	h.do("POST jobs/student_1/retry", "", 409)
	h.do("POST jobs/reference_1/retry", "", 200, `"state":"queued"`)
	h.do("POST jobs/retry", `{"filter": {"state": "cancelled"}}`, 200, `{"count":1}`)

	h.do("POST freeze", "", 200, `"frozen":true`)
	h.do("POST jobs", `{"id": "x"}`, 503, "frozen")
	h.do("POST resume", "", 200, `"paused":false`)
	for _, id := range []string{"reference_1", "reference_2"} {
		awaitJobState(h.t, h.Broker, id, protocol.Succeeded)
	}
	h.do("POST unfreeze", "", 200, `"frozen":false`)
	h.do("GET jobs/student_1", "", 200, `"status":"ok"`, `"result":"42`, `"hi"`, `"gpu":["`, `"sha256"`)
}

func (h *httpRig) fleetOperations() {
	h.do("GET workers", "", 200, `"name":"w"`, `"state":"idle"`)
	h.do("POST workers/w/drain", "", 200, `"state":"draining"`)
	h.do("POST workers/none/drain", "", 404)
	h.do("POST jobs", `{"id": "held", "payload": ["true"]}`, 201)
	h.do("GET jobs/held", "", 200, `"state":"queued"`, "draining")
	h.do("GET workers?state=idle", "", 200, `"workers":[]`)
	h.do("POST workers/-/resume?name=w", "", 200)
	awaitJobState(h.t, h.Broker, "held", protocol.Succeeded)

	made := fromJSON[api.Reservation](h.t, h.do("POST reservations", `{"name": "exam", "headers": ["env=c"], "needs": {"cpu": 0.5}, "ttl": "1h"}`, 201, `"worker":"w"`))
	if list := h.do("GET reservations", "", 200, `"name":"exam"`); strings.Contains(string(list), made.Token) {
		h.t.Errorf("the list tells the token %q", made.Token)
	}
	h.do("GET workers/w", "", 200, `"reservations":["exam"]`)
	h.do("POST reservations/exam/renew", `{"token": "stale"}`, 409)
	h.do("POST reservations/exam/renew", fmt.Sprintf(`{"token": %q, "ttl": "2h"}`, made.Token), 200, `"ttl":"2h`)
	h.do("POST reservations/exam/release", fmt.Sprintf(`{"token": %q}`, made.Token), 200)
	h.do("GET reservations", "", 200, `"reservations":[]`)
}

func (h *httpRig) reportOperations(f *Frontend) {
	awaitNoPendingReports(h.t, h.Broker)
	ids := parkReports(h.t, h.Broker, f, "dropped", "one", "rest")
	h.do("GET reports?parked=true&limit=2", "", 200, `"parked":true`, `"next"`)
	h.do(fmt.Sprintf("POST reports/%d/discard", ids[0]), "", 200)
	h.do(fmt.Sprintf("POST reports/%d/replay", ids[0]), "", 404)
	h.do(fmt.Sprintf("POST reports/%d/replay", ids[1]), "", 200)
	f.Await("one")
	h.do("POST reports/replay", "", 200, `{"count":1}`)
	f.Await("rest")
}

func TestHTTPTakesAnyJobID(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "")
	b.StartWorker("w")
	h := newHTTPRig(t, b)
	h.do("POST pause", "", 200)
	for _, id := range []string{"a/b", "a/../b", "cancel", "-", "50% & ?#+ é", "<script>alert(1)</script>", "line\nbreak", ".", "..", "/"} {
		submitOverHTTP(t, b, id, "true")
		paths := []string{"jobs/-?id=" + url.QueryEscape(id)}
		if strings.Trim(id, "./") != "" {
			paths = append(paths, "jobs/"+url.PathEscape(id))
		}
		for _, path := range paths {
			answer := h.do("GET "+path, "", 200)
			if job := fromJSON[api.Job](t, answer); job.ID != id || strings.Contains(string(answer), "<") {
				t.Errorf("%s gave %s", path, answer)
			}
		}
		if job, err := b.API().Cancel(Context(t), id, ""); err != nil || job.ID != id || job.State != protocol.Cancelled {
			t.Errorf("cancelling %q gave %+v, %v", id, job, err)
		}
	}
}

func TestHTTPSweepsAndPagesALongPipeline(t *testing.T) {
	t.Parallel()
	const links = 600
	b := StartBroker(t, "")
	(&ReCodExWorker{Name: "w"}).Start(t, b.Workers)
	b.AwaitStat("worker-count", 1)
	h := newHTTPRig(t, b)
	h.do("POST pause", "", 200)
	var file strings.Builder
	var chain []string
	for i := range links {
		after := "[]"
		if i > 0 {
			after = fmt.Sprintf("[%q]", chain[i-1])
		}
		chain = append(chain, fmt.Sprint("link-", i))
		fmt.Fprintf(&file, `{"id": %q, "after": %s, "payload": ["a", "b"]}`+"\n"+`{"id": "other-%d", "payload": ["a", "b"]}`+"\n", chain[i], after, i)
	}
	if got := b.Run("submit", "--from", WriteFile(t, "jobs.jsonl", file.String())); got.Code != 0 {
		t.Fatalf("%+v", got)
	}
	list := func(state protocol.State) (ids []string) {
		for job, err := range b.API().Jobs(Context(t), api.Filter{State: state, ID: "link-*"}) {
			must(t, err)
			ids = append(ids, job.ID)
		}
		return ids
	}
	if got := list(protocol.Queued); !slices.Equal(got, chain) {
		t.Fatalf("the pages hold %d jobs, want the %d in order", len(got), links)
	}

	all := fmt.Sprintf(`{"count":%d}`, links)
	h.do("POST jobs/cancel", `{"filter": {"id": "link-*", "state": "queued"}}`, 200, all)
	h.do("GET overview", "", 200, fmt.Sprintf(`"queued":%d,`, links), `"failed":0`)
	h.do("POST jobs/retry", `{"filter": {"id": "*"}}`, 200, all)
	h.do("POST resume", "", 200)
	awaitJobState(t, b, chain[links-1], protocol.Succeeded)
	if got := list(protocol.Succeeded); len(got) != links {
		t.Errorf("%d of the chain succeeded", len(got))
	}
	h.do("POST jobs/retry", `{"filter": {"id": "*"}}`, 200, `{"count":0}`)
}

func TestHTTPRefusesStrangers(t *testing.T) {
	t.Parallel()
	b := NewBroker(t, "http: {token: s3cret}\n")
	b.Token = "s3cret"
	b.Start()
	h := newHTTPRig(t, b)
	for name, c := range map[string]struct {
		alter  func(*http.Request)
		status int
	}{
		"no token":         {func(r *http.Request) { r.Header.Del("Authorization") }, 401},
		"a foreign Origin": {func(r *http.Request) { r.Header.Set("Origin", "https://other.example") }, 403},
		"a foreign Host":   {func(r *http.Request) { r.Host = "other.example" }, 403},
	} {
		for _, line := range []string{"POST freeze", "GET jobs", "GET /metrics"} {
			req := h.request(line, "")
			c.alter(req)
			if resp, body := h.send(req); resp.StatusCode != c.status {
				t.Errorf("%s with %s: got %s %.200s", line, name, resp.Status, body)
			}
		}
	}
	h.do("GET overview", "", 200, `"frozen":false`)
}

func TestMetricsAreCountedDocumentedAndAlertedOn(t *testing.T) {
	t.Parallel()
	b := StartBroker(t, "")
	b.StartWorker("users-text")
	submitOverHTTP(t, b, "users-text", "true", "meta.tenant=users-text")
	awaitJobState(t, b, "users-text", protocol.Succeeded)
	submitOverHTTP(t, b, "unmet", "true", "env=cuda", "meta.eb.wait_for_worker=1h")
	scrape := string(newHTTPRig(t, b).do("GET /metrics", "", 200,
		"\nevalbroker_leader 1\n", "\nevalbroker_jobs_accepted_total 2\n", "\nevalbroker_jobs_queued 1\n",
		`evalbroker_job_outcomes_total{outcome="succeeded"} 1`, `evalbroker_workers{state="idle"} 1`,
		`evalbroker_job_waiting_seconds_bucket{le="+Inf"} 1`, "\nevalbroker_job_running_seconds_count 1\n",
		`evalbroker_http_requests_total{code="201",route="POST /api/v1/jobs"} 2`, "\nprocess_open_fds "))
	if strings.Contains(scrape, "users-text") || strings.Contains(scrape, "\nevalbroker_commit_seconds_count 0\n") {
		t.Errorf("a label holds a user's text, or no commit was counted:\n%s", scrape)
	}

	const alertsFile, manualFile = "../../../../deploy/alerts.yml", "../../../../docs/operations.md"
	read := func(path string) string {
		text, err := os.ReadFile(path)
		must(t, err)
		return string(text)
	}
	manual := read(manualFile)
	for _, name := range regexp.MustCompile(`\bevalbroker_[a-z_]+`).FindAllString(read(alertsFile)+manual, -1) {
		if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(scrape) {
			t.Errorf("the alerts or the manual name %s, which is no metric", name)
		}
	}
	for _, match := range regexp.MustCompile(`# TYPE (evalbroker_\w+)`).FindAllStringSubmatch(scrape, -1) {
		if !strings.Contains(manual, "`"+match[1]+"`") {
			t.Errorf("the manual lacks %s", match[1])
		}
	}
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", alertsFile}, {"check", "metrics"}} {
		promtool := exec.Command("promtool", args...)
		promtool.Stdin = strings.NewReader(scrape)
		if output, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool %q: %v\n%s", args, err, output)
		}
	}
}

func TestWebSocketReplaysAJobsProgress(t *testing.T) {
	t.Parallel()
	port := FreePort(t)
	b := StartBroker(t, fmt.Sprintf("websocket: {address: 127.0.0.1, port: %d}\n", port))
	(&ReCodExWorker{Name: "w"}).Start(t, b.Workers)
	b.AwaitStat("worker-count", 1)
	submitOverHTTP(t, b, "good", "x")
	awaitJobState(t, b, "good", protocol.Succeeded)
	submitOverHTTP(t, b, "cancelled", "x", "meta.delay=1h")
	ctx := Context(t)
	_, err := b.API().Cancel(ctx, "cancelled", "")
	must(t, err)

	for id, want := range map[string]string{"good": "DOWNLOADED STARTED ENDED UPLOADED FINISHED", "cancelled": "FAILED FINISHED"} {
		conn, _, err := websocket.Dial(ctx, fmt.Sprint("ws://127.0.0.1:", port), nil)
		must(t, err)
		must(t, conn.Write(ctx, websocket.MessageText, []byte(id)))
		var commands []string
		for err == nil {
			var data []byte
			if _, data, err = conn.Read(ctx); err == nil {
				commands = append(commands, fromJSON[map[string]string](t, data)["command"])
			}
		}
		if strings.Join(commands, " ") != want || websocket.CloseStatus(err) != websocket.StatusNormalClosure {
			t.Errorf("%s: got %q and %v, want %s and a normal close", id, commands, err, want)
		}
	}
}
