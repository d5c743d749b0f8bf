package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// BenchmarkAckWithAMillionQueued times ack as the ReCodEx API does, connecting
// included, while HTTP requests work on a queue of a million jobs. Run it with -benchtime 1000x.
func BenchmarkAckWithAMillionQueued(b *testing.B) {
	const queued = 1_000_000
	broker := StartBroker(b, "logger: {level: info}")
	broker.StartWorker("w", "--header", "env=c")
	_, err := broker.API().DrainWorkers(b.Context(), "w")
	must(b, err)
	sockets, err := zmq.NewContext()
	must(b, err)
	b.Cleanup(func() { must(b, sockets.Term()) })
	fillQueue(b, sockets, broker, queued)

	get := func(paths ...string) func(context.Context) error {
		return func(ctx context.Context) error { return getAll(ctx, broker.URL, paths) }
	}
	everyPage := get("/api/v1/overview", "/api/v1/history", "/api/v1/classes", "/api/v1/tenants", "/api/v1/workers", "/api/v1/reports",
		"/api/v1/jobs", "/api/v1/jobs?state=queued", "/api/v1/jobs?state=failed", fmt.Sprint("/api/v1/jobs/filler-", queued-1), "/metrics")
	cancel := func(ctx context.Context) error {
		_, err := broker.API().CancelAll(ctx, api.Filter{ID: "filler-*"}, "")
		return err
	}
	for i, load := range []struct {
		name     string
		requests []func(context.Context) error // each is repeated with no pause
		pages    map[string]string             // open in Chromium, with a text that each shows
	}{
		{name: "quiet"},
		{name: "browser", pages: map[string]string{"overview": "Queue depth", "jobs?state=queued": "env=c"}},
		{name: "requests", requests: []func(context.Context) error{everyPage, get("/api/v1/events")}},
		{name: "searches", requests: slices.Repeat([]func(context.Context) error{get("/api/v1/jobs?header=env=none")}, 4)},
		{name: "backup", requests: []func(context.Context) error{get("/api/v1/backup")}},
		{name: "cancel", requests: []func(context.Context) error{cancel}},
	} {
		b.Run(load.name, func(b *testing.B) {
			for route, text := range load.pages {
				tab := openDashboard(b, broker.URL, route)
				tab.see("main", text)
				before := tab.polls()
				b.Cleanup(func() {
					if tab.polls() == before {
						b.Errorf("the page %s did not refresh meanwhile", route)
					}
				})
			}
			ctx, stop := context.WithCancel(b.Context())
			var requests sync.WaitGroup
			defer requests.Wait()
			defer stop()
			for _, request := range load.requests {
				requests.Go(func() {
					for ctx.Err() == nil {
						if err := request(ctx); err != nil && ctx.Err() == nil {
							b.Error(err)
							return
						}
					}
				})
			}
			reportAckTimes(b, sockets, broker, fmt.Sprint("probe-", i))
		})
	}
}

func reportAckTimes(b *testing.B, sockets *zmq.Context, broker *Broker, prefix string) {
	pace := time.NewTicker(5 * time.Millisecond)
	defer pace.Stop()
	var times []time.Duration
	rejected := 0
	for b.Loop() {
		<-pace.C
		began := time.Now()
		socket := dialClientsPort(b, sockets, broker)
		sendEval(b, socket, fmt.Sprint(prefix, "-", len(times)), 0)
		_, err := socket.RecvMessage(0)
		times = append(times, time.Since(began))
		must(b, err)
		verdict, err := socket.RecvMessage(0)
		if must(b, err); verdict[0] != "accept" {
			rejected++
		}
		must(b, socket.Close())
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	for unit, percent := range map[string]int{"p50-ms": 50, "p99-ms": 99, "max-ms": 100} {
		b.ReportMetric(times[(len(times)-1)*percent/100].Seconds()*1000, unit)
	}
	b.ReportMetric(float64(rejected), "rejected")
}

func dialClientsPort(b *testing.B, sockets *zmq.Context, broker *Broker) *zmq.Socket {
	socket, err := sockets.NewSocket(zmq.DEALER)
	must(b, err)
	b.Cleanup(func() { _ = socket.Close() })
	must(b, errors.Join(socket.SetLinger(0), socket.SetRcvtimeo(Patience), socket.Connect(broker.Clients)))
	return socket
}

func sendEval(b *testing.B, socket *zmq.Socket, id string, tenant int) {
	url := "https://recodex.example/api/v1/worker-files/" + strings.Repeat("x", 40)
	_, err := socket.SendMessage(protocol.Eval{ID: id, Headers: []string{"env=c", fmt.Sprint("meta.tenant=t", tenant)}, Payload: []string{url, url}}.Frames())
	must(b, err)
}

func fillQueue(b *testing.B, sockets *zmq.Context, broker *Broker, jobs int) {
	const window, tenants = 500, 100
	socket := dialClientsPort(b, sockets, broker)
	for sent, accepted := 0, 0; accepted < jobs; {
		for ; sent < jobs && sent-accepted < window; sent++ {
			sendEval(b, socket, fmt.Sprint("filler-", sent), sent%tenants)
		}
		answer, err := socket.RecvMessage(0)
		if must(b, err); answer[0] == "accept" {
			accepted++
		} else if answer[0] != "ack" {
			b.Fatalf("after %d jobs: %q", accepted, answer)
		}
	}
}

func getAll(ctx context.Context, base string, paths []string) error {
	for _, path := range paths {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, base+path, nil)
		if err != nil {
			return err
		}
		resp, err := http.DefaultClient.Do(req)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.Discard, resp.Body)
		if err = errors.Join(err, resp.Body.Close()); err != nil || resp.StatusCode != http.StatusOK {
			return errors.Join(fmt.Errorf("%s: %s", path, resp.Status), err)
		}
	}
	return nil
}
