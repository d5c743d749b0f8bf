package broker

import (
	"strings"
	"testing"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

func TestAConnectedClientFollowsItsKeysTenant(t *testing.T) {
	server, serverSecret, err := zmq.NewCurveKeypair()
	succeeds(t, err)
	key, secret, err := zmq.NewCurveKeypair()
	succeeds(t, err)
	b := runOn(t, config.Store{Engine: config.EngineMemory}, func(cfg *config.Config) {
		cfg.Curve.SecretKey, cfg.Clients.CurveKeys = serverSecret, []string{key}
	})
	cfg, ctx := b.cfg, t.Context()
	reload := func() {
		_, err := b.Reload(cfg)
		succeeds(t, err)
	}
	bind := func(tenant string) {
		cfg.TenantKeys = []config.TenantKey{{Name: "lab", Tenant: tenant, Key: key}}
		reload()
	}
	c, err := client.New(client.Config{Brokers: []string{b.Endpoints().Clients}, Curve: protocol.Curve{ServerKey: server, SecretKey: secret}, Detached: true})
	succeeds(t, err)
	defer c.Close()

	bind("a")
	sum, err := c.PutReader(ctx, strings.NewReader("content"))
	succeeds(t, err)
	_, err = c.Submit(ctx, client.Job{ID: "j", Headers: []string{"meta.eb.wait_for_worker=1h"}})
	succeeds(t, err)
	for tenant, want := range map[string]protocol.State{"a": protocol.Queued, "b": protocol.Unknown} {
		bind(tenant)
		if state, err := c.State(ctx, "j"); state != want {
			t.Errorf("to the tenant %s the job is %s, %v", tenant, state, err)
		}
		if may, err := (fileKeys{gateway{b}}).MayRead(ctx, key, sum); may != (tenant == "a") {
			t.Errorf("whether the tenant %s may read the file is %v, %v", tenant, may, err)
		}
	}

	cfg.Clients.CurveKeys, cfg.TenantKeys = []string{server}, nil // The last key can go only at a restart.
	reload()
	if !b.clientKeys.withKey(key).Revoked || (fileKeys{gateway{b}}).Listed(key) {
		t.Error("the key still counts after it was removed")
	}
}
