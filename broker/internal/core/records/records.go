// Package records owns the stored form of everything that the core keeps: jobs, reports,
// workers and their profiles, cordons, reservations and the broker's mode. It decides nothing.
//
// The order of the fields in each encoding is part of the store's format.
package records

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// A Record is something that can be stored.
type Record interface {
	kind() store.Kind
	encode(*codec.Writer)
}

// An Encoder reuses one buffer for the records that it encodes. The zero value is ready for use.
type Encoder struct{ w codec.Writer }

// Encode returns a record's kind and its stored form.
func (e *Encoder) Encode(r Record) (store.Kind, string) {
	r.encode(&e.w)
	return r.kind(), e.w.Finish()
}

// ControlKey is the key of the one [Control] record.
const ControlKey = 1

// Control is the one record about the broker as a whole.
type Control struct {
	Frozen, Paused bool
	FirstKey       uint64 // no token of this store is lower
}

func (*Control) kind() store.Kind { return store.Control }

func (c *Control) encode(w *codec.Writer) {
	w.Bool(c.Frozen)
	w.Bool(c.Paused)
	w.Uint(c.FirstKey)
}

// DecodeControl reads a stored [Control].
func DecodeControl(value string) (Control, error) {
	r := codec.Read(value)
	c := Control{Frozen: r.Bool(), Paused: r.Bool(), FirstKey: r.Uint()}
	return c, r.Err()
}

// A Report is what the frontend or a callback has not taken yet. With no JobID, it is an error report.
type Report struct {
	JobID    string
	Message  string
	Created  time.Time
	Reason   string    // why it is parked
	Callback *Callback // nil for the frontend
	OK       bool
	Parked   bool
}

// A Callback is where a report goes in place of the frontend, and what is posted there.
type Callback struct{ Name, Body string }

func (*Report) kind() store.Kind { return store.Report }

func (p *Report) encode(w *codec.Writer) {
	w.Text(p.JobID)
	w.Bool(p.OK)
	w.Text(p.Message)
	w.Time(p.Created)
	w.Bool(p.Parked)
	w.Text(p.Reason)
	if p.Callback != nil {
		w.Text(p.Callback.Name)
		w.Text(p.Callback.Body)
	}
}

// DecodeReport reads a stored [Report].
func DecodeReport(value string) (Report, error) {
	r := codec.Read(value)
	p := Report{JobID: r.Text(), OK: r.Bool(), Message: r.Text(), Created: r.Time(), Parked: r.Bool(), Reason: r.Text()}
	if r.Rest() != "" {
		p.Callback = &Callback{Name: r.Text(), Body: r.Text()}
	}
	return p, r.Err()
}
