package outputs

import (
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/paging"
	"github.com/evalbroker/evalbroker/protocol"
)

// handoverSums bounds one [protocol.Handover].
const handoverSums = 256

// sole returns the outputs that are still wanted, and that would be lost with a worker and
// the others that are draining.
func (d *Outputs) sole(w *fleet.Worker) (sole []*output) {
	for o := range d.holdings[w] {
		if o.runs > 0 && !o.inStore && !slices.ContainsFunc(o.holders, func(h *fleet.Worker) bool { return h != w && !h.Draining() }) {
			sole = append(sole, o)
		}
	}
	return sole
}

// CountSole counts the outputs that a draining worker has yet to hand over, and says why it cannot, if so.
func (d *Outputs) CountSole(w *fleet.Worker) (count int, obstacle string) {
	if !w.Draining() {
		return 0, ""
	}
	sole := d.sole(w)
	switch {
	case len(sole) == 0:
		return 0, ""
	case !w.Can(fleet.Files):
		return len(sole), "the worker is too old to upload outputs"
	}
	obstacle = d.Files.Refusal()
	for _, o := range sole {
		obstacle = max(obstacle, d.Files.Refused(o.sum)) // Any will do, but sole has no fixed order.
	}
	return len(sole), obstacle
}

// Handover returns the next outputs that a worker should upload. The file store keeps each
// from the moment that it arrives.
func (d *Outputs) Handover(w *fleet.Worker) (m protocol.Handover) {
	first := paging.NewShortlist(handoverSums, func(a, b *output) int { return strings.Compare(a.sum, b.sum) })
	for _, o := range d.sole(w) {
		first.Add(o)
	}
	for _, o := range first.Sorted() {
		d.keepInStore(o)
		m.Sums = append(m.Sums, o.sum)
	}
	return m
}

// AnswerHandover answers a worker that wants to leave. An empty answer lets it go, so that waits
// for a commit: a crash could bring back a cancelled job that needs one of its outputs.
func (d *Outputs) AnswerHandover(w *fleet.Worker) {
	switch m := d.Handover(w); {
	case len(m.Sums) > 0 || len(d.holdings[w]) == 0 && d.Commit.Trouble() != nil:
		w.Send(m)
	case d.Commit.Trouble() == nil: // or else it asks again
		d.Commit.OnceStored(func() { w.Send(d.Handover(w)) })
	}
}

// Tick asks the draining workers for their outputs. It is work of each beat.
func (d *Outputs) Tick() {
	for w := range d.fleet.Draining() {
		if !w.Can(fleet.Files) {
			continue
		}
		if m := d.Handover(w); len(m.Sums) > 0 {
			w.Send(m)
		}
	}
}

func (d *Outputs) keepInStore(o *output) {
	if o.referenced {
		return
	}
	o.referenced = true
	if d.Files.Keep(o.sum) {
		d.Stored(o.sum)
	}
}

// Stored notes that the file store has a file, which may be an output.
func (d *Outputs) Stored(sum string) {
	switch o := d.bySum[sum]; {
	case o == nil || o.runs == 0 || o.inStore:
	case !o.referenced:
		d.keepInStore(o)
	default:
		o.inStore = true
		d.found(o)
	}
}
