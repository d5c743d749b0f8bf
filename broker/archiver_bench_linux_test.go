package broker

import (
	"flag"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	zmq "github.com/pebbe/zmq4"

	"github.com/evalbroker/evalbroker/broker/internal/archive"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

var finishedJobs = flag.Int("finished-jobs", 1_000_000, "the size of the history in BenchmarkAMillionFinished")

// BenchmarkAMillionFinished grows one batch to a tenth of its size, and then to all of it. Each time it
// starts a broker, asks for the batch's counts, and times acks while results and usage read every job.
// Memory is that of the broker and this client together, before those two and at their peak.
// Run it with -benchtime 1x.
func BenchmarkAMillionFinished(b *testing.B) {
	at, filled := config.Store{Engine: config.EngineDisk, Path: b.TempDir()}, 0
	for _, jobs := range []int{*finishedJobs / 10, *finishedJobs} {
		fillArchive(b, at.Path, filled, jobs)
		filled = jobs
		b.Run(fmt.Sprint(jobs), func(b *testing.B) { measureHistory(b, at, jobs) })
	}
}

func measureHistory(b *testing.B, at config.Store, jobs int) {
	b.ReportMetric(0, "ns/op")
	debug.FreeOSMemory()
	succeeds(b, os.WriteFile("/proc/self/clear_refs", []byte("5"), 0)) // the peak starts anew
	broker := runOn(b, at)
	calls, ctx := &api.Client{URLs: []string{broker.Endpoints().HTTP}}, b.Context()
	b.ReportMetric(medianMilliseconds(201, func() {
		if batch, err := calls.Batch(ctx, "sweep"); err != nil || batch.Total != jobs {
			b.Fatalf("the batch is %+v: %v", batch, err)
		}
	}), "counts-ms")
	b.ReportMetric(peakMegabytes(b), "idle-MB")

	timeAcksDuring(b, broker, "results", func() error {
		table, err := calls.Results(ctx, api.Filter{Batch: "sweep"}, api.CSV)
		if err != nil {
			return err
		}
		defer table.Close()
		if table.Rows != jobs {
			return fmt.Errorf("the table has %d rows", table.Rows)
		}
		_, err = io.Copy(io.Discard, table)
		return err
	})
	timeAcksDuring(b, broker, "usage", func() error {
		usage, err := calls.Usage(ctx, api.Period{}, "batch")
		if err == nil && usage.Total.Jobs != jobs {
			return fmt.Errorf("the usage has %d jobs", usage.Total.Jobs)
		}
		return err
	})
	b.ReportMetric(peakMegabytes(b), "peak-MB")
	succeeds(b, broker.Close())
	b.ReportMetric(medianMilliseconds(9, func() { succeeds(b, runOn(b, at).Close()) }), "start+stop-ms")
}

func peakMegabytes(b *testing.B) (peak float64) {
	status, err := os.ReadFile("/proc/self/status")
	succeeds(b, err)
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	_, err = fmt.Sscan(line, &peak)
	succeeds(b, err)
	return peak * 1024 / 1e6
}

func medianMilliseconds(rounds int, work func()) float64 {
	times := make([]time.Duration, rounds)
	for i := range times {
		began := time.Now()
		work()
		times[i] = time.Since(began)
	}
	slices.Sort(times)
	return times[rounds/2].Seconds() * 1e3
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
		eval := protocol.Eval{ID: fmt.Sprint("sweep/", seq), Headers: []string{"meta.eb.batch=sweep", fmt.Sprint("meta.eb.index=", seq)}, Payload: []string{url, url}}
		chunk = append(chunk, records.Finished{Seq: uint64(seq), Request: encoder.Request(records.Submitted, now, eval, nil, false), Status: status.Encoded(), Batch: "sweep"})
		if len(chunk) == chunkRuns || seq == to {
			succeeds(b, history.Put(b.Context(), chunk))
			chunk = chunk[:0]
		}
	}
}

// timeAcksDuring reports how long some work took, and the 99th percentile of the acks meanwhile.
func timeAcksDuring(b *testing.B, broker *Broker, name string, work func() error) {
	began, ended := time.Now(), make(chan error, 1)
	go func() { ended <- work() }()
	var acks []time.Duration
	for pace := time.Tick(5 * time.Millisecond); ; {
		acks = append(acks, timeAck(b, broker))
		select {
		case <-pace:
		case err := <-ended:
			succeeds(b, err)
			slices.Sort(acks)
			b.ReportMetric(time.Since(began).Seconds(), name+"-s")
			b.ReportMetric(acks[len(acks)*99/100].Seconds()*1e3, name+"-ack-p99-ms")
			return
		}
	}
}

// timeAck includes connecting, as the ReCodEx API does for each job. No worker is there, so the job is rejected.
func timeAck(b *testing.B, broker *Broker) time.Duration {
	began := time.Now()
	socket, err := zmq.NewSocket(zmq.DEALER)
	succeeds(b, err)
	defer socket.Close()
	succeeds(b, socket.SetRcvtimeo(time.Minute))
	succeeds(b, socket.Connect(broker.Endpoints().Clients))
	_, err = socket.SendMessage(protocol.Eval{ID: "probe"}.Frames())
	succeeds(b, err)
	_, err = socket.RecvMessage(0)
	succeeds(b, err)
	return time.Since(began)
}
