package jobs

import (
	"cmp"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
)

// A Loader gathers the stored runs, whose requests all come before their statuses.
type Loader struct{ runs []*Run }

// AddRequest takes a stored request. They come in the order of their keys.
func (l *Loader) AddRequest(key uint64, value string) error {
	request := records.Request(value)
	r := newRun(key, request)
	r.durability = Stored
	l.runs = append(l.runs, r)
	return request.Check()
}

// AddStatus takes a stored status, and returns its run. That is nil if the request is lost.
func (l *Loader) AddStatus(key uint64, value string) (r *Run, err error) {
	i, found := slices.BinarySearchFunc(l.runs, key, func(r *Run, seq uint64) int { return cmp.Compare(r.seq, seq) })
	if !found {
		return nil, nil
	}
	r = l.runs[i]
	r.status, err = records.DecodeStatus(value)
	return r, err
}

// Take returns the runs in the order of their arrival, and makes room for them in a table.
func (l *Loader) Take(t *Table) []*Run {
	runs := l.runs
	l.runs, t.byID = nil, make(map[string]*Run, len(runs))
	return runs
}

// Restore adds a loaded run as the latest of its ID. One that was running is Running, with no
// attempt yet. One that has an outcome is Finishing, until the history takes it.
func (t *Table) Restore(r *Run, spec *specs.Spec) {
	r.spec = spec
	switch r.State() {
	case records.Queued:
		r.phase = Queued
	case records.Running:
		r.phase = Running
	default:
		r.phase = Finishing
	}
	if r.Live() {
		t.specs.Open(spec)
	}
	t.byID[r.ID()] = r
	t.list(r, r.State())
}
