package sim

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/memory"
)

var errDisk = errors.New("the disk is full")

// A disk is the memory engine behind commits that take time, fail, or are cut short.
type disk struct {
	*world
	store.Store
	inline bool // a healthy commit ends within its round, as with the memory engine
	quick  bool // it takes less time than a short job

	failsUntil, slowUntil time.Duration

	writing      []store.Record // nil once it has landed or been lost
	busy, failed bool           // as far as the core has been told
	begun, acked int            // the numbers of the last commit, and of the last that succeeded
}

func newDisk(w *world) *disk { return &disk{world: w, Store: memory.New(), inline: w.chance(0.1)} }

func (d *disk) falter() {
	if until := d.spell(50*ms, 5*time.Second); d.chance(0.5) {
		d.failsUntil = until
	} else {
		d.slowUntil = until
	}
}

// begin starts the next commit, if there is one. It says whether all is stored.
func (d *disk) begin() (allStored bool) {
	batch := d.host.core.Batch()
	if batch == nil {
		return !d.busy && !d.failed
	}
	d.require(!d.busy, "the core gave a batch while another was being written")
	d.begun++
	d.writing, d.busy = slices.Clone(batch), true
	took, life := d.between(100*time.Microsecond, pick(d.world, 3*ms, 40*ms)), d.host.life
	switch {
	case d.now < d.slowUntil:
		d.saw("slow commit")
		took = d.between(200*ms, 3*time.Second)
	case d.quick:
		took = min(took, ms)
	case d.inline:
		d.acknowledge(d.write())
		return false
	}
	d.after(took, func() {
		if life == d.host.life {
			err := d.write()
			d.host.post(life, func() { d.acknowledge(err) })
		}
	})
	return false
}

func (d *disk) write() error {
	if d.now >= d.failsUntil {
		d.land()
		return nil
	}
	d.perhapsLand("failed commit")
	return errDisk
}

func (d *disk) acknowledge(err error) {
	d.logf("commit %d: %v", d.begun, err)
	if d.busy, d.failed = false, err != nil; err == nil {
		d.acked = d.begun
	}
	d.host.core.Committed(err)
}

func (d *disk) crashed() {
	if d.busy, d.failed = false, false; d.writing != nil {
		d.perhapsLand("crash with a commit")
	}
}

func (d *disk) perhapsLand(what string) {
	if d.chance(0.5) {
		d.saw(what + " that landed")
		d.land()
	} else {
		d.saw(what + " that did not land")
		d.writing = nil
	}
}

func (d *disk) land() {
	err := d.Commit(context.Background(), d.writing)
	d.require(err == nil, "the memory engine failed: %v", err)
	d.ledger.landed(d.writing)
	d.writing = nil
}
