// Package worker runs a broker's jobs in a Go program. It registers, pings,
// reconnects, repeats each outcome until the broker has stored it, brings jobs
// their files, and sends their logs and outputs on. What a job does is up to a [Handler].
//
// It also works with the ReCodEx broker: one job at a time, with no results,
// resources, files or logs.
package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/link"
)

// Config describes a worker. Only Brokers is required.
type Config struct {
	Brokers []string // workers' ports, as tcp://HOST:PORT; the first that answers is used
	Curve   protocol.Curve

	// Name must be unique in the fleet: a process that starts with a name in use
	// takes it over. The default is the host's name and a suffix kept in WorkDir.
	Name     string
	HWGroup  string   // the default is "default"
	Headers  []string // key=value
	Capacity Capacity
	// Features are those that the handler adds to the library's, such as [protocol.FeatureLimits].
	Features []string
	// IdleTimeout, if set, stops the worker as [Worker.Stop] does after so long with no job.
	IdleTimeout time.Duration

	// WorkDir holds the jobs' files, and the outputs that outlast a restart. The
	// default is a temporary folder, which is removed when Run returns.
	WorkDir string
	// CacheBytes bounds the downloaded files and unpacked inputs that are kept for later jobs.
	// Those that running jobs use may exceed it. The default is [DefaultCacheBytes].
	CacheBytes int64
	// MountsReadOnly is the handler's promise to bind each of [Job.Mounts] read-only, as a sandbox
	// can. Jobs then share one copy, and their folders hold only empty mount points.
	MountsReadOnly bool
	// TransferBind is the HOST or HOST:PORT at which outputs are served. The
	// default is a free port on the local address that reaches the broker.
	TransferBind string
	// TransferAddress is the HOST or HOST:PORT that peers use, if it differs.
	TransferAddress string

	// SetUp, if set, is called before the worker connects, with the folder that will hold the
	// jobs' folders. Its error ends [Worker.Run]. It must return soon after ctx ends.
	SetUp func(ctx context.Context, dir string) error
	// Check, if set, says why the worker could not run a job now. It is called after a
	// [Trouble], with growing pauses, and the worker takes jobs again once it returns nil.
	// It must return soon after ctx ends.
	Check func(ctx context.Context) error

	Log zerolog.Logger // the zero value logs nothing
}

// DefaultCacheBytes is the default of [Config.CacheBytes].
const DefaultCacheBytes = 10 << 30

// Capacity is what a worker offers to its jobs.
type Capacity struct {
	Slots     int                        // jobs at once; 0 means 1
	Resources map[string]protocol.Amount // counted, such as cpu
	Units     map[string][]string        // each given to one job at a time, such as gpu
}

// Validate says why a broker would not take the capacity.
func (c Capacity) Validate() error {
	return validate(protocol.Init{Slots: c.Slots, Resources: c.Resources, Units: c.Units})
}

// validate has the broker's own parser judge an init.
func validate(init protocol.Init) error {
	_, err := protocol.ParseFromWorker(init.Frames())
	return cmp.Or(errors.Unwrap(err), err)
}

// A Worker is one member of a broker's fleet. It is safe for concurrent use.
type Worker struct {
	config  Config
	handler Handler
	dialer  *link.Dialer

	offer    offer
	capacity atomic.Pointer[Capacity] // less the slots that are withheld
	changed  chan struct{}
	stopped  chan struct{}
	stop     sync.Once
	started  atomic.Bool
}

// New checks the configuration. Nothing is opened until [Worker.Run].
func New(config Config, handler Handler) (*Worker, error) {
	config.HWGroup = cmp.Or(config.HWGroup, "default")
	config.Headers = slices.Clone(config.Headers)
	config.Features = slices.Concat([]string{protocol.FeatureAnswers, protocol.FeatureFiles, protocol.FeatureBundles, protocol.FeatureAhead}, config.Features)
	config.CacheBytes = cmp.Or(config.CacheBytes, DefaultCacheBytes)
	if config.CacheBytes < 0 || config.IdleTimeout < 0 {
		return nil, errors.New("the cache's size and the idle timeout cannot be negative")
	}
	if handler == nil {
		return nil, errors.New("a worker needs a handler")
	}
	if slices.Contains(config.Headers, "") {
		return nil, errors.New(`header "" is not key=value`)
	}
	dialer, err := link.NewDialer(config.Brokers, config.Curve)
	w := &Worker{config: config, handler: handler, dialer: dialer, changed: make(chan struct{}, 1), stopped: make(chan struct{})}
	err = errors.Join(err,
		validate(protocol.Init{Headers: config.Headers}), w.SetCapacity(config.Capacity),
		checkHostPort("transfer bind", config.TransferBind), checkHostPort("transfer address", config.TransferAddress))
	if err != nil {
		return nil, err
	}
	return w, nil
}

// SetCapacity replaces what the worker offers, also while it runs. Shrinking
// kills no job. On an error, nothing changes.
func (w *Worker) SetCapacity(c Capacity) error {
	if err := c.Validate(); err != nil {
		return err
	}
	c.Resources, c.Units = maps.Clone(c.Resources), maps.Clone(c.Units)
	for name, units := range c.Units {
		c.Units[name] = slices.Clone(units)
	}
	w.changeOffer(func(o *offer) { o.whole = c })
	return nil
}

// Stop asks the worker to take no more jobs, finish the ones it has, hand the outputs that
// only it holds to the broker's file store, and leave. It does not wait: [Worker.Run] returns when that is done.
func (w *Worker) Stop() { w.stop.Do(func() { close(w.stopped) }) }

// Run serves jobs, through any absence of the broker, and may be called once.
//
// After [Worker.Stop] it returns nil, unless the broker stays away for its whole
// grace while an outcome waits. If ctx ends, it cancels the running jobs, leaves
// so that they cost no attempt, and returns ctx's error. It also fails if the
// broker rejects the worker. It never returns before every handler has.
func (w *Worker) Run(ctx context.Context) error {
	if w.started.Swap(true) {
		return errors.New("this worker has already run")
	}
	dir, err := openWorkDir(w.config.WorkDir)
	if err != nil {
		return err
	}
	defer dir.close()
	if goOn, err := w.setUp(ctx, dir.jobs); !goOn {
		return err
	}
	name := cmp.Or(w.config.Name, dir.defaultName())
	log := w.config.Log.With().Str("worker", name).Logger()
	broker := newBroker(func() { ring(w.changed) })
	defer func() { broker.store.Load().Close() }()
	logs := newUploader(broker, log)
	defer logs.close()
	files, err := openFiles(dir, broker, w.config)
	if err != nil {
		return fmt.Errorf("serving outputs: %w", err)
	}
	defer files.close()
	watching, stopWatching := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { files.scratch.watch(watching) })
	defer watcher.Wait()
	defer stopWatching()
	s := &session{
		Worker: w, log: log, broker: broker, files: files, logs: logs, idleSince: time.Now(), line: newLine(),
		identity: protocol.Init{
			HWGroup: w.config.HWGroup, Headers: w.config.Headers, Description: name, Name: name,
			Instance: rand.Text(), Features: w.config.Features,
		},
		attempts: map[protocol.Attempt]*attempt{}, ended: make(chan ending), units: unitLocks{taken: map[unit]bool{}},
	}
	return s.run(ctx)
}
