package history

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
)

const (
	// A look-up takes no more recalls once it has so many IDs, or so many that are needed whole.
	lookupIDs   = 256
	lookupWhole = 64
	// With so many recalls waiting, or so many bytes of jobs among them, new jobs are slowed.
	crowdedRecalls = 4096
	crowdedBytes   = 4 << 20
	// With so many, further ones fail.
	mostRecalls = 100_000
)

// A Recall is work that must first have some jobs in memory, if the archive has them.
type Recall struct {
	IDs   []string // their slim forms will do
	Whole []string // these are needed with their payloads and results
	Peer  string   // if set, the work is done in turn with that client's other work
	Bytes int      // that the work holds meanwhile
	Then  func(error)
}

// recalls are those that wait for the archive, oldest first.
type recalls struct {
	waiting   []Recall
	asked     int // the first so many wait for the look-up that is under way
	bytes     int
	byPeer    map[string]int
	forgotten map[string]string // why the archive no longer has an ID, while the answer is being used
}

func (rs *recalls) crowded() bool {
	return len(rs.waiting) >= crowdedRecalls || rs.bytes >= crowdedBytes
}

// Waits says whether a client has work that waits for the archive.
func (h *History) Waits(peer string) bool {
	return len(h.recalls.byPeer) > 0 && h.recalls.byPeer[peer] > 0
}

// Recall does the work now if it can, and otherwise when the archive has answered.
func (h *History) Recall(work Recall) {
	rs := &h.recalls
	switch {
	case !h.Waits(work.Peer) && !h.lacks(work):
		work.Then(nil)
	case len(rs.waiting) >= mostRecalls && work.Bytes == 0:
		work.Then(refusal.New(refusal.ErrLimit, "%d requests wait for the history already.", len(rs.waiting)))
	default:
		rs.waiting, rs.bytes = append(rs.waiting, work), rs.bytes+work.Bytes
		if work.Peer != "" {
			rs.byPeer[work.Peer]++
		}
	}
}

// lacks says whether some job that the work needs is not in memory.
func (h *History) lacks(work Recall) bool {
	return slices.ContainsFunc(work.IDs, h.absent) || slices.ContainsFunc(work.Whole, h.notWhole)
}

func (h *History) absent(id string) bool { return h.Find(id) == nil }

func (h *History) notWhole(id string) bool {
	r := h.Find(id)
	return r == nil || !r.Live() && r.Status().Slim
}

func appendIf(to, ids []string, wanted func(string) bool) []string {
	for _, id := range ids {
		if wanted(id) {
			to = append(to, id)
		}
	}
	return to
}

// MustAsk says whether recalls wait, and no look-up is under way.
func (h *History) MustAsk() bool { return h.recalls.asked == 0 && len(h.recalls.waiting) > 0 }

func (h *History) ask() {
	rs := &h.recalls
	for h.MustAsk() {
		h.Prune()
		var ids, whole []string
		for ; rs.asked < len(rs.waiting) && len(ids) < lookupIDs && len(whole) < lookupWhole; rs.asked++ {
			work := rs.waiting[rs.asked]
			ids, whole = appendIf(ids, work.IDs, h.absent), appendIf(whole, work.Whole, h.notWhole)
		}
		ids = append(ids, whole...)
		if len(ids) == 0 {
			h.Answered(nil, nil)
		}
		slices.Sort(ids)
		h.Out.Lookup, h.Out.Whole = slices.Compact(ids), whole
	}
}

// Restore brings a run from the archive into memory. It returns nil if that has it already, or a newer one.
func (h *History) Restore(f records.Finished) (*jobs.Run, error) {
	status, err := records.DecodeStatus(f.Status)
	if err := cmp.Or(err, f.Request.Check()); err != nil {
		return nil, fmt.Errorf("the run %d is damaged: %w", f.Seq, err)
	}
	status.Superseded = false // the archive gives only the latest run of an ID
	known := h.Find(f.Request.ID())
	switch {
	case known == nil:
		spec, _, _ := h.specs.ForStored(f.Request)
		r := jobs.FromArchive(f.Seq, f.Request, status, spec)
		h.byID[r.ID()] = h.enter(r, len(f.Progress))
		return r, nil
	case known.Seq() == f.Seq && known.Status().Slim:
		status.Output = known.Status().Output // a rebuild may have changed it
		h.setRecords(h.byRun[known], f.Request, status)
		h.refresh(h.byRun[known], len(f.Progress))
		return known, nil
	}
	return nil, nil
}

// Answered ends the look-up, once what it has found is restored, and does the work that waited for it.
func (h *History) Answered(forgotten map[string]string, err error) {
	rs := &h.recalls
	if err != nil {
		err = refusal.New(refusal.ErrUnavailable, "The broker cannot read its history: %v", err)
	}
	rs.forgotten = forgotten
	for range rs.asked {
		work := rs.waiting[0]
		rs.waiting[0], rs.waiting, rs.bytes = Recall{}, rs.waiting[1:], rs.bytes-work.Bytes
		if rs.byPeer[work.Peer] > 1 {
			rs.byPeer[work.Peer]--
		} else {
			delete(rs.byPeer, work.Peer)
		}
		if h.lacks(work) {
			work.Then(err)
		} else {
			work.Then(nil)
		}
	}
	rs.asked, rs.forgotten = 0, nil
}

// WhyUnknown returns a space and a sentence if the archive has just said that it has forgotten an ID.
func (h *History) WhyUnknown(id string) string {
	if why := h.recalls.forgotten[id]; why != "" {
		return " " + why
	}
	return ""
}
