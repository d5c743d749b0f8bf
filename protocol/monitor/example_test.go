package monitor_test

import (
	"context"
	"fmt"
	"log"

	"github.com/evalbroker/evalbroker/protocol/internal/examplefleet"
	"github.com/evalbroker/evalbroker/protocol/monitor"
)

func Example() {
	fleet := examplefleet.Start() // a broker, and one worker
	defer fleet.Stop()

	ctx := context.Background()
	m, err := monitor.Subscribe(ctx, monitor.Config{Brokers: []string{fleet.Events}}, monitor.AllWorkers, monitor.Job("exam-7"))
	if err != nil {
		log.Panic(err)
	}
	defer m.Close()
	for {
		event, err := m.Next(ctx)
		if err != nil {
			log.Panic(err)
		}
		if len(event.Workers) > 0 {
			fmt.Println(event.Type, event.Workers[0].Name)
			break
		}
	}
	// Output: heartbeat shouter
}
