package broker

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// BenchmarkAMillionFinished grows one batch to a tenth of a million jobs, and then to a million.
// Its peak memory is that of the whole process, which also fills the archive. Run it with -benchtime 500x.
func BenchmarkAMillionFinished(b *testing.B) {
	at, filled := config.Store{Engine: config.EngineDisk, Path: b.TempDir()}, 0
	for _, jobs := range []int{100_000, 1_000_000} {
		fillArchive(b, at.Path, filled, jobs)
		filled = jobs
		b.Run(fmt.Sprint(jobs), func(b *testing.B) {
			succeeds(b, runOn(b, at).Close()) // the first start makes the journal
			began := time.Now()
			broker := runOn(b, at)
			start := time.Since(began)
			history, err := gateway{broker}.Archive()
			succeeds(b, err)

			began = time.Now()
			for range 1000 {
				if batch, err := history.Batch(b.Context(), "sweep"); err != nil || batch.Total() != jobs {
					b.Fatalf("the batch is %+v: %v", batch, err)
				}
			}
			counts := time.Since(began) / 1000

			acks, scanned := timeAcksDuringScans(b, broker, history)
			var usage syscall.Rusage
			succeeds(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
			for unit, value := range map[string]float64{
				"ns/op": 0, "start-ms": start.Seconds() * 1e3, "counts-µs": counts.Seconds() * 1e6, "peak-MB": float64(usage.Maxrss) * 1024 / 1e6,
				"ack-p99-ms": acks[(len(acks)-1)*99/100].Seconds() * 1e3, "scanned/s": float64(scanned) / b.Elapsed().Seconds(),
			} {
				b.ReportMetric(value, unit)
			}
		})
	}
}

func fillArchive(b *testing.B, dir string, from, to int) {
	history, err := archive.Open(dir)
	succeeds(b, err)
	defer history.Close()
	var encoder records.Encoder
	var chunk []records.Finished
	url := "https://recodex.example/api/v1/worker-files/" + strings.Repeat("x", 40)
	for seq := from + 1; seq <= to; seq++ {
		now := time.Now()
		status := records.Status{State: records.Succeeded, Finished: now, Attempts: []records.Attempt{{Worker: "w", Started: now, Ended: now, End: records.EndOK}}}
		eval := protocol.Eval{ID: fmt.Sprint("sweep/", seq), Headers: []string{"meta.eb.batch=sweep"}, Payload: []string{url, url}}
		chunk = append(chunk, records.Finished{Seq: uint64(seq), Request: encoder.Request(records.Submitted, now, eval, nil, false), Status: status.Encoded(), Batch: "sweep"})
		if len(chunk) == chunkRuns || seq == to {
			succeeds(b, history.Put(b.Context(), chunk))
			chunk = chunk[:0]
		}
	}
}

// timeAcksDuringScans returns the times sorted, and how many runs were read meanwhile.
func timeAcksDuringScans(b *testing.B, broker *Broker, history *archive.Archive) (times []time.Duration, scanned int) {
	ctx, stop := context.WithCancel(b.Context())
	var scans sync.WaitGroup
	defer scans.Wait()
	defer stop()
	scans.Go(func() {
		for ctx.Err() == nil {
			err := history.Scan(ctx, archive.Query{Whole: true}, func(*archive.Run) error { scanned++; return nil })
			if err != nil && ctx.Err() == nil {
				b.Error(err)
			}
		}
	})
	for pace := time.Tick(5 * time.Millisecond); b.Loop(); <-pace {
		began := time.Now()
		socket, err := zmq.NewSocket(zmq.DEALER)
		succeeds(b, err)
		succeeds(b, socket.SetRcvtimeo(time.Minute))
		succeeds(b, socket.Connect(broker.Endpoints().Clients))
		_, err = socket.SendMessage(protocol.Eval{ID: fmt.Sprint("probe", len(times))}.Frames())
		succeeds(b, err)
		_, err = socket.RecvMessage(0)
		times = append(times, time.Since(began))
		succeeds(b, err)
		succeeds(b, socket.Close())
	}
	slices.Sort(times)
	stop()
	scans.Wait()
	return times, scanned
}
