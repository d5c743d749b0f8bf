package records

import (
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/protocol"
)

// An Origin says how a run of a job ID began. The numbers are part of the store's format.
type Origin uint8

// The origins of a run.
const (
	Submitted   Origin = 0
	Resubmitted Origin = 1 // an earlier run of the ID was known, and a worker may still hold it
	Found       Origin = 2 // on a worker; its payload is unknown, so it cannot run again
	Rebuild     Origin = 3 // the broker made it, to replace the lost output of another run
)

// A Request is a job as it was submitted, in its stored form. It never changes,
// and is the only copy of the payload in memory.
type Request string

// Request encodes a job, with the options that the broker implied for it. With
// allLabels, the job's own meta.eb. headers are labels; see [Request.AllLabels].
func (e *Encoder) Request(origin Origin, at time.Time, eval protocol.Eval, implied []string, allLabels bool) Request {
	w := &e.w
	w.Uint(uint64(origin))
	w.Time(at)
	w.Text(eval.ID)
	w.List(eval.Headers)
	w.List(implied)
	w.List(eval.Payload)
	if !allLabels && slices.ContainsFunc(eval.Headers, isReserved) {
		w.Bool(true)
	}
	return Request(w.Finish())
}

func (q Request) open() (r codec.Reader, origin Origin, at time.Time, id string) {
	r = codec.Read(string(q))
	origin, at, id = Origin(r.Uint()), r.Time(), r.Text()
	return r, origin, at, id
}

// Check says whether a stored request is whole.
func (q Request) Check() error {
	r, _, _, _ := q.open()
	r.SkipList()
	r.SkipList()
	r.SkipList()
	return r.Err()
}

// Origin says how the run began.
func (q Request) Origin() Origin { return Origin(q[0]) }

// Time returns when the job arrived.
func (q Request) Time() time.Time {
	_, _, at, _ := q.open()
	return at
}

// ID returns the job's ID.
func (q Request) ID() string {
	_, _, _, id := q.open()
	return id
}

// IDSpan returns where the ID stands in the request, so that it can be read with no parsing.
func (q Request) IDSpan() (start, end int) {
	r, _, _, id := q.open()
	end = len(q) - len(r.Rest())
	return end - len(id), end
}

// Headers appends the job's own headers to list, and then the implied ones.
func (q Request) Headers(list []string) []string {
	r, _, _, _ := q.open()
	return r.List(r.List(list))
}

// AllLabels says whether the job has meta.eb. headers that were accepted as labels, by a
// release that had not yet reserved that prefix for options. They stay labels for good.
func (q Request) AllLabels() bool {
	r, _, _, _ := q.open()
	reserved := false
	for range r.Count() {
		reserved = isReserved(r.Text()) || reserved
	}
	r.SkipList()
	r.SkipList()
	return reserved && r.Rest() == ""
}

// Meant is [Request.Headers] without the labels that would now be read as options.
func (q Request) Meant(list []string) []string {
	r, _, _, _ := q.open()
	list = r.List(list)
	if slices.ContainsFunc(list, isReserved) && q.AllLabels() {
		list = WithoutReserved(list)
	}
	return r.List(list)
}

// WithoutReserved returns a copy of headers with no meta.eb. ones.
func WithoutReserved(headers []string) []string {
	return slices.DeleteFunc(slices.Clone(headers), isReserved)
}

func isReserved(header string) bool { return strings.HasPrefix(header, protocol.OptionPrefix) }

// Payload appends the job's payload to list.
func (q Request) Payload(list []string) []string {
	r, _, _, _ := q.open()
	r.SkipList()
	r.SkipList()
	return r.List(list)
}

// Eval returns what the client sent.
func (q Request) Eval() protocol.Eval {
	r, _, _, id := q.open()
	return protocol.Eval{ID: id, Headers: r.List(nil), Payload: q.Payload(nil)}
}

// Repeats says whether eval asks for the same, with its headers in any order.
func (q Request) Repeats(eval protocol.Eval) bool {
	own := q.Eval()
	again := slices.Sorted(slices.Values(eval.Headers))
	slices.Sort(own.Headers)
	if slices.Contains(again, protocol.OptionPrefix+"once=true") {
		own.Headers, again = slices.DeleteFunc(own.Headers, mayDifferOnce), slices.DeleteFunc(again, mayDifferOnce)
	}
	return slices.Equal(own.Payload, eval.Payload) && slices.Equal(own.Headers, again)
}

// mayDifferOnce names the headers that a repeat with the option once need not match. A
// client that means "in two hours" sends another start time with each repeat.
func mayDifferOnce(header string) bool {
	return strings.HasPrefix(header, protocol.OptionPrefix+"at=") || strings.HasPrefix(header, protocol.OptionPrefix+"once=")
}
