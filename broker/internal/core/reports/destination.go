package reports

import (
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/config"
)

// A destination is the frontend or one callback. Each has its own lines and is held to the
// limits on its own, so that one which is dead costs the others nothing.
type destination struct {
	callback   string // empty for the frontend
	configured bool   // if not, its reports wait until it is

	pending      int
	pendingBytes int64
	parked       reportList
	lines        lines
}

func (d *destination) String() string {
	if d.callback == "" {
		return "frontend"
	}
	return "callback " + clip.Quote(d.callback)
}

// to returns the destination of a report.
func (rs *Reports) to(r *report) *destination {
	if r.Callback == nil {
		return &rs.frontend
	}
	return rs.named(r.Callback.Name)
}

// named returns the destination of a callback that the config has, or once had.
func (rs *Reports) named(callback string) *destination {
	d := rs.callbacks[callback]
	if d == nil {
		callback = clip.To(callback, int64(len(callback)))
		d = &destination{callback: callback, lines: lines{}}
		rs.callbacks[callback] = d
	}
	return d
}

// Reaches says whether the config has a callback, or for "" a frontend.
func (rs *Reports) Reaches(callback string) bool {
	if callback == "" {
		return rs.frontend.configured
	}
	d := rs.callbacks[callback]
	return d != nil && d.configured
}

// SetCallbacks replaces the configured callbacks. The reports for one that is gone wait for its
// return, and the sender must forget them. Those for one that has returned are sent.
func (rs *Reports) SetCallbacks(callbacks []config.Callback) {
	for _, c := range callbacks {
		rs.named(c.Name)
	}
	changed := map[*destination]bool{}
	for name, d := range rs.callbacks {
		if listed := slices.ContainsFunc(callbacks, func(c config.Callback) bool { return c.Name == name }); listed != d.configured {
			d.configured = listed
			if d.pending > 0 {
				changed[d] = true
			}
		}
	}
	if len(changed) == 0 {
		return
	}
	for _, r := range rs.pending.Values() {
		if !changed[rs.to(r)] {
			continue
		}
		if r.stage == sent {
			r.stage = waiting
			rs.failing.forget(r)
		}
		rs.sendInTurn(r)
	}
}

// CheckRoom says why the broker takes on no work that would add a report for the frontend.
func (rs *Reports) CheckRoom() error {
	if !rs.frontend.configured { // no report is made
		return nil
	}
	return rs.checkRoomAt(&rs.frontend)
}

// CheckCallback says why the broker takes no job with that callback.
func (rs *Reports) CheckCallback(name string) error {
	if !rs.Reaches(name) {
		return refusal.New(refusal.ErrInvalid, "The broker has no callback %s. A job gives the name of an entry of callbacks in the broker's config.", clip.Quote(name))
	}
	return rs.checkRoomAt(rs.callbacks[name])
}

func (rs *Reports) checkRoomAt(d *destination) error {
	switch limits := &rs.Config.Limits; {
	case d.pending >= limits.Reports:
		return refusal.New(refusal.ErrLimit, "The %s has not taken the last %d reports (limits.reports).", d, limits.Reports)
	case rs.tooLarge(d.pendingBytes):
		return refusal.New(refusal.ErrLimit, "The reports that the %s has not taken hold over %d bytes (limits.report_bytes).", d, limits.ReportBytes)
	}
	return nil
}

func (rs *Reports) tooLarge(bytes int64) bool {
	return rs.Config.Limits.ReportBytes > 0 && bytes > rs.Config.Limits.ReportBytes
}

// list puts a report among the pending or the parked ones.
func (rs *Reports) list(r *report) {
	d := rs.to(r)
	if r.Parked {
		rs.parked.Set(r.key, r)
		d.parked.add(r)
		return
	}
	rs.pending.Set(r.key, r)
	d.pending++
	d.pendingBytes += r.size()
}

// unlist takes a report out of the list that it is in, if any.
func (rs *Reports) unlist(r *report) {
	d := rs.to(r)
	if _, was := rs.pending.Delete(r.key); was {
		d.pending--
		d.pendingBytes -= r.size()
		rs.failing.forget(r)
	} else if _, was := rs.parked.Delete(r.key); was {
		d.parked.remove(r)
	}
}
