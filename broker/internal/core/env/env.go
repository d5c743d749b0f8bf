// Package env is what every part of the core works with: the settings, the log, the time,
// the open batch and the outbox. It knows neither jobs nor workers.
package env

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core/clock"
	"github.com/evalbroker/evalbroker/broker/internal/core/commit"
	"github.com/evalbroker/evalbroker/broker/internal/core/mode"
	"github.com/evalbroker/evalbroker/broker/internal/core/outbox"
	"github.com/evalbroker/evalbroker/broker/internal/core/tally"
	"github.com/evalbroker/evalbroker/config"
)

// An Env is shared by the parts of one core.
type Env struct {
	Config *config.Config
	Log    zerolog.Logger
	Clock  *clock.Clock
	Commit *commit.Batcher
	Out    *outbox.Outbox
	Mode   *mode.Mode
	Tally  tally.Tally

	Network Network
	Files   FileStore
}

// New returns the environment of a core that starts now.
func New(cfg config.Config, log zerolog.Logger, now time.Time) *Env {
	c := clock.New(now, cfg.Workers)
	b := commit.New(c, cfg.Store.MaxLag, log)
	return &Env{Config: &cfg, Log: log, Clock: c, Commit: b, Out: outbox.New(c), Mode: mode.New(c, b, log), Files: noFiles{}}
}

// RegistrationsBacklogged says whether too many registrations are waiting for a failing store.
// The bound lets each worker of a whole fleet bring a new profile and a job.
func (e *Env) RegistrationsBacklogged() bool {
	return e.Commit.Registrations() >= 2*e.Config.Limits.Workers && e.Commit.Trouble() != nil
}
