package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
	"github.com/evalbroker/evalbroker/protocol/internal/examplefleet"
)

func Example() {
	fleet := examplefleet.Start() // a broker, and a worker with env=shout
	defer fleet.Stop()

	ctx := context.Background()
	c, err := client.New(client.Config{Brokers: []string{fleet.Clients}})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	id, err := c.Submit(ctx, client.Job{Headers: []string{"env=shout"}, Payload: []string{"hello"}})
	if err != nil {
		log.Panic(err)
	}
	outcome, err := c.Wait(ctx, id)
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(outcome.State, outcome.Result)
	// Output: succeeded HELLO
}

func ExampleClient_SubmitAll() {
	fleet := examplefleet.Start()
	defer fleet.Stop()

	c, err := client.New(client.Config{Brokers: []string{fleet.Clients}})
	if err != nil {
		log.Panic(err)
	}
	defer c.Close()
	jobs := []client.Job{
		{ID: "first"},
		{ID: "legacy", Headers: []string{"env=cobol"}},
		{ID: "second", Options: protocol.Options{After: []string{"first"}}},
	}
	err = c.SubmitAll(context.Background(), jobs, func(_ int, id string, err error) {
		if rejection, ok := errors.AsType[*client.RejectedError](err); ok {
			fmt.Println(id, "rejected:", strings.TrimSpace(rejection.Reason))
		} else if err == nil {
			fmt.Println(id, "accepted")
		}
	})
	if err != nil {
		log.Panic(err)
	}
	// Output:
	// first accepted
	// legacy rejected: No worker available for given headers: env=cobol;
	// second accepted
}
