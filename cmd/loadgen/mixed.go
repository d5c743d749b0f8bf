//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	mixedSamples = 20
	mixedIdlers  = 200
	visitSlots   = 8
	visitJobs    = 200 // taken by a visiting worker before it leaves
	restTime     = 5 * time.Second
)

// mixed runs everything at once, to show whether the broker's use of resources
// levels off, and then measures the broker at rest. A growth is the peak of the
// last quarter of the run over that of the second.
func (t *trial) mixed() (figures, error) {
	defer t.watchdog(t.duration + patience)()
	feeding, stop := context.WithCancel(t.ctx)
	defer stop()
	if err := t.startSteady(feeding); err != nil {
		return nil, err
	}
	t.startFreshClients(t.ctx, feeding, t.finished, 2)
	if err := errors.Join(t.startIdlers(feeding, mixedIdlers), t.openDashboard(feeding)); err != nil {
		return nil, err
	}
	t.spawn(t.ctx, func() (err error) {
		for err == nil && pause(feeding, 100*time.Millisecond) {
			err = t.visit(feeding)
		}
		return err
	})
	f, err := t.watchResources()
	if err != nil {
		return nil, err
	}
	stop()
	if err := t.drain(); err != nil {
		return nil, err
	}
	f["idle_cpu_percent"], err = t.rest()
	return f, err
}

// visit is a worker with a new name that takes some jobs and leaves.
func (t *trial) visit(feeding context.Context) error {
	w, err := t.zeromq.register(t.ctx, busyGroup, visitSlots)
	for i := 0; err == nil && i < visitJobs && feeding.Err() == nil; i++ {
		err = t.work(t.ctx, w, nil)
	}
	if err != nil {
		return err
	}
	return w.leave()
}

func (t *trial) watchResources() (figures, error) {
	start, before, series := time.Now(), t.completed.Load(), map[string][]float64{}
	for i := range mixedSamples {
		pause(t.ctx, time.Until(start.Add(time.Duration(i+1)*t.duration/mixedSamples)))
		now, err := t.resources()
		if err != nil {
			return nil, err
		}
		line := fmt.Sprintf("%7.1fs  jobs=%d", time.Since(start).Seconds(), t.completed.Load()-before)
		for _, name := range slices.Sorted(maps.Keys(now)) {
			series[name] = append(series[name], now[name])
			line += "  " + name + "=" + format(now[name])
		}
		_, _ = fmt.Fprintln(t.notes, line)
	}
	f := figures{"jobs_per_s": float64(t.completed.Load()-before) / time.Since(start).Seconds()}
	for name, values := range series {
		const quarter = mixedSamples / 4
		f[name+"_peak"] = slices.Max(values)
		if early := slices.Max(values[quarter : 2*quarter]); early > 0 {
			f[name+"_growth"] = slices.Max(values[3*quarter:]) / early
		}
	}
	return f, nil
}

func (t *trial) resources() (figures, error) {
	goroutines, err := t.metric("go_goroutines")
	if err != nil {
		return nil, err
	}
	stored, err := t.storeBytes()
	return figures{
		"rss_bytes": t.server.residentBytes(), "descriptors": t.server.descriptors(),
		"goroutines": goroutines, "store_bytes": stored,
	}, err
}

func (t *trial) metric(name string) (float64, error) {
	text, err := t.get(t.ctx, "/metrics")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(text) {
		if value, found := strings.CutPrefix(line, name+" "); found {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("/metrics has no %s", name)
}

func (t *trial) storeBytes() (total float64, err error) {
	if t.zeromq.database != nil {
		return t.zeromq.database.size()
	}
	if !t.durable {
		return 0, nil
	}
	err = filepath.Walk(filepath.Join(t.home, storeDir), func(_ string, info fs.FileInfo, err error) error {
		if err == nil {
			total += float64(info.Size())
		}
		return err
	})
	return total, err
}

// rest returns the share of one core that the broker uses once it has settled.
func (t *trial) rest() (percent float64, err error) {
	length := min(t.duration, restTime)
	if err := t.await(length/2, never); err != nil {
		return 0, err
	}
	start, cpu := time.Now(), t.server.cpu()
	err = t.await(length, never)
	return 100 * (t.server.cpu() - cpu).Seconds() / time.Since(start).Seconds(), err
}
