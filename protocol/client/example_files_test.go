package client_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
	"github.com/evalbroker/evalbroker/protocol/internal/examplefleet"
)

func ExampleClient_PutReader() {
	fleet := examplefleet.Start() // Its worker shouts the file that a job's payload names.
	defer fleet.Stop()

	ctx := context.Background()
	c, err := client.New(client.Config{Brokers: []string{fleet.Clients}})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	sum, err := c.PutReader(ctx, strings.NewReader("hello from a file")) // or Put, for a path
	if err != nil {
		log.Panic(err)
	}
	id, err := c.Submit(ctx, client.Job{
		Payload: []string{"greeting.txt"},
		Options: protocol.Options{Files: []protocol.File{{Name: "greeting.txt", Sum: sum}}},
	})
	if err != nil {
		log.Panic(err)
	}
	outcome, err := c.Wait(ctx, id)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(outcome.State, outcome.Result)
	// Output: succeeded HELLO FROM A FILE
}
