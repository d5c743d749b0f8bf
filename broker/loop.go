package broker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/broker/internal/files"
	"github.com/evalbroker/evalbroker/broker/internal/files/port"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/broker/internal/store/postgres"
	"github.com/evalbroker/evalbroker/broker/internal/transport"
	"github.com/evalbroker/evalbroker/protocol"
)

// A loop is one term as the leader. One goroutine owns its core and its sockets,
// and the others reach them through the inbox.
type loop struct {
	*Broker
	core     *core.Core
	sockets  *transport.Sockets
	store    store.Store
	files    *fileService
	writer   *writer
	archiver *archiver
	reports  *senders // nil while stopping
	inbox    inbox
	intake   intake
	links    linkWatch

	term    *postgres.Term // the store, if it is shared
	closed  func()         // if set, runs as soon as the ports are free
	stopped chan struct{}
	failure error // that ends the term
}

// installLoop loads the store, binds the ports, and makes the result the broker's loop.
func installLoop(ctx context.Context, b *Broker, s store.Store) error {
	began := time.Now()
	l := &loop{Broker: b, store: s, files: b.files, core: core.New(*b.live.Load(), b.log, began), stopped: make(chan struct{})}
	err := s.Load(ctx, l.core.Restore)
	if err != nil {
		return fmt.Errorf("loading the store: %w", err)
	}
	l.core.SetFiles(fileIndex{b.files.Store, b.files.port})
	if l.archiver, err = newArchiver(l, s); err != nil {
		return err
	}
	l.core.ArchiveReaches(l.archiver.lastKey(ctx))
	l.core.Recover(time.Now())
	b.admin.AddSignOuts(l.core.SignOuts())
	b.binding.Lock()
	defer b.binding.Unlock()
	if l.sockets, err = b.openSockets(*b.live.Load()); err != nil {
		return errors.Join(err, l.archiver.close())
	}
	l.core.SetNetwork(l.network())
	l.intake.core = l.core
	l.inbox.wake = l.sockets.Wake
	b.files.OnStored = func(sum string) { l.inbox.post(func() { l.core.FileStored(sum) }) }
	l.term, _ = s.(*postgres.Term)
	o := l.core.Overview()
	b.log.Info().Int("queued", o.Queued).Int("running", o.Running).Int("reports", o.Reports).Dur("took", time.Since(began)).Msg("store loaded")
	b.loop.Store(l)
	return nil
}

// A fileIndex is the file store as the core sees it.
type fileIndex struct {
	*files.Store
	*port.Port
}

func (l *loop) network() core.Network {
	n := core.Network{
		AddressOf:     func(peer string) string { return l.sockets.Address(transport.Workers, peer) },
		ClientAddress: func(peer string) string { return l.sockets.Address(transport.Clients, peer) },
		Identify:      l.clientKeys.ofPeer,
	}
	if clients, err := url.Parse(l.sockets.Endpoints().Clients); err == nil {
		n.ClientsPort, _ = strconv.Atoi(clients.Port())
	}
	return n
}

func (l *loop) run(ctx context.Context) error {
	l.writer = newWriter(l)
	l.archiver.start()
	l.reports = newSenders(l)
	l.reconfigure() // a reload may have come while the term began
	var deposed <-chan struct{}
	if l.term != nil {
		deposed = l.term.Deposed()
	}
	stopping := false
	go func() {
		select {
		case <-ctx.Done():
			l.windDown()
			l.archiver.flushAtStop()
			l.inbox.post(func() { l.closeReports(func() { stopping = true }) })
		case <-deposed:
			l.sockets.Wake()
		case <-l.stopped:
		}
	}()
	for !stopping && l.failure == nil {
		l.round()
	}
	return errors.Join(l.stop(), l.failure)
}

// round waits for something to happen, and takes it through the core.
func (l *loop) round() {
	l.failure = l.sockets.Wait(l.idle())
	if l.failure == nil && !l.leads() {
		l.failure = store.ErrDeposed
	}
	if l.failure != nil {
		return
	}
	now := time.Now()
	l.core.Advance(now)
	l.core.SetWatched(l.sockets.HasSubscribers() || l.admin.Watching())
	l.inbox.run()
	l.intake.release()
	l.sockets.Receive(transport.Workers, l.core.FromWorker)
	if !l.intake.overflowing() {
		l.sockets.Receive(transport.Clients, l.intake.fromClient)
	}
	l.sockets.Pause(transport.Clients, l.intake.overflowing())
	l.links.look(l, now)
	l.core.Settle()
	l.writer.start()
	l.send()
}

// idle returns how long the next round may wait.
func (l *loop) idle() time.Duration {
	if l.intake.ready() {
		return 0
	}
	return min(l.core.Idle(), time.Until(l.links.workersAt))
}

// leads may be called from any goroutine.
func (l *loop) leads() bool { return l.term == nil || l.term.Holds() }

// send passes on the core's output. A deposed leader sends nothing, since even a pong
// would keep a ReCodEx worker with it.
func (l *loop) send() {
	if !l.leads() {
		l.failure = store.ErrDeposed
		return
	}
	out := l.core.Output()
	for _, m := range out.ToWorkers {
		l.sockets.Send(transport.Workers, m.Peer, uint64(m.Token), m.Frames...)
	}
	for _, m := range out.ToClients {
		l.sockets.Send(transport.Clients, m.Peer, 0, m.Frames...)
	}
	for _, frames := range out.Progress {
		l.sockets.Monitor(frames...)
		if l.browser != nil {
			l.browser.Progress(frames[0], frames[1:])
		}
	}
	for _, event := range out.Events {
		l.publish(event)
	}
	if l.reports != nil {
		l.reports.send(out)
	}
	if out.Archive {
		l.archiver.nudge()
	}
	if len(out.Lookup) > 0 {
		l.archiver.lookUp(out.Lookup, out.Whole)
	}
	out.Reset()
	l.sockets.Flush(l.undelivered)
}

func (l *loop) undelivered(_ transport.Side, peer string, tag uint64) {
	l.core.Undelivered(peer, protocol.Token(tag))
	l.sockets.Wake() // the job needs another round
}

func (l *loop) publish(event protocol.Event) {
	l.admin.Publish(event)
	if topic := event.Topic(); l.sockets.Subscribed(topic) {
		if body, err := json.Marshal(event); err == nil {
			l.sockets.Publish(topic, body)
		}
	}
}

// windDown hands out no more jobs, and returns at a lull in their results. A ReCodEx
// worker sends its done once, so one that is on the wire when the port closes is lost.
// It runs beside the loop.
func (l *loop) windDown() {
	const poll, lull, limit = 10 * time.Millisecond, 250 * time.Millisecond, 2 * time.Second
	counts := make(chan int, 1)
	began := time.Now()
	for last, changed := 0, began; time.Since(changed) < lull && time.Since(began) < limit; time.Sleep(poll) {
		l.inbox.post(func() { counts <- l.core.WindDown() })
		select {
		case <-l.stopped:
			return
		case running := <-counts:
			if running == 0 {
				return
			} else if running != last {
				last, changed = running, time.Now()
			}
		}
	}
}

// closeReports lets the requests in flight end while the loop goes on, since a
// report whose answer is not recorded is sent again. Later ones stay in the store.
func (l *loop) closeReports(then func()) {
	reports := l.reports
	l.reports = nil
	go func() {
		reports.close()
		l.inbox.post(then)
	}()
}

// stop stores what has gathered, and closes all that the term holds. A ReCodEx worker
// does not repeat a done, so the workers are read once more just before that.
func (l *loop) stop() error {
	if l.failure == nil {
		_ = l.writer.drain() // it is tried again below
		l.send()
	}
	for deadline := time.Now().Add(time.Second); time.Now().Before(deadline); {
		if l.sockets.Wait(0) != nil || l.sockets.Receive(transport.Workers, l.core.FromWorker) == 0 {
			break
		}
	}
	close(l.stopped)
	err := l.sockets.Close()
	if l.closed != nil {
		l.closed()
	}
	if l.failure == nil {
		if err := l.writer.drain(); err != nil {
			l.log.Error().Err(err).Msg("stopping with changes that are not stored; jobs whose outcomes are among them run again")
		}
	}
	if l.reports != nil {
		l.reports.close()
	}
	l.writer.close()
	return errors.Join(err, l.archiver.close(), l.store.Close())
}
