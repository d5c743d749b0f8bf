package main

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/evalbroker/evalbroker/broker"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/logging"
	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/setup"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A reloader reads the settings again, at SIGHUP or when the HTTP API is asked to.
type reloader struct {
	file *setup.ConfigFile
	log  *logging.Log
	due  chan struct{} // a SIGHUP has come since the last reload began
	mu   sync.Mutex
}

// takeHangups reopens the log at once, also while the broker is starting or a reload is stuck.
func (r *reloader) takeHangups(ctx context.Context, hangups <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			r.log.Reopen()
		}
		select {
		case r.due <- struct{}{}:
		default:
		}
	}
}

func (r *reloader) serve(ctx context.Context, b *broker.Broker) {
	b.OnReload(func() (api.Reload, error) { return r.reload(b) })
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-r.due:
				_, _ = r.reload(b) // The log has the outcome.
			}
		}
	}()
}

func (r *reloader) reload(b *broker.Broker) (result api.Reload, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	log := r.log.Sample(nil) // A busy broker must not drop these lines.
	cfg, warnings, err := r.file.LoadAgain()
	for _, warning := range warnings {
		log.Warn().Msg(warning)
	}
	if err == nil {
		result, err = b.Reload(cfg)
	}
	if err != nil {
		log.Error().Msg("the settings are not reloaded, and nothing has changed: " + strings.ReplaceAll(err.Error(), "\n", "; "))
		return result, err
	}
	if slices.Contains(result.Applied, "logger.level") {
		r.log.SetLevel(cfg.Logger.Level)
	}
	log.Info().Strs("applied", result.Applied).Msg("settings reloaded")
	if len(result.NeedRestart) > 0 {
		log.Warn().Strs("settings", result.NeedRestart).Msg("these changes need a restart")
	}
	result.Warnings = warnings
	return result, nil
}
