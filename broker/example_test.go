package broker_test

import (
	"context"
	"fmt"
	"log"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// A broker inside another program, on free ports and with nothing on disk.
func Example() {
	cfg := config.Default()
	cfg.Store.Engine = config.EngineMemory
	cfg.Clients.Port, cfg.Workers.Port, cfg.Events.Port, cfg.HTTP.Port, cfg.Monitor.Port = 0, 0, 0, 0, 0
	b, err := broker.New(cfg, zerolog.Nop())
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- b.Run(ctx) }()

	operator := api.Client{URLs: []string{b.Endpoints().HTTP}}
	overview, err := operator.Pause(ctx)
	fmt.Println("paused:", overview.Paused, err)

	stop()
	fmt.Println("stopped:", <-stopped)
	// Output:
	// paused: true <nil>
	// stopped: <nil>
}
