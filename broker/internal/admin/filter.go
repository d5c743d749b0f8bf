package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// filterParameters are those that [filterInQuery] reads.
const filterParameters = "state id tenant class worker header exit_code signal ended_by batch since until after"

// listFilter returns the checked filter of a request that reads jobs.
func listFilter(r *http.Request) (api.Filter, error) {
	f, err := filterInQuery(r.URL.Query())
	_, tenantErr := confine(r.Context(), f.Tenant)
	return f, cmp.Or(err, tenantErr, checkFilter(f, slices.Concat(liveStates, outcomes)))
}

// filterInQuery reads the filter of a list. An empty parameter matches any value.
func filterInQuery(q url.Values) (api.Filter, error) {
	f := api.Filter{
		State: protocol.State(q.Get("state")), ID: q.Get("id"),
		Tenant: q.Get("tenant"), Class: q.Get("class"), Worker: q.Get("worker"), EndedBy: q.Get("ended_by"),
		Batch: q.Get("batch"), After: q.Get("after"),
		Headers: slices.DeleteFunc(q["header"], func(header string) bool { return header == "" }),
	}
	exitCode, exitErr := numberInQuery(q, "exit_code")
	signal, signalErr := numberInQuery(q, "signal")
	var sinceErr, untilErr error
	f.Since, sinceErr = timeInQuery(q, "since")
	f.Until, untilErr = timeInQuery(q, "until")
	if err := cmp.Or(exitErr, signalErr, sinceErr, untilErr); err != nil {
		return f, err
	}
	return withEnding(f, exitCode, signal)
}

// numberInQuery returns nil for a parameter that is missing or empty.
func numberInQuery(q url.Values, name string) (*int, error) {
	if q.Get(name) == "" {
		return nil, nil
	}
	n, err := strconv.Atoi(q.Get(name))
	if err != nil {
		return nil, invalid("%s: want a whole number, not %.80q", name, q.Get(name))
	}
	return &n, nil
}

// withEnding adds an exit code and a signal, either of which may be nil. It refuses the
// signal 0, which a filter would take for any signal.
func withEnding(f api.Filter, exitCode, signal *int) (api.Filter, error) {
	switch {
	case exitCode != nil && (*exitCode < 0 || *exitCode > 255):
		return f, invalid("exit_code: want 0 to 255, not %d", *exitCode)
	case signal != nil && (*signal < 1 || *signal > 127):
		return f, invalid("signal: want 1 to 127, not %d", *signal)
	case signal != nil:
		f.Signal = *signal
	}
	f.ExitCode = exitCode
	return f, nil
}

// checkFilter also bounds a filter's size, since the loop compares it with each job.
func checkFilter(f api.Filter, states []protocol.State) error {
	const mostHeaders, mostWildcards = 32, 32
	if len(f.Headers) > mostHeaders || strings.Count(f.ID, "*") > mostWildcards {
		return invalid("a filter takes at most %d headers, and %d * in its ID", mostHeaders, mostWildcards)
	}
	if !f.Until.IsZero() && !f.Since.Before(f.Until) {
		return invalid("the period is empty: since must come before until")
	}
	for _, header := range f.Headers {
		if strings.Index(header, "=") < 1 {
			return invalid("header: want key=value, not %.80q", header)
		}
	}
	return cmp.Or(oneOf("state", f.State, states...), oneOf("ended_by", f.EndedBy,
		protocol.LimitTimeout, protocol.LimitMemory, protocol.LimitCPU, protocol.LimitProcesses, protocol.LimitDisk))
}

// A sweepFilter is the filter of a change to many jobs. It refuses an empty field, which is
// what a script's unset variable makes, and which would match every job.
type sweepFilter struct {
	State    term[protocol.State] `json:"state"`
	ID       term[string]         `json:"id"`
	Tenant   term[string]         `json:"tenant"`
	Class    term[string]         `json:"class"`
	Worker   term[string]         `json:"worker"`
	Headers  []string             `json:"headers"`
	ExitCode term[*int]           `json:"exit_code"`
	Signal   term[*int]           `json:"signal"`
	EndedBy  term[string]         `json:"ended_by"`
	Batch    term[string]         `json:"batch"`
	Since    term[time.Time]      `json:"since"`
	Until    term[time.Time]      `json:"until"`
	After    term[string]         `json:"after"`
}

// A term is a field that may be left out, but may not be null or "".
type term[T comparable] struct{ value T }

func (t *term[T]) UnmarshalJSON(data []byte) error {
	if err := json.Unmarshal(data, &t.value); err != nil || *t != (term[T]{}) {
		return err
	}
	return errors.New("a field of the filter is empty; leave it out to match any value")
}

// checked returns the filter, which must have a field, and no state but the given ones.
func (s sweepFilter) checked(ctx context.Context, states []protocol.State) (api.Filter, error) {
	f := api.Filter{
		State: s.State.value, ID: s.ID.value, Tenant: s.Tenant.value, Class: s.Class.value, Worker: s.Worker.value,
		EndedBy: s.EndedBy.value, Batch: s.Batch.value, Since: s.Since.value, Until: s.Until.value, After: s.After.value,
	}
	if len(s.Headers) > 0 {
		f.Headers = s.Headers
	}
	f, err := withEnding(f, s.ExitCode.value, s.Signal.value)
	if err != nil {
		return f, err
	}
	if reflect.ValueOf(f).IsZero() {
		return f, invalid(`the filter is empty; for every job, send {"filter": {"id": "*"}}`)
	}
	f.Tenant, err = confine(ctx, f.Tenant)
	return f, cmp.Or(err, checkFilter(f, states))
}

// timeInQuery returns the zero time for a parameter that is missing or empty.
func timeInQuery(query url.Values, name string) (time.Time, error) {
	text := query.Get(name)
	if text == "" {
		return time.Time{}, nil
	}
	t, err := time.Parse(time.RFC3339, strings.ReplaceAll(text, " ", "+")) // a bare + in a query is a space
	if err != nil {
		return t, invalid("%s: want a time with its zone, such as 2030-06-01T09:00:00Z, not %.80q", name, text)
	}
	return t, nil
}
