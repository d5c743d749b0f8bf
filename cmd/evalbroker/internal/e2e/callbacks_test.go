package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	webhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

const (
	signingSecret      = "whsec_MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIz"
	otherSigningSecret = "whsec_YWJjZGVmZ2hpamtsbW5vcHFyc3R1dnd4"
	neverAnswer        = -1
)

// A receiver is an application that verifies callbacks with [signingSecret].
type receiver struct {
	t   *testing.T
	url string

	mu     sync.Mutex
	status int
	taken  map[string]api.Callback // by job
	ids    map[string][]string     // the webhook-id of each verified request, by job
}

func startReceiver(t *testing.T, status int) *receiver {
	r := &receiver{t: t, status: status, taken: map[string]api.Callback{}, ids: map[string][]string{}}
	verifier, err := webhooks.NewWebhook(signingSecret)
	must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		var c api.Callback
		body, _ := io.ReadAll(request.Body) // A part of it fails below.
		if verifier.Verify(body, request.Header) != nil || json.Unmarshal(body, &c) != nil {
			w.WriteHeader(http.StatusUnauthorized)
		} else if status := r.note(c, request.Header.Get("webhook-id")); status == neverAnswer {
			<-request.Context().Done()
		} else {
			w.WriteHeader(status)
		}
	}))
	t.Cleanup(server.Close)
	r.url = server.URL
	return r
}

func (r *receiver) note(c api.Callback, id string) (status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ids[c.Data.ID] = append(r.ids[c.Data.ID], id); r.status == http.StatusOK {
		r.taken[c.Data.ID] = c
	}
	return r.status
}

func (r *receiver) answer(status int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status = status
}

func (r *receiver) tries(job string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.ids[job])
}

func (r *receiver) await(job string) (c api.Callback) {
	r.t.Helper()
	Eventually(r.t, "the callback of "+job, func() (taken bool) {
		r.mu.Lock()
		defer r.mu.Unlock()
		c, taken = r.taken[job]
		return taken
	})
	return c
}

func (r *receiver) entry(name, secret string) string {
	return fmt.Sprintf("\n- {name: %s, url: '%s/done', secret: %s}", name, r.url, secret)
}

func TestCallbacksAreSignedKeptAndApart(t *testing.T) {
	t.Parallel()
	app, dead, lost, f := startReceiver(t, http.StatusOK), startReceiver(t, neverAnswer), startReceiver(t, http.StatusNotFound), StartFrontend(t)
	b := StartBroker(t, patientStore+"\n"+f.YAML()+"scheduling: {rules: [{id: 'ruled*', options: [callback=app]}]}\ncallbacks:"+
		app.entry("app", signingSecret)+dead.entry("dead", signingSecret)+lost.entry("lost", signingSecret))
	b.StartWorker("w", "--slots", "4")
	if got := b.Run("submit", "--callback", app.url, "--", "true"); got.Code == 0 || !strings.Contains(got.Stderr, "has no callback") {
		t.Errorf("a URL as a callback gave %+v", got)
	}

	const stuck = 17 // more than notifier.concurrency
	for i := range stuck {
		submitOverHTTP(t, b, fmt.Sprint("stuck", i), "true", "meta.eb.callback=dead")
	}
	for i := range stuck {
		f.Await(fmt.Sprint("stuck", i))
	}
	Eventually(t, "a request that hangs", func() bool { return len(dead.tries("stuck0")) > 0 })
	jobs := WriteFile(t, "jobs.jsonl", `
		{"id": "good", "headers": ["meta.student=7"], "payload": ["printf '<8> \"of\" 10'"]}
		{"id": "parked", "callback": "lost", "payload": ["true"]}`)
	if got := b.Run("submit", "--callback", "app", "--from", jobs); got.Code != 0 {
		t.Fatalf("submit gave %+v", got)
	}
	submitOverHTTP(t, b, "ruled", "echo no >&2; exit 3")
	submitOverHTTP(t, b, "ruled-later", "true", "meta.delay=1h")
	_, err := b.API().Cancel(Context(t), "ruled-later", "")
	must(t, err)

	good, failed := app.await("good"), app.await("ruled")
	if job := awaitJobState(t, b, "good", protocol.Succeeded); good.Type != "job.succeeded" || good.Data.Result != `<8> "of" 10` ||
		!slices.Contains(good.Data.Headers, "meta.student=7") || good.Data.Payload != nil || good.Timestamp.UnixMicro() != job.FinishedAt.UnixMicro() {
		t.Errorf("got %+v for %+v", good, job)
	}
	if failed.Type != "job.failed" || !strings.Contains(failed.Data.Message, "no") || *failed.Data.Attempts[0].ExitCode != 3 {
		t.Errorf("got %+v", failed)
	}
	if got := app.await("ruled-later"); got.Type != "job.cancelled" || got.Data.Waiting != nil {
		t.Errorf("got %+v", got)
	}
	Eventually(t, "a parked report", func() bool {
		return strings.Contains(b.Run("reports", "--parked").Stdout, `the callback "lost" answered 404`)
	})

	_, err = b.API().Pause(Context(t)) // a change that is stored after the parking
	must(t, err)
	log := b.Stderr()
	dead.answer(http.StatusOK)
	lost.answer(http.StatusOK)
	b.Restart()
	for i := range stuck {
		dead.await(fmt.Sprint("stuck", i))
	}
	if ids := dead.tries("stuck0"); ids[0] != ids[len(ids)-1] || len(ids) < 2 || ids[0] == dead.tries("stuck1")[0] {
		t.Errorf("the tries had the IDs %q, and another job %q", ids, dead.tries("stuck1"))
	}
	if got := b.Run("replay", "--all"); got.Code != 0 || !strings.Contains(got.Stdout, "1 report") {
		t.Errorf("replay gave %+v", got)
	}
	lost.await("parked")
	awaitNoPendingReports(t, b)
	if strings.Contains(log+b.Stderr(), signingSecret[len("whsec_"):]) {
		t.Error("the log has the secret")
	}
}
