package core

import (
	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

const controlKey = 1

// control is the one record about the broker as a whole.
type control struct {
	frozen, paused bool
	firstSeq       uint64 // no token of this store is lower
}

// SetFrozen makes the broker reject new jobs, or take them again. Queued ones still run.
func (c *Core) SetFrozen(frozen bool) {
	if c.control.frozen != frozen {
		c.control.frozen = frozen
		c.saveControl()
		c.log.Info().Bool("frozen", frozen).Msg("mode set")
	}
}

// SetPaused makes the broker start no jobs, or start them again. New ones are still accepted.
func (c *Core) SetPaused(paused bool) {
	if c.control.paused != paused {
		c.control.paused = paused
		c.saveControl()
		c.log.Info().Bool("paused", paused).Msg("mode set")
	}
}

func (c *Core) saveControl() {
	c.encoder.Bool(c.control.frozen)
	c.encoder.Bool(c.control.paused)
	c.encoder.Uint(c.control.firstSeq)
	c.put(store.Control, controlKey, c.encoder.Finish())
}

func (c *Core) restoreControl(in *codec.Reader) {
	c.control = control{frozen: in.Bool(), paused: in.Bool(), firstSeq: in.Uint()}
	c.seq = max(c.seq, c.control.firstSeq)
}
