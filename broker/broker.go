// Package broker runs a job broker: it wires the sockets, the store, report delivery
// and the HTTP listeners to one loop around the core. It decides nothing about jobs.
package broker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/evalbroker/evalbroker/broker/internal/admin"
	"github.com/evalbroker/evalbroker/broker/internal/browser"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/postgres"
	"github.com/evalbroker/evalbroker/broker/internal/transport"
	"github.com/evalbroker/evalbroker/config"
	"github.com/rs/zerolog"
)

// A Broker serves from [New] until [Broker.Run] or [Broker.Close] returns.
type Broker struct {
	cfg     config.Config // as it was at the start
	live    liveSettings
	log     zerolog.Logger
	admin   *admin.Server
	browser *browser.Server      // nil if it is off
	shared  *postgres.DB         // nil unless brokers take turns at leading
	loop    atomic.Pointer[loop] // nil on a standby
	files   *fileService         // of the latest term; other goroutines use the loop's
	binding sync.Mutex           // from the first bind until loop is set, so that a broker with open ports leads
	dropped func() uint64        // messages, by all the sockets so far
	life    life

	clientKeys clientKeys
}

// Endpoints are the addresses on which a broker listens, as URLs. One that is off
// is empty, and so are the ZeroMQ ones of a standby.
type Endpoints struct {
	Clients, Workers, Events string
	HTTP, WebSocket          string
}

// New opens the store, recovers its jobs and binds the listeners. With the postgres
// engine it returns a standby, which does the last two once it leads. Call
// [Broker.Run] next, or else [Broker.Close].
func New(cfg config.Config, log zerolog.Logger) (*Broker, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	b := &Broker{cfg: cfg, log: log, dropped: func() uint64 { return 0 }}
	b.live.Store(&cfg)
	b.clientKeys.set(cfg)
	ctx := context.Background()
	if cfg.Store.Engine == config.EnginePostgres {
		var err error
		if b.shared, err = postgres.Open(ctx, cfg.Store.URL, cfg.Store.Lease, log); err != nil {
			return nil, err
		}
		if err := b.listen(); err != nil {
			return nil, err
		}
		return b, nil
	}
	own, err := openStore(ctx, StorePlace{cfg.Store, cfg.Files})
	if err != nil {
		return nil, err
	}
	if err := b.listen(); err != nil {
		return nil, errors.Join(err, own.Close())
	}
	if err := b.lead(ctx, own); err != nil {
		return nil, errors.Join(err, b.closeListeners())
	}
	return b, nil
}

func (b *Broker) listen() (err error) {
	if b.admin, err = admin.New(b.cfg, gateway{b}, b.log); err != nil {
		return err
	}
	if b.cfg.WebSocket.Address != "" {
		if b.browser, err = browser.New(b.cfg, b.log); err != nil {
			return errors.Join(err, b.admin.Close())
		}
	}
	return nil
}

func (b *Broker) closeListeners() error {
	err := b.admin.Close()
	if b.browser != nil {
		err = errors.Join(err, b.browser.Close())
	}
	return err
}

// openSockets carries the count of dropped messages over from the last, which are closed.
func (b *Broker) openSockets(cfg config.Config) (*transport.Sockets, error) {
	sockets, err := transport.Open(cfg, b.log)
	if err != nil {
		return nil, err
	}
	before := b.dropped()
	b.dropped = func() uint64 { return before + sockets.Dropped() }
	b.admin.CountDropped(b.dropped)
	return sockets, nil
}

// lead makes the loop that serves a store, and closes the store if it cannot.
func (b *Broker) lead(ctx context.Context, s store.Store) error {
	if b.browser != nil {
		b.browser.Resume()
	}
	if err := b.beginTerm(ctx, s); err != nil {
		b.suspendBrowsers()
		return errors.Join(err, b.closeFiles(), s.Close())
	}
	return nil
}

func (b *Broker) beginTerm(ctx context.Context, s store.Store) (err error) {
	leads := func() bool { return true }
	if term, shared := s.(*postgres.Term); shared {
		leads = term.Holds
	}
	if b.files, err = openFiles(*b.live.Load(), leads, b.log); err != nil {
		return err
	}
	b.files.port.UseKeys(fileKeys{gateway{b}})
	if err := installLoop(ctx, b, s); err != nil {
		return err
	}
	l := b.loop.Load()
	if err := b.files.start(l.sockets.Endpoints()); err != nil {
		b.loop.Store(nil)
		close(l.stopped)
		return errors.Join(err, l.sockets.Close(), l.archiver.close())
	}
	b.admin.UseStores(&admin.Stores{Files: b.files.Store, Logs: b.files.logs})
	return nil
}

func (b *Broker) closeFiles() error {
	if b.files == nil {
		return nil
	}
	b.admin.UseStores(nil)
	return b.files.close()
}

// suspendBrowsers ends their progress dialogs, since no more progress comes here.
func (b *Broker) suspendBrowsers() {
	if b.browser != nil {
		b.browser.Suspend()
	}
}

// Run serves until ctx ends or [Broker.Close] is called, and then stops cleanly and
// returns nil. Call it once.
func (b *Broker) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if !b.life.begin(stop) {
		return errors.New("this broker has run or is closed; make another with New")
	}
	defer b.life.end()
	var err error
	if b.shared != nil {
		err = b.takeTurns(ctx)
	} else {
		err = b.serve(ctx)
	}
	return errors.Join(err, b.closeListeners())
}

// serve runs the loop until ctx ends or another broker leads.
func (b *Broker) serve(ctx context.Context) error {
	defer b.suspendBrowsers()
	defer b.loop.Store(nil)
	l := b.loop.Load()
	// The files close before the store does, since only a leader may give its last logs to the bucket.
	var filesErr error
	portsFree := l.closed
	l.closed = func() {
		if portsFree != nil {
			portsFree()
		}
		filesErr = b.closeFiles()
	}
	err := l.run(ctx)
	return errors.Join(err, filesErr)
}

// Endpoints returns where the broker listens now. Of a listener with both a plain
// and a CURVE port, it gives the plain one.
func (b *Broker) Endpoints() Endpoints {
	at := Endpoints{HTTP: b.admin.URL()}
	if b.browser != nil {
		at.WebSocket = b.browser.URL()
	}
	if l := b.loop.Load(); l != nil {
		bound := l.sockets.Endpoints()
		at.Clients = cmp.Or(bound.Clients, bound.CurveClients)
		at.Workers = cmp.Or(bound.Workers, bound.CurveWorkers)
		at.Events = cmp.Or(bound.Events, bound.CurveEvents)
	}
	return at
}
