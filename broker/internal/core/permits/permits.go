// Package permits owns the concurrency keys. A job with one needs a permit of that key before
// it may wait for a worker, and keeps the permit for as long as a worker may be running it.
package permits

import (
	"fmt"
	"sort"

	"github.com/tidwall/btree"

	"github.com/evalbroker/evalbroker/broker/internal/core/attempts"
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/gates"
	"github.com/evalbroker/evalbroker/broker/internal/core/history"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Permits is the keys that are in use, and the gate at which runs wait for them.
type Permits struct {
	*env.Env
	line    *gates.Line
	history *history.History
	keys    map[string]*key
	holders map[*jobs.Run]bool
	places  map[*jobs.Run]place

	presumed  map[string][]*presumption // by the name of the worker
	graceEnds *clock.Timer
}

type key struct {
	name    string
	used    int
	waiting *btree.BTreeG[place]
	waking  bool
}

// A place orders the waiting runs by priority, and then by arrival.
type place struct {
	priority int
	run      *jobs.Run
}

func ahead(a, b place) bool {
	return a.priority > b.priority || a.priority == b.priority && a.run.Seq() < b.run.Seq()
}

// New returns Permits with none given. They follow the runs and their attempts by themselves.
func New(e *env.Env, table *jobs.Table, line *gates.Line, book *attempts.Book, h *history.History, f *fleet.Fleet) *Permits {
	p := &Permits{
		Env: e, line: line, history: h,
		keys: map[string]*key{}, holders: map[*jobs.Run]bool{}, places: map[*jobs.Run]place{}, presumed: map[string][]*presumption{},
	}
	f.Watch(fleet.Watcher{Joined: p.rejoined})
	line.OnEnter(p.release) // it may now stop at an earlier gate
	table.OnMove(func(r *jobs.Run) {
		if r.Live() && r.Phase() != jobs.Queued {
			p.hold(r) // also past the bound, if a worker has turned up with it
		} else {
			p.release(r)
		}
	})
	book.OnOutlive(p.outlive)
	return p
}

func (p *Permits) keyOf(r *jobs.Run) *key {
	name := r.Spec().Concurrency.Key
	if p.keys[name] == nil {
		p.keys[name] = &key{name: name, waiting: btree.NewBTreeGOptions(ahead, btree.Options{NoLocks: true})}
	}
	return p.keys[name]
}

func bounded(r *jobs.Run) bool { return r.Spec().Concurrency.Most > 0 }

func (p *Permits) hold(r *jobs.Run) {
	if bounded(r) && !p.holders[r] {
		p.holders[r] = true
		p.keyOf(r).used++
	}
}

func (p *Permits) release(r *jobs.Run) {
	if bounded(r) && p.holders[r] {
		delete(p.holders, r)
		p.giveBack(p.keyOf(r))
	}
}

func (p *Permits) giveBack(k *key) {
	k.used--
	p.wake(k)
}

// wake lets the first runs go on, and forgets a key that is not in use. It does so later in
// the round, so that a run which is queued again can take its place first.
func (p *Permits) wake(k *key) {
	if k.waking {
		return
	}
	k.waking = true
	p.Clock.Repeat(func() (more bool) {
		first, waits := k.waiting.Min()
		if waits && k.admits(first.run) {
			p.line.Enter(first.run)
			return true
		}
		k.waking = false
		if !waits && k.used == 0 {
			delete(p.keys, k.name)
		}
		return false
	})
}

func (k *key) admits(r *jobs.Run) bool { return k.used < r.Spec().Concurrency.Most }

// Stops implements [gates.Checkpoint].
func (p *Permits) Stops(r *jobs.Run) bool {
	if !bounded(r) {
		return false
	}
	k, own := p.keyOf(r), place{r.Priority(), r}
	if first, waits := k.waiting.Min(); k.admits(r) && (!waits || ahead(own, first)) {
		p.hold(r)
		return false
	}
	r.WaitAt(p)
	p.places[r] = own
	k.waiting.Set(own)
	return true
}

// Drop implements [jobs.Gate].
func (p *Permits) Drop(r *jobs.Run) {
	k := p.keyOf(r)
	k.waiting.Delete(p.places[r])
	delete(p.places, r)
	p.wake(k)
}

// Why implements [jobs.Gate].
func (p *Permits) Why(r *jobs.Run) string {
	c := r.Spec().Concurrency
	return fmt.Sprintf("It waits for its turn with the concurrency key %s, which lets %d run at once. Running or about to: %d.",
		clip.Quote(c.Key), c.Most, p.keyOf(r).used)
}

// Explain implements [gates.Explainer].
func (p *Permits) Explain(r *jobs.Run, view *api.Waiting) {
	waiting := p.keyOf(r).waiting
	view.Position = 1 + sort.Search(waiting.Len(), func(i int) bool {
		other, _ := waiting.GetAt(i)
		return !ahead(other, p.places[r])
	})
}
