package worker_test

import (
	"context"
	"fmt"
	"log"
	"strings"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

func Example() {
	address, outcome := brokerWithOneJob("hello", "world")

	w, err := worker.New(worker.Config{
		Brokers:  []string{address}, // such as tcp://127.0.0.1:9657
		Headers:  []string{"env=shout"},
		Capacity: worker.Capacity{Slots: 4},
	}, func(_ context.Context, job *worker.Job) (string, error) {
		job.Progress("shouting")
		return strings.ToUpper(strings.Join(job.Payload, " ")), nil
	})
	if err != nil {
		log.Fatal(err)
	}
	go func() {
		done := <-outcome
		fmt.Println(done.Status, done.Result)
		w.Stop()
	}()
	if err := w.Run(context.Background()); err != nil {
		log.Fatal(err)
	}
	// Output: OK HELLO WORLD
}

// brokerWithOneJob stands in for evalbroker serve.
func brokerWithOneJob(payload ...string) (address string, outcome <-chan protocol.Done) {
	socket, err := zmq.NewSocket(zmq.ROUTER)
	if err != nil || socket.Bind("tcp://127.0.0.1:*") != nil {
		log.Fatal("cannot open a socket")
	}
	address, _ = socket.GetLastEndpoint()
	dones := make(chan protocol.Done, 10)
	go func() {
		defer socket.Close()
		for {
			frames, err := socket.RecvMessage(0)
			if err != nil {
				return
			}
			reply := func(m protocol.Message) { _, _ = socket.SendMessage(frames[0], m.Frames()) }
			message, _ := protocol.ParseFromWorker(frames[1:])
			switch m := message.(type) {
			case protocol.Init:
				if reply(protocol.Welcome{}); !m.Leaving {
					reply(protocol.Run{ID: "greeting", Token: 1, Payload: payload})
				}
			case protocol.Done:
				reply(protocol.Recorded{Attempt: protocol.Attempt{Token: m.Token, ID: m.ID}})
				dones <- m
			case protocol.Bye:
				return
			}
		}
	}()
	return address, dones
}
