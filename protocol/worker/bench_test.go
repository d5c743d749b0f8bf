package worker_test

import (
	"context"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// BenchmarkCachedInput compares a job that has a cached input of 200 MB with one that has none,
// from the 100th such job on. Each gets its folders and starts a process, as under
// evalbroker worker. The times are medians, from the broker's run to that start and to the done.
func BenchmarkCachedInput(b *testing.B) {
	b.Run("lent", func(b *testing.B) { benchmarkCachedInput(b, worker.Config{}) })
	b.Run("shared", func(b *testing.B) { benchmarkCachedInput(b, worker.Config{MountsReadOnly: true}) })
}

func benchmarkCachedInput(b *testing.B, config worker.Config) {
	const size, warmUp = 200_000_000, 99
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	fill := func(dir string, files int) {
		for i, part := range slices.Collect(slices.Chunk(data, size/files)) {
			must(b, os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), part, 0o600))
		}
	}
	started := make(chan time.Time, 1)
	r, store := startWithStore(b, config, func(ctx context.Context, job *worker.Job) (string, error) {
		_, inputsErr := job.InputDir()
		output, outputErr := job.OutputDir()
		if must(b, inputsErr, outputErr); job.ID == "build" {
			fill(output, 20)
		}
		command := exec.CommandContext(ctx, "true")
		must(b, command.Start())
		started <- time.Now()
		return "", command.Wait()
	})
	var token protocol.Token
	timed := func(run protocol.Run) (start, end time.Duration, output protocol.Output) {
		token++
		run.Token = token
		began := time.Now()
		done := r.do(run)
		if done.Status != protocol.StatusOK {
			b.Fatal(done.Message)
		}
		return (<-started).Sub(began), time.Since(began), done.Output
	}
	folder := func(files int) protocol.Setting {
		dir := b.TempDir()
		fill(dir, files)
		return protocol.Setting{Files: []protocol.File{{Name: "data", Sum: addFolder(b, store, dir)}}}
	}
	_, _, output := timed(protocol.Run{ID: "build"})
	for _, run := range []protocol.Run{
		{ID: "file", Setting: protocol.Setting{Files: []protocol.File{{Name: "data", Sum: store.Add(data)}}}},
		{ID: "output of 20 files", Inputs: []protocol.Input{{ID: "build", Output: output}}},
		{ID: "folder of 1000 files", Setting: folder(1000)},
	} {
		b.Run(run.ID, func(b *testing.B) {
			for range warmUp {
				timed(run)
			}
			var starts, ends [2][]time.Duration
			for b.Loop() {
				for i, run := range []protocol.Run{{ID: "none"}, run} {
					start, end, _ := timed(run)
					starts[i], ends[i] = append(starts[i], start), append(ends[i], end)
				}
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(median(starts[1])/1e3, "µs-to-start")
			b.ReportMetric(median(starts[1])/median(starts[0]), "start-ratio")
			b.ReportMetric(median(ends[1])/median(ends[0]), "done-ratio")
		})
	}
}

func median(times []time.Duration) float64 {
	slices.Sort(times)
	return float64(times[len(times)/2])
}
