package e2e

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/protocol/client"
)

const roleTokens = `
http:
  tokens:
    - {name: root, role: admin, token: admin-token}
    - {name: ta, role: viewer, token: viewer-token}
    - {name: app, role: submitter, tenant: course, token: submitter-token}
    - {name: rival, role: submitter, tenant: SECRET-tenant, token: rival-token}
`

func startWithRoles(t *testing.T, more string) *httpRig {
	t.Helper()
	b := StartBroker(t, roleTokens+more)
	b.Token = "admin-token"
	return newHTTPRig(t, b)
}

// as returns a rig that sends the token of a role.
func (h *httpRig) as(role string) *httpRig {
	b, other := *h.Broker, *h
	b.Token, other.Broker = role+"-token", &b
	return &other
}

func checksum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// leaveRivalsJobs gives another tenant a file, a finished job and a queued one. All that they hold says SECRET.
func leaveRivalsJobs(h *httpRig) {
	rival := h.as("rival")
	rival.do("POST files", "SECRET file", 201)
	rival.do("POST jobs", `{"id": "done", "batch": "shared", "stdin": "sha256:`+checksum("SECRET file")+`", "payload": ["cat; exit 1"]}`, 201)
	rival.do("POST jobs", `{"id": "held", "batch": "SECRET-batch", "delay": "1h", "payload": ["echo SECRET"]}`, 201)
	rival.do("POST jobs", `{"id": "SECRET-id", "batch": "shared", "delay": "1h", "payload": ["true"]}`, 201)
	rival.do("GET jobs/done/outcome", "", 200, "SECRET file")
}

// A walk is one request to a route, aimed at the other tenant's jobs where it can be.
type walk struct {
	request, body     string
	viewer, submitter int    // the statuses that they get
	tells             string // a part of the submitter's answer
}

const everyJob = `{"filter": {"id": "*"}}`

// walks has each operation of the OpenAPI file, which another test holds to the broker's routes.
var walks = map[string]walk{
	"GET /healthz":                     {"GET /healthz", "", 200, 200, ""},
	"GET /leader":                      {"GET /leader", "", 200, 200, ""},
	"GET /metrics":                     {"GET /metrics", "", 200, 403, ""},
	"GET /debug/pprof/{profile}":       {"GET /debug/pprof/heap", "", 403, 403, ""},
	"GET openapi.yaml":                 {"", "", 200, 200, ""},
	"GET session":                      {"", "", 200, 200, `"tenant":"course"`},
	"POST session":                     {"", `{"token": "viewer-token"}`, 200, 200, ""},
	"DELETE session":                   {"", "", 200, 200, ""},
	"GET overview":                     {"", "", 200, 403, ""},
	"GET history":                      {"", "", 200, 403, ""},
	"GET trend":                        {"", "", 200, 403, ""},
	"GET classes":                      {"", "", 200, 403, ""},
	"GET tenants":                      {"", "", 200, 403, ""},
	"GET demand":                       {"", "", 200, 403, ""},
	"POST pause":                       {"", "", 403, 403, ""},
	"POST reload":                      {"", "", 403, 403, ""},
	"POST resume":                      {"", "", 403, 403, ""},
	"POST freeze":                      {"", "", 403, 403, ""},
	"POST unfreeze":                    {"", "", 403, 403, ""},
	"GET jobs":                         {"", "", 200, 200, `"id":"own"`},
	"GET job-count":                    {"", "", 200, 200, `"count":1}`},
	"GET results":                      {"GET results?batch=shared", "", 200, 200, `"own"`},
	"POST jobs":                        {"", `{"id": "done", "payload": ["true"]}`, 403, 409, "another tenant"},
	"POST jobs/bulk":                   {"", `{"id": "held", "payload": ["true"]}`, 403, 200, `"status":409`},
	"GET jobs/{id}":                    {"GET jobs/done", "", 200, 404, ""},
	"GET jobs/{id}/outcome":            {"GET jobs/done/outcome", "", 200, 404, ""},
	"GET jobs/{id}/logs":               {"GET jobs/done/logs", "", 200, 404, ""},
	"POST jobs/{id}/cancel":            {"POST jobs/held/cancel", "", 403, 404, ""},
	"POST jobs/{id}/retry":             {"POST jobs/done/retry", "", 403, 404, ""},
	"POST jobs/{id}/priority":          {"POST jobs/held/priority", `{"priority": 1}`, 403, 404, ""},
	"POST jobs/cancel":                 {"", everyJob, 403, 200, `"count":0`},
	"POST jobs/retry":                  {"", everyJob, 403, 200, `"count":0`},
	"POST jobs/priority":               {"", `{"filter": {"id": "*"}, "priority": 1}`, 403, 200, `"count":0`},
	"GET batches":                      {"", "", 200, 200, `"total":1,`},
	"GET batches/{name}":               {"GET batches/shared", "", 200, 200, `"total":1,`},
	"GET batches/{name}/summary":       {"GET batches/shared/summary", "", 200, 200, `"failures":[]`},
	"GET batches/{name}/graph":         {"GET batches/shared/graph", "", 200, 200, `"own"`},
	"POST files":                       {"", "own file", 403, 201, ""},
	"PUT files/{sha256}":               {"PUT files/" + checksum("SECRET file"), "a guess", 403, 422, ""},
	"GET files/{sha256}":               {"GET files/" + checksum("SECRET file") + "?job=done", "", 200, 404, ""},
	"GET workers":                      {"", "", 200, 403, ""},
	"GET workers/{name}":               {"GET workers/w", "", 200, 403, ""},
	"POST workers/{name}/drain":        {"POST workers/w/drain", "", 403, 403, ""},
	"POST workers/{name}/resume":       {"POST workers/w/resume", "", 403, 403, ""},
	"GET reports":                      {"", "", 200, 403, ""},
	"POST reports/{id}/replay":         {"POST reports/1/replay", "", 403, 403, ""},
	"POST reports/{id}/discard":        {"POST reports/1/discard", "", 403, 403, ""},
	"POST reports/replay":              {"", "", 403, 403, ""},
	"POST reports/discard":             {"", "", 403, 403, ""},
	"GET reservations":                 {"", "", 200, 403, ""},
	"POST reservations":                {"", `{"name": "r"}`, 403, 403, ""},
	"POST reservations/{name}/renew":   {"POST reservations/r/renew", "", 403, 403, ""},
	"POST reservations/{name}/release": {"POST reservations/r/release", "", 403, 403, ""},
	"GET usage":                        {"GET usage?by=tenant", "", 200, 200, `"course"`},
	"GET plan":                         {"", "", 200, 403, ""},
	"GET events":                       {"HEAD events?topic=workers", "", 200, 403, ""},
	"GET backup":                       {"", "", 403, 403, ""},
}

func (h *httpRig) routes() (routes []string) {
	doc, err := openapi3.NewLoader().LoadFromData(h.do("GET openapi.yaml", "", 200))
	must(h.t, err)
	for path, item := range doc.Paths.Map() {
		for method := range item.Operations() {
			routes = append(routes, method+" "+strings.TrimPrefix(path, "/api/v1/"))
		}
	}
	return slices.Sorted(slices.Values(routes))
}

func (h *httpRig) walk(route string) (status int, answer string) {
	resp, body := h.send(h.request(cmp.Or(walks[route].request, route), walks[route].body)) //nolint:bodyclose // send closes it.
	return resp.StatusCode, string(body)
}

func TestEveryRouteWithEveryRole(t *testing.T) {
	t.Parallel()
	h := startWithRoles(t, "")
	h.StartWorker("w")
	leaveRivalsJobs(h)
	app := h.as("submitter")
	app.do("POST jobs", `{"id": "own", "batch": "shared", "payload": ["echo mine"]}`, 201, `"tenant":"course"`)
	app.do("GET jobs/own/outcome", "", 200)
	open := []string{"GET /healthz", "GET /leader", "POST session", "DELETE session"}
	for _, route := range h.routes() {
		w, known := walks[route]
		if !known {
			t.Fatalf("%s is new: say in walks what each role gets from it", route)
		}
		if status, _ := h.as("unknown").walk(route); (status != 401) != slices.Contains(open, route) {
			t.Errorf("%s: an unknown token got %d", route, status)
		}
		if status, answer := h.as("viewer").walk(route); status != w.viewer {
			t.Errorf("%s: a viewer got %d %.200s, want %d", route, status, answer, w.viewer)
		}
		if status, answer := app.walk(route); status != w.submitter || !strings.Contains(answer, w.tells) || strings.Contains(answer, "SECRET") {
			t.Errorf("%s: a submitter got %d %.500s, want %d with %s", route, status, answer, w.submitter, w.tells)
		}
	}
	for id, state := range map[string]protocol.State{"done": protocol.Failed, "held": protocol.Queued} {
		if job := fromJSON[api.Job](t, h.do("GET jobs/"+id, "", 200)); job.State != state || len(job.Changes) != 1 || job.Changes[0].By != "rival" {
			t.Errorf("the other tenant's job has changed: %+v", job)
		}
	}
	for _, route := range h.routes() {
		if status, answer := h.walk(route); status == 401 || status == 403 {
			t.Errorf("%s: an admin got %d %.200s", route, status, answer)
		}
	}
}

func TestASubmitterKeepsToItsTenant(t *testing.T) {
	t.Parallel()
	h := startWithRoles(t, "")
	h.StartWorker("w")
	app := h.as("submitter")
	events, err := http.DefaultClient.Do(app.request("GET events", ""))
	must(t, err)
	defer events.Body.Close()
	leaveRivalsJobs(h)
	app.do("POST files", "own file", 201)
	app.do("POST jobs", `{"id": "own", "delay": "1h", "payload": ["true"]}`, 201)
	for lines := bufio.NewScanner(events.Body); !strings.Contains(lines.Text(), `"job":"own"`); {
		if strings.HasPrefix(lines.Text(), "data:") || !lines.Scan() {
			t.Fatalf("before its own job, the stream gave %q", lines.Text())
		}
	}
	app.do("POST jobs/own/priority", `{"priority": 0}`, 200)
	h.do("POST jobs/cancel", `{"ids": ["own"]}`, 200)
	h.do("GET jobs", "", 200) // which puts the finished jobs in the archive
	h.Restart()
	h.StartWorker("w2")

	secretFile := "sha256:" + checksum("SECRET file")
	for job, status := range map[string]int{
		`"id": "done"`: 409, `"id": "done", "once": true`: 409, `"after": ["done"]`: 409, `"after_any": ["held"]`: 409,
		`"tenant": "other"`: 403, `"headers": ["meta.tenant=course", "meta.eb.tenant=other"]`: 403, `"headers": ["meta.tenant="]`: 403,
		`"parent": "held"`: 403, `"reservation": "r"`: 403, `"stdin": "` + secretFile + `"`: 409,
	} {
		if answer := app.do("POST jobs", `{`+job+`, "payload": ["cat"]}`, status); strings.Contains(string(answer), "SECRET") {
			t.Errorf("%s: the refusal says %s", job, answer)
		}
	}
	app.do("GET jobs?tenant=other", "", 403)
	app.do("GET usage?tenant=other", "", 403)
	app.do("GET batches/SECRET-batch", "", 404)
	app.do("POST jobs/cancel", `{"ids": ["held"], "dry_run": true}`, 200, `"count":0`, "unknown")
	app.do("POST jobs/retry", `{"ids": ["done"], "dependants": true}`, 200, `"count":0`, "No job has the ID")

	app.do("GET files/"+checksum("own file"), "", 200)
	app.do("GET files/"+secretFile, "", 404)
	h.do("POST jobs", `{"id": "given", "tenant": "course", "stdin": "`+secretFile+`", "payload": ["true"]}`, 201)
	app.do("GET files/"+secretFile+"?job=given", "", 200)
	app.do("POST files", "SECRET file", 201)
	app.do("POST jobs", `{"stdin": "`+secretFile+`", "payload": ["true"]}`, 201)

	job := fromJSON[api.Job](t, app.do("POST jobs/own/retry", "", 200))
	job = fromJSON[api.Job](t, app.do("GET jobs/"+job.ID, "", 200))
	var story []string
	for _, c := range append(job.Earlier[0].Changes, job.Changes...) {
		story = append(story, c.Action+" by "+c.By)
	}
	if want := []string{"submit by app", "priority by app", "cancel by root", "retry by app"}; !slices.Equal(story, want) {
		t.Errorf("the job's changes are %q, want %q", story, want)
	}
	if shown := h.Run("job", "own", "--token-file", WriteFile(t, "token", "submitter-token")).Stdout; !strings.Contains(shown, "retry by app") {
		t.Errorf("the command shows %s", shown)
	}
	Eventually(t, "the log to name who retried", func() bool {
		return slices.ContainsFunc(strings.Split(h.Stderr(), "\n"), func(line string) bool {
			return strings.Contains(line, "/own/retry") && strings.Contains(line, "app")
		})
	})
}

func TestASignOutOutlastsARestart(t *testing.T) {
	t.Parallel()
	h := startWithRoles(t, "")
	h.Token = ""
	with := func(cookie, line string) int {
		req := h.request(line, "")
		req.Header.Set("Cookie", cookie)
		resp, _ := h.send(req) //nolint:bodyclose // send closes it.
		return resp.StatusCode
	}
	signIn := func() string {
		resp, _ := h.send(h.request("POST session", `{"token": "admin-token"}`)) //nolint:bodyclose // send closes it.
		cookie, _, _ := strings.Cut(resp.Header.Get("Set-Cookie"), ";")
		return cookie
	}
	leaving, staying := signIn(), signIn()
	with(leaving, "DELETE session")
	h.Restart()
	if left, stayed := with(leaving, "GET backup"), with(staying, "GET backup"); left != 401 || stayed != 200 {
		t.Errorf("the session that signed out got %d, and the other %d", left, stayed)
	}
}

func TestAKeyKeepsToItsTenant(t *testing.T) {
	t.Parallel()
	keys := t.TempDir()
	key := func(name string) string { return strings.TrimSpace(Run(t, "keygen", filepath.Join(keys, name)).Stdout) }
	server := key("broker")
	h := startWithRoles(t, fmt.Sprintf("clients: {curve_keys: [%q, %q]}\ncurve: {secret_key_file: %q, tenants: [{name: lab, tenant: course, key_file: %q}]}\n",
		key("lab"), key("free"), filepath.Join(keys, "broker.key"), filepath.Join(keys, "lab.pub")))
	h.StartWorker("w")
	leaveRivalsJobs(h)
	h.as("rival").do("POST jobs", `{"id": "left", "payload": ["echo SECRET > $EVALBROKER_OUTPUT/f"]}`, 201)
	h.do("GET jobs/left/outcome", "", 200)
	run := func(key, want string, args ...string) {
		t.Helper()
		got := h.Run(slices.Concat(args[:1], []string{"--server-key=" + server, "--secret-key-file", filepath.Join(keys, key+".key")}, args[1:])...)
		if all := got.Stdout + got.Stderr; !strings.Contains(all, want) || key == "lab" && strings.Contains(all, "SECRET") {
			t.Errorf("%s with the key %s: want %q, got %s", args, key, want, all)
		}
	}
	secretFile := "f=sha256:" + checksum("SECRET file")
	run("lab", "own file", "submit", "--id", "own", "--wait", "--file", "f="+WriteFile(t, "f", "own file"), "--", "cat f")
	h.do("GET jobs/own", "", 200, `"tenant":"course"`, `"by":"lab"`)
	run("lab", "another tenant", "submit", "--id", "done", "--", "true")
	run("lab", "only to the tenant", "submit", "--tenant", "other", "--", "true")
	run("lab", "does not know", "submit", "--after", "left", "--", "true")
	run("lab", "does not have", "submit", "--wait", "--file", secretFile, "--", "cat f")
	run("lab", "No job has the ID", "fetch", "left", t.TempDir())
	run("free", "SECRET", "submit", "--wait", "--file", secretFile, "--", "cat f")
	run("lab", "size 11", "submit", "--wait", "--file", "f="+WriteFile(t, "f", "SECRET file"), "--", "echo size $(wc -c <f)")

	secret, err := config.ReadKey(filepath.Join(keys, "lab.key"))
	must(t, err)
	lab, err := client.New(client.Config{Brokers: []string{h.Clients}, Curve: protocol.Curve{ServerKey: server, SecretKey: secret}, Detached: true})
	must(t, err)
	defer lab.Close()
	if outcome, _ := lab.Wait(Context(t), "done"); outcome.State == protocol.Failed || outcome.Result != "" {
		t.Errorf("waiting for another tenant's job gave %+v", outcome)
	}
	if state, err := lab.State(Context(t), "held"); state != protocol.Unknown {
		t.Errorf("another tenant's job is %s, %v", state, err)
	}
	go func() { _ = lab.Freeze(t.Context()) }()
	Eventually(t, "the freeze to be refused", func() bool { return strings.Contains(h.Stderr(), "may not freeze") })
	h.do("GET overview", "", 200, `"frozen":false`)
}
