package e2e

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// An httpRig makes plain HTTP requests, and holds each exchange to the OpenAPI file that the broker serves.
type httpRig struct {
	*Broker
	t      *testing.T
	router routers.Router
	unused map[string]bool // the operations that have not succeeded yet
}

func newHTTPRig(t *testing.T, b *Broker) *httpRig {
	t.Helper()
	h := &httpRig{Broker: b, t: t, unused: map[string]bool{}}
	_, file := h.send(h.request("GET /api/v1/openapi.yaml", ""))
	doc, err := openapi3.NewLoader().LoadFromData(file)
	must(t, err)
	h.router, err = legacy.NewRouter(doc)
	must(t, err)
	for _, item := range doc.Paths.Map() {
		for _, op := range item.Operations() {
			h.unused[op.OperationID] = true
		}
	}
	return h
}

// request takes "METHOD /path". A path with no leading / is under /api/v1.
func (h *httpRig) request(line, body string) *http.Request {
	method, path, _ := strings.Cut(line, " ")
	if path[0] != '/' {
		path = "/api/v1/" + path
	}
	req, err := http.NewRequestWithContext(Context(h.t), method, h.URL+path, strings.NewReader(body))
	must(h.t, err)
	req.Header.Set("Content-Type", "application/json")
	if h.Token != "" {
		req.Header.Set("Authorization", "Bearer "+h.Token)
	}
	return req
}

func (h *httpRig) send(req *http.Request) (*http.Response, []byte) {
	h.t.Helper()
	resp, err := http.DefaultClient.Do(req)
	must(h.t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(h.t, err)
	return resp, body
}

// do wants a status, and each of the texts in the answer.
func (h *httpRig) do(line, body string, status int, texts ...string) []byte {
	h.t.Helper()
	resp, answer := h.send(h.request(line, body))
	if resp.StatusCode != status {
		h.t.Fatalf("%s %s: got %s %.500s, want %d", line, body, resp.Status, answer, status)
	}
	for _, text := range texts {
		if !bytes.Contains(answer, []byte(text)) {
			h.t.Errorf("%s: the answer lacks %s: %.2000s", line, text, answer)
		}
	}
	req := h.request(strings.Replace(line, "HEAD ", "GET ", 1), body)
	req.URL.Path, req.URL.RawPath = req.URL.EscapedPath(), "" // This router would split an ID at its /.
	route, parameters, err := h.router.FindRoute(req)
	must(h.t, err)
	options := &openapi3filter.Options{IncludeResponseStatus: true, ExcludeResponseBody: !json.Valid(answer)}
	in := &openapi3filter.RequestValidationInput{Request: req, PathParams: parameters, Route: route, Options: options}
	options.AuthenticationFunc = openapi3filter.NoopAuthenticationFunc
	out := &openapi3filter.ResponseValidationInput{RequestValidationInput: in, Status: status, Header: resp.Header, Options: options}
	err = openapi3filter.ValidateResponse(req.Context(), out.SetBodyBytes(answer))
	if err == nil && status < http.StatusMultipleChoices {
		err = openapi3filter.ValidateRequest(req.Context(), in)
		delete(h.unused, route.Operation.OperationID)
	}
	if err != nil {
		h.t.Errorf("%s breaks the OpenAPI file: %v", line, err)
	}
	return answer
}

func fromJSON[T any, Text string | []byte](t testing.TB, text Text) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}

func submitOverHTTP(t testing.TB, b *Broker, id, script string, headers ...string) {
	t.Helper()
	_, err := b.API().Submit(Context(t), api.Submission{ID: id, Headers: headers, Payload: []string{script}})
	must(t, err)
}

func awaitJobState(t testing.TB, b *Broker, id string, state protocol.State) (job api.Job) {
	t.Helper()
	ctx := Context(t)
	Eventually(t, id+" to be "+string(state), func() bool {
		job, _ = b.API().Job(ctx, id)
		return job.State == state
	})
	return job
}

// parkReports runs jobs whose reports the frontend answers with 404, and returns the reports' numbers.
func parkReports(t *testing.T, b *Broker, f *Frontend, jobs ...string) (ids []uint64) {
	t.Helper()
	f.Refuse(http.StatusNotFound)
	defer f.Refuse(0)
	for i, job := range jobs {
		submitOverHTTP(t, b, job, "true")
		Eventually(t, "the report of "+job+" to be parked", func() bool {
			for report, err := range b.API().Reports(Context(t), true) {
				if must(t, err); report.Job == job {
					ids = append(ids, report.ID)
				}
			}
			return len(ids) > i
		})
	}
	return ids
}

func awaitNoPendingReports(t *testing.T, b *Broker) {
	t.Helper()
	Eventually(t, "the reports to be delivered", func() bool {
		overview, err := b.API().Overview(Context(t))
		return err == nil && overview.Reports == 0
	})
}
