//go:build linux

// Loadgen measures a job broker. It starts the server on free loopback ports,
// puts a bounded workload through it, and stops it. Every broker gets the same
// work: a job is submitted, accepted, handed to a worker and completed.
//
//	loadgen -bin bin/evalbroker -workload steady -durable   one run, as a line of JSON
//	loadgen table -bin bin/evalbroker                       every installed broker, side by side
//
// The workloads commands, calls and round-trip run real jobs through the programs
// that users start, beside xargs, Ray and the like. For the others,
// it speaks each wire protocol directly, so that on a small machine the broker
// is the bottleneck and not a client library. It reads /proc, so it needs Linux.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"
)

// options describe one trial.
type options struct {
	kind, bin, workload string
	dir, postgres       string
	python              string
	native              bool
	jobs                int
	durable             bool
	reports, progress   bool
	fresh               bool
	workers, slots      int
	idle, queued        int
	duration            time.Duration
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "loadgen:", err)
		os.Exit(1)
	}
}

func execute(ctx context.Context, args []string, out, notes io.Writer) error {
	switch {
	case len(args) > 0 && args[0] == "table":
		return tableCommand(ctx, args[1:], out, notes)
	case len(args) == 3 && args[0] == "relay":
		return serveRelay(args[1], args[2])
	}
	var o options
	flags := o.flags("loadgen (or: loadgen table)", notes)
	flags.StringVar(&o.kind, "kind", evalbroker, "one of "+strings.Join(kinds, ", "))
	flags.StringVar(&o.workload, "workload", "steady", "one of "+strings.Join(slices.Sorted(maps.Keys(workloads)), ", "))
	flags.BoolVar(&o.durable, "durable", false, "sync every job to disk before it is accepted")
	flags.BoolVar(&o.reports, "reports", false, "take an HTTP report of each outcome, and count the job only then")
	flags.BoolVar(&o.progress, "progress", false, "send six steps of progress for each job, to a monitor")
	flags.BoolVar(&o.fresh, "fresh", false, "submit each job on a new connection, as the ReCodEx API does")
	flags.IntVar(&o.slots, "slots", 0, "slots of each worker; 0 for workers that speak the ReCodEx protocol")
	flags.BoolVar(&o.native, "native", false, "bundle messages and, with -slots, hold jobs ahead")
	if err := o.parse(flags, args); err != nil {
		return err
	}
	f, err := measure(ctx, o, notes)
	if err != nil {
		return err
	}
	line := map[string]any{"kind": o.kind, "workload": o.workload, "durable": o.durable || o.postgres != ""}
	for name, value := range f {
		line[name] = json.Number(format(value))
	}
	return json.NewEncoder(out).Encode(line)
}

// flags returns the flags that a single trial and the table share.
func (o *options) flags(name string, usage io.Writer) *flag.FlagSet {
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(usage)
	flags.StringVar(&o.bin, "bin", "", "the server's executable (default: its usual name, on PATH)")
	flags.StringVar(&o.dir, "dir", os.TempDir(), "where servers keep their files; a sync costs nothing on tmpfs")
	flags.StringVar(&o.postgres, "postgres", "", "a PostgreSQL `URL`, where each trial creates and drops a database of its own")
	flags.IntVar(&o.workers, "workers", 64, "workers that take jobs")
	flags.IntVar(&o.idle, "idle", 5000, "fleet: further workers that only ping, once a second")
	flags.IntVar(&o.queued, "queued", 1_000_000, "backlog, dashboard, restart: jobs queued first")
	flags.IntVar(&o.jobs, "jobs", 2000, "commands, calls: how many; round-trip times a quarter of them")
	flags.StringVar(&o.python, "python", "python3", "calls, round-trip: the interpreter, which must find each kind's package")
	flags.DurationVar(&o.duration, "for", 4*time.Second, "how long to measure")
	return flags
}

func (o *options) parse(flags *flag.FlagSet, args []string) error {
	switch err := flags.Parse(args); {
	case err != nil:
		return err
	case flags.NArg() > 0:
		return fmt.Errorf("unexpected argument %q: see loadgen -h", flags.Arg(0))
	case o.workers < 1 || o.queued < 1 || o.jobs < 1 || o.duration < time.Millisecond:
		return errors.New("-workers, -queued, -jobs and -for must be above 0")
	case o.slots < 0 || o.idle < 0:
		return errors.New("-slots and -idle must not be negative")
	}
	return nil
}

// check refuses what the server cannot do, where it would otherwise hang or measure something else.
func (o options) check() error {
	own := o.kind == evalbroker
	reports := own || o.kind == recodex
	zeromq := reports || o.kind == relay
	switch {
	case !slices.Contains(kinds, o.kind):
		return fmt.Errorf("unknown -kind %q: see loadgen -h", o.kind)
	case workloads[o.workload] == nil:
		return fmt.Errorf("unknown -workload %q: see loadgen -h", o.workload)
	case o.runsRealJobs() && !slices.Contains(realKinds[o.workload], o.kind), !o.runsRealJobs() && slices.Contains(runners, o.kind):
		return fmt.Errorf("%s cannot run the %s workload", o.kind, o.workload)
	case !own && (o.slots > 0 || o.native || o.postgres != ""):
		return errors.New("-slots, -native and -postgres need -kind evalbroker")
	case !own && slices.Contains([]string{"dashboard", "mixed", "restart"}, o.workload):
		return fmt.Errorf("the %s workload needs -kind evalbroker", o.workload)
	case !reports && (o.reports || o.progress):
		return errors.New("-reports and -progress need -kind evalbroker or recodex")
	case !zeromq && o.workload == "fleet":
		return errors.New("the fleet workload needs -kind evalbroker, recodex or relay")
	case zeromq && !own && o.durable:
		return fmt.Errorf("-durable: %s keeps nothing on disk", o.kind)
	case o.workload == "restart" && !o.durable && o.postgres == "":
		return errors.New("the restart workload needs -durable or -postgres")
	}
	return nil
}
