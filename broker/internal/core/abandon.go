package core

import "github.com/evalbroker/evalbroker/broker/internal/store"

// Abandon ends the core, and returns the records that are not known to be stored. The
// jobs that it has not accepted are withdrawn, and those that it has not sent are queued.
func (c *Core) Abandon() []store.Record {
	if c.writing == nil {
		c.writing, c.open = c.open, new(batch)
	}
	c.storeErr = store.ErrDeposed // which needs no further line in the log
	c.commitFailed(store.ErrDeposed)
	for _, a := range c.open.dispatches {
		if a.current() {
			c.takeBack(a, "")
		}
	}
	return c.open.records
}
