// Package timelinetest writes made-up histories for tests.
package timelinetest

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// At returns the time so many seconds into a history.
func At(seconds float64) time.Time {
	return time.Date(2030, 6, 1, 9, 0, 0, 0, time.UTC).Add(time.Duration(seconds * float64(time.Second)).Round(time.Microsecond))
}

// A Job is a finished run. Its times are seconds, as for [At].
type Job struct {
	ID       string // a number if it is empty
	Headers  string // with spaces between
	Arrived  float64
	Attempts []Attempt
	State    records.State // the zero value means succeeded
	Finished float64       // the end of the last attempt if it is 0
}

// An Attempt is one of a [Job].
type Attempt struct {
	Worker     string
	Start, End float64
	CPU        time.Duration
	Units      map[string][]string
}

// Ran returns a single attempt.
func Ran(worker string, start, end float64) []Attempt {
	return []Attempt{{Worker: worker, Start: start, End: end}}
}

// Archive returns an archive of jobs, which are given in order of arrival.
func Archive(t testing.TB, jobs ...Job) *archive.Archive {
	t.Helper()
	history, err := archive.OpenTemporary(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = history.Close() })
	Add(t, history, 1, jobs)
	return history
}

// Add stores more jobs, with sequence numbers from first on.
func Add(t testing.TB, history *archive.Archive, first uint64, jobs []Job) {
	t.Helper()
	var runs []records.Finished
	for i, j := range jobs {
		runs = append(runs, j.stored(t, first+uint64(i)))
	}
	if err := history.Put(t.Context(), runs); err != nil {
		t.Fatal(err)
	}
}

func (j Job) stored(t testing.TB, seq uint64) records.Finished {
	status := records.Status{State: cmp.Or(j.State, records.Succeeded), Finished: At(j.Finished)}
	for i, a := range j.Attempts {
		attempt := records.Attempt{Worker: a.Worker, Started: At(a.Start), Ended: At(a.End), End: records.EndInternalError, Counted: i < len(j.Attempts)-1, Units: a.Units}
		attempt.Note(protocol.Done{Usage: protocol.Usage{Measured: a.CPU > 0, CPU: a.CPU}})
		if i == len(j.Attempts)-1 {
			attempt.End, status.Finished = records.EndOK, At(max(j.Finished, a.End))
		}
		status.Begin(attempt)
	}
	eval := protocol.Eval{ID: cmp.Or(j.ID, strconv.FormatUint(seq, 10)), Headers: strings.Fields(j.Headers)}
	options, err := protocol.ParseOptions(eval.Headers)
	if err != nil {
		t.Fatal(err)
	}
	class := slices.DeleteFunc(slices.Sorted(slices.Values(eval.Headers)), func(h string) bool { return strings.HasPrefix(h, protocol.MetaPrefix) })
	return records.Finished{
		Seq: seq, Request: new(records.Encoder).Request(records.Submitted, At(j.Arrived), eval, nil, false), Status: status.Encoded(),
		Class: strings.Join(class, " "), Tenant: options.Tenant, Batch: options.Batch, Priority: options.Priority,
	}
}
