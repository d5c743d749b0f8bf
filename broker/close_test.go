package broker_test

import (
	"net"
	"net/url"
	"testing"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func TestCloseFreesThePortsAndTheStore(t *testing.T) {
	cfg := config.Default()
	cfg.Store.Path, cfg.WebSocket = t.TempDir(), config.WebSocket{Address: "127.0.0.1"}
	cfg.Clients.Address, cfg.Workers.Address = "127.0.0.1", "127.0.0.1"
	cfg.Clients.Port, cfg.Workers.Port, cfg.Events.Port, cfg.HTTP.Port, cfg.Monitor.Port = 0, 0, 0, 0, 0

	// Each broker opens the store that the one before has closed.
	for _, run := range []bool{false, true, false} {
		b, err := broker.New(cfg, zerolog.Nop())
		if err != nil {
			t.Fatal(err)
		}
		at, stopped := b.Endpoints(), make(chan error, 1)
		if run {
			go func() { stopped <- b.Run(t.Context()) }()
			if _, err := (&api.Client{URLs: []string{at.HTTP}}).Pause(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		for range 2 {
			if err := b.Close(); err != nil {
				t.Fatal(err)
			}
		}
		if run {
			if err := <-stopped; err != nil {
				t.Errorf("Run returned %v", err)
			}
		}
		if b.Run(t.Context()) == nil {
			t.Error("a closed broker ran")
		}
		for _, endpoint := range []string{at.Clients, at.Workers, at.Events, at.HTTP, at.WebSocket} {
			expectFree(t, endpoint)
		}
	}
}

func expectFree(t *testing.T, endpoint string) {
	t.Helper()
	parsed, err := url.Parse(endpoint)
	if err != nil || parsed.Port() == "" {
		t.Fatalf("the endpoint %q has no port: %v", endpoint, err)
	}
	listener, err := net.Listen("tcp", parsed.Host)
	if err != nil {
		t.Fatal(err)
	}
	_ = listener.Close()
}
