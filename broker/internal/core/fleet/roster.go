package fleet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/registry"
)

// The roster keeps the list of workers across restarts. Those that were connected are then away
// until they come back, and count as dead if the grace ends first.
//
// It writes once a beat and at a drain, and only while the store works. So a registration waits for no commit,
// and workers that come and go cannot fill the batch of a failing store.
type roster struct {
	fleet   *Fleet
	entries map[*registry.Worker]*rosterEntry
	unsaved map[*registry.Worker]*rosterEntry
	deleted []uint64

	away      btree.Map[string, []*registry.Worker]
	awayCount int
}

type rosterEntry struct {
	key    uint64
	stored bool
	seen   time.Time // for a worker from before the restart
}

func newRoster(f *Fleet) *roster {
	ro := &roster{fleet: f, entries: map[*registry.Worker]*rosterEntry{}, unsaved: map[*registry.Worker]*rosterEntry{}}
	f.registry.Forgotten = ro.forget
	return ro
}

// RestoreWorker takes a stored worker. They come in the order of their last change.
func (f *Fleet) RestoreWorker(key uint64, value string) error {
	stored, err := records.DecodeWorker(value)
	profile, profileErr := records.DecodeProfile(stored.Profile)
	if err := cmp.Or(err, profileErr); err != nil {
		return err
	}
	if known := f.profiles.known[stored.Profile]; known != nil {
		profile = known.pool.Profile // so that a drain keeps it known
	}
	w := &registry.Worker{Name: stored.Name, Instance: stored.Instance, Profile: profile, Joined: stored.Joined}
	ro := f.roster
	ro.entries[w] = &rosterEntry{key: key, stored: true, seen: stored.Seen}
	if stored.Departure.Time.IsZero() {
		ro.setAway(w.Name, append(ro.awayNamed(w.Name), w))
	} else {
		w.Departure = &stored.Departure
		f.registry.Remember(w)
	}
	return nil
}

func (ro *roster) awayNamed(name string) []*registry.Worker {
	workers, _ := ro.away.Get(name)
	return workers
}

func (ro *roster) setAway(name string, workers []*registry.Worker) {
	ro.awayCount += len(workers) - len(ro.awayNamed(name))
	if len(workers) == 0 {
		ro.away.Delete(name)
	} else {
		ro.away.Set(name, workers)
	}
}

// join takes a new connection for one of the workers that are away under its name.
func (ro *roster) join(w *registry.Worker) {
	if away := ro.awayNamed(w.Name); len(away) > 0 {
		ro.forget(away[0])
		ro.setAway(w.Name, away[1:])
	}
	if !w.Anonymous() { // it would come back under another name
		ro.note(w)
	}
}

// note gives a worker a new record in place of its last, which keeps departures in their order.
func (ro *roster) note(w *registry.Worker) {
	e := &rosterEntry{key: ro.fleet.Commit.NewKey(), seen: ro.seenAt(w)}
	ro.forget(w)
	ro.entries[w], ro.unsaved[w] = e, e
}

func (ro *roster) forget(w *registry.Worker) {
	if e := ro.entries[w]; e != nil && e.stored {
		ro.deleted = append(ro.deleted, e.key)
	}
	delete(ro.entries, w)
	delete(ro.unsaved, w)
}

// seenAt returns when a worker was last heard, or the zero time if that is not known.
func (ro *roster) seenAt(w *registry.Worker) time.Time {
	if e := ro.entries[w]; e != nil && w.Peer == "" {
		return e.seen.UTC()
	}
	return ro.fleet.Clock.WallAt(w.Heard)
}

// tick is the work of each beat.
func (ro *roster) tick() {
	if ro.awayCount > 0 && !ro.fleet.Clock.InFirstGrace() {
		ro.giveUp()
	}
	ro.write()
}

func (ro *roster) write() {
	f := ro.fleet
	if len(ro.deleted)+len(ro.unsaved) == 0 || f.Commit.Trouble() != nil {
		return
	}
	for _, key := range ro.deleted {
		f.Commit.Delete(store.Worker, key)
	}
	byKey := func(a, b *registry.Worker) int { return cmp.Compare(ro.unsaved[a].key, ro.unsaved[b].key) }
	for _, w := range slices.SortedFunc(maps.Keys(ro.unsaved), byKey) {
		ro.save(w, ro.unsaved[w])
	}
	ro.deleted = nil
	clear(ro.unsaved)
}

func (ro *roster) save(w *registry.Worker, e *rosterEntry) {
	commit := ro.fleet.Commit
	record := records.Worker{Name: w.Name, Instance: w.Instance, Joined: w.Joined}
	_, record.Profile = commit.Encoder.Encode((*records.Profile)(w.Profile))
	if w.Departure != nil {
		record.Seen, record.Departure = e.seen, *w.Departure
	}
	commit.Save(e.key, &record)
	e.stored = true
}

func (ro *roster) giveUp() {
	f := ro.fleet
	reason := fmt.Sprintf("It did not come back within %v (workers.grace) of the broker's restart.", f.Config.Workers.Grace)
	for _, namesakes := range ro.away.Values() {
		for _, w := range namesakes {
			f.Log.Warn().Str("worker", w.Name).Str("reason", reason).Msg("worker died")
			w.Departure = &registry.Departure{Time: f.Clock.Wall(), Reason: reason}
			ro.note(w)
			f.registry.Remember(w)
		}
	}
	ro.away.Clear()
	ro.awayCount = 0
}
