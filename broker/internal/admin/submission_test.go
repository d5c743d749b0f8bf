package admin

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol/api"
)

func withBody(body string) *http.Request {
	return httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
}

func TestASubmissionTakesOptionsAsKeys(t *testing.T) {
	sum := "sha256:" + strings.Repeat("a", 64)
	for keys, want := range map[string]string{
		`"headers": ["env=c"], "priority": 0, "tenant": null`: "env=c meta.priority=0",
		`"file": ["a=` + sum + `"], "stdin": "` + sum + `"`:   "meta.eb.file=a=" + sum + " meta.eb.stdin=" + sum,
		`"limit": {"memory": "64MiB", "processes": 8.0}`:      "meta.eb.limit.memory=64MiB meta.eb.limit.processes=8",
		`"Kill_Grace": "1s", "keep_output": true`:             "meta.eb.kill_grace=1s meta.eb.keep_output=true",

		`"keep_output": "yes"`: "the body's keep_output: want true or false, not this string",
		`"payload": "x"`:       "the body's payload: want an array of strings, not string",
		`"colour": "red"`:      `the body is not the JSON that this route takes: unknown field "colour"`,
	} {
		eval, err := readSubmission(withBody(`{"id": "j", ` + keys + `}`))
		got := strings.Join(eval.Headers, " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", keys, got, want)
		}
	}
}

func TestFiltersOfEndingsAreTheSameInAQueryAndABody(t *testing.T) {
	for _, c := range []struct{ query, body, want string }{
		{"exit_code=0", `{"exit_code": 0}`, `{"exit_code":0}`},
		{"signal=11&ended_by=memory", `{"signal": 11, "ended_by": "memory"}`, `{"signal":11,"ended_by":"memory"}`},
		{"signal=0", `{"signal": 0}`, "signal: want 1 to 127"},
		{"exit_code=256", `{"exit_code": 256}`, "exit_code: want 0 to 255"},
		{"exit_code=one", `{"exit_code": "one"}`, "exit_code: want a whole number"},
		{"ended_by=time", `{"ended_by": "time"}`, "ended_by: want one of [timeout memory"},
	} {
		query, _ := url.ParseQuery(c.query)
		f, err := filterInQuery(query)
		if err == nil {
			err = checkFilter(f, outcomes)
		}
		expectFilter(t, c.query, c.want, f, err)
		f, err = filterInBody(c.body)
		expectFilter(t, c.body, c.want, f, err)
	}
	for _, body := range []string{`{"id": "*", "exit_code": null}`, `{"id": "*", "ended_by": ""}`, `{"headers": []}`} {
		f, err := filterInBody(body)
		expectFilter(t, body, "is empty", f, err)
	}
}

func filterInBody(body string) (api.Filter, error) {
	var f sweepFilter
	if err := decode(withBody(body), &f); err != nil {
		return api.Filter{}, err
	}
	return f.checked(context.Background(), outcomes)
}

func expectFilter(t *testing.T, given, want string, f api.Filter, err error) {
	t.Helper()
	answer := httptest.NewRecorder()
	if err != nil {
		refuse(answer, err)
	} else {
		_ = writeJSON(answer, http.StatusOK, f)
	}
	if !strings.Contains(answer.Body.String(), want) {
		t.Errorf("%s: got %s, want %s", given, answer.Body, want)
	}
}
