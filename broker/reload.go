package broker

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// reloadPatience is how long Reload waits for the loop. One that is slower, or does not run
// yet, takes the settings all the same.
const reloadPatience = 10 * time.Second

// liveSettings is the config as of the latest reload. Each term starts from it.
type liveSettings struct {
	atomic.Pointer[config.Config]
	changing sync.Mutex
}

// Reload applies the tenants, rules, tokens, CURVE keys, allow-lists and callbacks of cfg, and
// ends the connections that those no longer admit. It names the other settings that differ, which
// keep their values. After an error, nothing has changed. Any goroutine may call it, also on a standby.
//
// The logger is the caller's, who must apply logger.level to it.
func (b *Broker) Reload(cfg config.Config) (api.Reload, error) {
	b.live.changing.Lock()
	defer b.live.changing.Unlock()
	merged, applied, needRestart, err := b.live.Load().Reloaded(cfg)
	if err != nil {
		return api.Reload{}, err
	}
	b.live.Store(&merged)
	b.admin.Reconfigure(merged)
	b.clientKeys.set(merged)
	if l := (gateway{b}).leader(); l != nil {
		ctx, cancel := context.WithTimeout(context.Background(), reloadPatience)
		defer cancel()
		_ = l.ask(ctx, func(_ *core.Core, answer func(error)) { // If the term ends first, the next has them.
			l.reconfigure()
			answer(nil)
		})
	}
	return api.Reload{Applied: applied, NeedRestart: needRestart}, nil
}

// OnReload has reload called for each POST /api/v1/reload. It should read the settings
// again, and call [Broker.Reload]. Without one, that request is refused.
func (b *Broker) OnReload(reload func() (api.Reload, error)) { b.admin.OnReload(reload) }

// reconfigure gives the live settings to all that the term holds.
func (l *loop) reconfigure() {
	cfg := *l.live.Load()
	l.sockets.SetAccess(cfg)
	l.files.port.SetAccess(cfg)
	l.core.Reconfigure(cfg)
	if l.reports != nil {
		l.reports.callbacks.Set(cfg.Callbacks)
	}
}
