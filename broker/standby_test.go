package broker

import (
	"testing"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/admin"
	"github.com/evalbroker/evalbroker/broker/internal/transport"
	"github.com/evalbroker/evalbroker/config"
)

func TestDroppedMessagesAddUpAcrossTerms(t *testing.T) {
	cfg := config.Default()
	cfg.Clients.Port, cfg.Workers.Port, cfg.Events.Port, cfg.Monitor.Port, cfg.HTTP.Port = 0, 0, 0, 0, 0
	b := &Broker{cfg: cfg, log: zerolog.Nop(), dropped: func() uint64 { return 0 }}
	var err error
	if b.admin, err = admin.New(cfg, gateway{b}, b.log); err != nil {
		t.Fatal(err)
	}
	defer b.admin.Close()
	for term := range uint64(3) {
		sockets, err := b.openSockets(cfg)
		if err != nil {
			t.Fatal(err)
		}
		sockets.Send(transport.Clients, "nobody", 0, "ack")
		if err := sockets.Close(); err != nil || b.dropped() != term+1 {
			t.Fatalf("%d are counted after %d terms that each dropped one: %v", b.dropped(), term+1, err)
		}
	}
}
