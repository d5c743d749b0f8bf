package broker

import (
	"context"
	"fmt"

	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/bolt"
	"github.com/evalbroker/evalbroker/broker/internal/store/memory"
	"github.com/evalbroker/evalbroker/config"
)

// openStore opens an engine that one broker has to itself. A shared engine is
// reached by winning its lease.
func openStore(_ context.Context, cfg config.Store) (store.Store, error) {
	switch cfg.Engine {
	case config.EngineMemory:
		return memory.New(), nil
	case config.EngineDisk:
		s, err := bolt.Open(cfg.Path)
		if err != nil {
			return nil, err
		}
		return s, nil
	}
	return nil, fmt.Errorf("store.engine: %q is neither %s nor %s", cfg.Engine, config.EngineDisk, config.EngineMemory)
}
