package broker

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func succeeds(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// runOn runs a broker on free loopback ports until the test ends.
func runOn(t testing.TB, at config.Store, adjust ...func(*config.Config)) *Broker {
	cfg := config.Default()
	cfg.Store.Engine, cfg.Store.Path = at.Engine, at.Path
	cfg.Clients.Address, cfg.Workers.Address = "127.0.0.1", "127.0.0.1"
	cfg.Clients.Port, cfg.Workers.Port, cfg.Events.Port, cfg.HTTP.Port, cfg.Monitor.Port = 0, 0, 0, 0, 0
	for _, apply := range adjust {
		apply(&cfg)
	}
	b, err := New(cfg, zerolog.Nop())
	succeeds(t, err)
	go func() { _ = b.Run(context.Background()) }()
	t.Cleanup(func() { succeeds(t, b.Close()) })
	return b
}

func TestFlushAndSnapshotMissNoRun(t *testing.T) {
	const jobs = 200
	b := runOn(t, config.Store{Engine: config.EngineMemory})
	g, calls, ctx := gateway{b}, &api.Client{URLs: []string{b.Endpoints().HTTP}}, t.Context()
	history, err := g.Archive()
	succeeds(t, err)
	for n := range jobs {
		succeeds(t, g.Submit(ctx, core.Caller{}, protocol.Eval{ID: fmt.Sprint(n), Headers: []string{"meta.eb.wait_for_worker=1h"}}))
	}
	_, err = calls.Cancel(ctx, "0", "")
	succeeds(t, err)
	succeeds(t, g.Flush(ctx))
	if found, _, err := history.Find(ctx, []string{"0"}); len(found) != 1 {
		t.Fatalf("a flush has left a finished job out: %v", err)
	}

	go func() {
		for n := 1; n < jobs; n++ {
			_, _ = calls.Cancel(ctx, fmt.Sprint(n), "")
		}
	}()
	for queued := jobs; queued > 0; {
		var archived archive.Totals
		var readErr error
		succeeds(t, g.Snapshot(ctx, func(c *core.Core) { queued = c.Overview().Queued }, func() { archived, readErr = history.Totals(ctx) }))
		if queued+int(archived.Runs) != jobs {
			t.Fatalf("%d jobs are queued and %d archived: %v", queued, archived.Runs, readErr)
		}
	}
}

func TestANewRunIsTheLatestAfterTheClockWasSetBack(t *testing.T) {
	t.Parallel()
	dir, ctx, tomorrow := t.TempDir(), t.Context(), time.Now().Add(24*time.Hour)
	at := config.Store{Engine: config.EngineDisk, Path: dir}
	succeeds(t, runOn(t, at).Close())
	history, err := archive.Open(dir)
	succeeds(t, err)
	succeeds(t, history.Put(ctx, []records.Finished{{
		Seq:     uint64(tomorrow.UnixMicro()),
		Request: new(records.Encoder).Request(records.Submitted, tomorrow, protocol.Eval{ID: "job"}, nil, false),
		Status:  (&records.Status{State: records.Succeeded, Finished: tomorrow}).Encoded(),
	}}))
	succeeds(t, history.Close())

	b := runOn(t, at)
	g, calls := gateway{b}, &api.Client{URLs: []string{b.Endpoints().HTTP}}
	succeeds(t, g.Submit(ctx, core.Caller{}, protocol.Eval{ID: "job", Headers: []string{"meta.eb.wait_for_worker=1h"}}))
	_, err = calls.Cancel(ctx, "job", "")
	succeeds(t, err)
	succeeds(t, g.Flush(ctx))
	history, err = g.Archive()
	succeeds(t, err)
	found, _, err := history.Find(ctx, []string{"job"})
	if len(found) != 1 || found[0].Outcome.State != records.Cancelled {
		t.Fatalf("the latest run is %+v: %v", found, err)
	}
}
