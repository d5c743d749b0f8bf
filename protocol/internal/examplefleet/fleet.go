// Package examplefleet runs a real broker and one worker inside the process, on
// free loopback ports, for the libraries' examples. Only tests may import it.
package examplefleet

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// A Fleet has one worker, named shouter and with the header env=shout, whose
// result is its payload in capitals. If a job brings files, the result is the file that
// its payload names, in capitals.
type Fleet struct {
	broker.Endpoints
	Stop func()
}

// Start returns when the worker has joined, and panics if that cannot be.
func Start() Fleet {
	cfg := config.Default()
	cfg.Store.Engine, cfg.Store.MaxLag = config.EngineMemory, time.Minute
	cfg.Clients.Port, cfg.Workers.Port, cfg.Events.Port, cfg.HTTP.Port, cfg.Monitor.Port = 0, 0, 0, 0, 0
	cfg.Workers.PingInterval, cfg.Workers.MaxLiveness = 50*time.Millisecond, 1000
	b, err := broker.New(cfg, zerolog.Nop())
	must(err)
	at := b.Endpoints()
	w, err := worker.New(worker.Config{Brokers: []string{at.Workers}, Name: "shouter", Headers: []string{"env=shout"}}, shout)
	must(err)
	stopBroker, stopWorker := run(b.Run), run(w.Run)
	awaitWorker(&api.Client{URLs: []string{at.HTTP}})
	return Fleet{at, func() { stopWorker(); stopBroker() }}
}

func shout(_ context.Context, job *worker.Job) (string, error) {
	text := strings.Join(job.Payload, " ")
	if !job.HasFiles() {
		return strings.ToUpper(text), nil
	}
	dir, err := job.Dir()
	if err != nil {
		return "", err
	}
	content, err := os.ReadFile(filepath.Join(dir, text))
	return strings.ToUpper(string(content)), err
}

func run(part func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	group.Go(func() {
		if err := part(ctx); !errors.Is(err, context.Canceled) {
			must(err)
		}
	})
	return func() { cancel(); group.Wait() }
}

func awaitWorker(c *api.Client) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for range time.Tick(5 * time.Millisecond) {
		if workers, _ := c.WorkersNamed(ctx, "shouter"); len(workers) > 0 { // An unknown name is an error.
			return
		}
		must(ctx.Err())
	}
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}
