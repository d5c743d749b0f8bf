// Package mode owns the switches of the broker as a whole: frozen, paused and stopping.
package mode

import (
	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/commit"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// Mode is those switches. Frozen and paused are stored.
type Mode struct {
	clock  *clock.Clock
	commit *commit.Batcher
	log    zerolog.Logger

	control  records.Control
	stopping bool
	newStore bool
}

// New returns the mode of a broker that takes and starts jobs.
func New(c *clock.Clock, b *commit.Batcher, log zerolog.Logger) *Mode {
	return &Mode{clock: c, commit: b, log: log}
}

// Restore takes the stored record.
func (m *Mode) Restore(value string) (err error) {
	m.control, err = records.DecodeControl(value)
	m.commit.SawKey(m.control.FirstKey)
	m.clock.StopGrace(m.control.Paused)
	return err
}

// Start writes the record of a store that has none.
func (m *Mode) Start() {
	m.newStore = m.control.FirstKey == 0
	if m.newStore {
		m.control.FirstKey = m.commit.NewKey()
		m.commit.Save(records.ControlKey, &m.control)
	}
}

// NewStore says whether the store was empty when the broker started.
func (m *Mode) NewStore() bool { return m.newStore }

// Issued says whether a token may have come from this store.
func (m *Mode) Issued(token protocol.Token) bool { return uint64(token) >= m.control.FirstKey }

// Frozen says whether new jobs are rejected.
func (m *Mode) Frozen() bool { return m.control.Frozen }

// Paused says whether an operator keeps jobs from starting.
func (m *Mode) Paused() bool { return m.control.Paused }

// Stopping says whether the broker is about to stop.
func (m *Mode) Stopping() bool { return m.stopping }

// SetFrozen makes the broker reject new jobs, or take them again.
func (m *Mode) SetFrozen(frozen bool) { m.set(&m.control.Frozen, "frozen", frozen) }

// SetPaused makes the broker start no jobs, or start them again.
func (m *Mode) SetPaused(paused bool) {
	m.set(&m.control.Paused, "paused", paused)
	m.clock.StopGrace(paused)
}

func (m *Mode) set(flag *bool, name string, on bool) {
	if *flag != on {
		*flag = on
		m.commit.Save(records.ControlKey, &m.control)
		m.log.Info().Bool(name, on).Msg("mode set")
	}
}

// Stop keeps jobs from starting, for good.
func (m *Mode) Stop() { m.stopping = true }

// Placing says whether jobs may start.
func (m *Mode) Placing() bool { return m.WhyNotPlacing() == "" }

// WhyNotPlacing says why no job may start, or is empty.
func (m *Mode) WhyNotPlacing() string {
	switch {
	case m.control.Paused:
		return "The broker is paused."
	case m.stopping:
		return "The broker is stopping."
	case m.commit.Failing():
		return "The broker's store is failing."
	}
	return ""
}
