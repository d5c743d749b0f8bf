package broker

import (
	"context"
	"sync/atomic"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/transport"
	"github.com/evalbroker/evalbroker/config"
)

// clientKeys has the caller for each of the clients' CURVE keys. A client whose key is no
// longer listed is no longer heard or answered, and its ticket for files is void.
type clientKeys struct {
	callers atomic.Pointer[map[string]core.Caller]
}

func (k *clientKeys) set(cfg config.Config) {
	callers := map[string]core.Caller{}
	for _, key := range cfg.Clients.CurveKeys {
		callers[key] = core.Caller{}
	}
	for _, bound := range cfg.TenantKeys {
		callers[bound.Key] = core.Caller{Name: bound.Name, Tenant: bound.Tenant}
	}
	k.callers.Store(&callers)
}

func (k *clientKeys) withKey(key string) core.Client {
	caller, listed := (*k.callers.Load())[key]
	return core.Client{Caller: caller, Key: key, Revoked: !listed}
}

// ofPeer tells who a peer of the clients' port is.
func (k *clientKeys) ofPeer(peer string) core.Client {
	if key, curve := transport.ClientKey(peer); curve {
		return k.withKey(key)
	}
	return core.Client{}
}

// fileKeys answers the file port's questions about keys.
type fileKeys struct{ gateway }

func (f fileKeys) Listed(key string) bool { return !f.broker.clientKeys.withKey(key).Revoked }

func (f fileKeys) MayRead(ctx context.Context, key, sum string) (bool, error) {
	client := f.broker.clientKeys.withKey(key)
	if client.Tenant == "" {
		return !client.Revoked, nil
	}
	var may atomic.Bool // After an error, the callback may still run.
	err := f.View(ctx, func(c *core.Core) { may.Store(c.For(client.Caller).MayRead(sum, "")) })
	return may.Load(), err
}

func (f fileKeys) Uploaded(ctx context.Context, key, sum string) error {
	client := f.broker.clientKeys.withKey(key)
	if client.Tenant == "" {
		return nil
	}
	return f.Change(ctx, func(c *core.Core) error { c.For(client.Caller).Uploaded(sum); return nil })
}
