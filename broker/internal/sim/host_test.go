package sim

import (
	"context"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core"
)

// A host is the broker's process. It drives the core as package broker's loop does.
type host struct {
	*world
	core  *core.Core // nil while it is down
	life  int        // counts its starts and its crashes
	inbox []func()
	conns map[string]*conn

	outbox, undelivered []func()
	eventful            bool // the outbox has more than pongs

	startedAt    time.Duration
	awakeAtStart time.Duration
	stalls       [][2]time.Duration // from and until
	nextRound    time.Duration
	alarm        int // the serial of the round that is due
	lastRound    time.Duration
	awake        time.Duration // no less than the time that may count against a deadline
	pausedUntil  time.Duration
	upsetUntil   time.Duration // the end of its latest pause or time down
	listened     time.Duration // when it last looked for bytes from quiet workers
	fuse         int           // steps until a crash, or 0
	emptyRounds  int           // in a row, with no input and no wait

	windingDown, closing bool // the two stages of a clean stop
}

func (h *host) start() {
	h.life++
	h.logf("the broker starts")
	log := zerolog.Nop()
	if h.trace != nil {
		log = zerolog.New(h.trace).Level(zerolog.InfoLevel)
	}
	h.core, h.conns, h.lastRound = core.New(h.cfg, log, h.wall()), map[string]*conn{}, h.now
	h.startedAt, h.awakeAtStart = h.now, h.awake
	err := h.disk.Load(context.Background(), h.core.Restore)
	h.require(err == nil, "the store does not load: %v", err)
	h.files.references = map[string]int{}
	h.core.SetFiles(h.files)
	h.core.Recover(h.wall())
	h.core.SetWatched(true)
	h.ledger.restarted()
	h.wakeIn(ms)
}

// doom makes the broker crash now, or after a few more of its steps.
func (h *host) doom() {
	if h.fuse = h.rand.IntN(30); h.fuse == 0 && h.core != nil {
		h.crash()
	}
}

// survives takes one step, and says whether the broker is still there.
func (h *host) survives() bool {
	if h.fuse > 0 && h.stormy() {
		if h.fuse--; h.fuse == 0 {
			h.crash()
		}
	}
	return h.core != nil
}

func (h *host) crash() {
	h.saw("crash")
	h.exit()
}

// terminate stops the broker as SIGTERM does: it starts no more jobs, and a little later
// stores what has gathered and exits.
func (h *host) terminate() {
	life := h.life
	h.post(life, func() {
		h.core.WindDown()
		h.windingDown = true
		h.after(h.between(ms, 2*time.Second), func() {
			h.post(life, func() {
				h.core.RetryNow()
				h.closing = true
			})
		})
	})
}

// closed ends a stop when all is stored, or when the store has failed.
func (h *host) closed(allStored bool) bool {
	switch {
	case h.closing && allStored:
		h.saw("clean stop")
		h.ledger.checkConclusions()
	case h.closing && h.disk.failed && !h.disk.busy:
		h.saw("stop with a failing store")
	default:
		return false
	}
	h.exit()
	return true
}

func (h *host) exit() {
	h.life++
	h.windingDown, h.closing = false, false
	h.core, h.inbox, h.alarm, h.pausedUntil = nil, nil, 0, 0
	h.outbox, h.undelivered = nil, nil
	h.disk.crashed()
	h.archive.crashed()
	h.ledger.loans.end(nil, h.wall())
	down := pick(h.world, h.between(5*ms, time.Second), h.between(time.Second, 12*time.Second))
	h.upsetUntil = max(h.upsetUntil, h.now+down)
	h.after(down, h.start)
}

func (h *host) pause() {
	if h.core != nil {
		h.saw("pause")
		h.pausedUntil = h.spell(500*ms, 12*time.Second)
		h.upsetUntil = max(h.upsetUntil, h.pausedUntil)
	}
}

// stalledSince returns how much of the time since then the broker's timers have stood still.
func (h *host) stalledSince(then time.Duration) (long time.Duration) {
	for _, stall := range h.stalls {
		long += max(stall[1]-max(stall[0], then), 0)
	}
	return long
}

// post gives the loop some work, unless the broker has crashed since that life.
func (h *host) post(life int, work func()) {
	if life == h.life && h.core != nil {
		h.inbox = append(h.inbox, work)
		h.wakeIn(h.between(10*time.Microsecond, ms))
	}
}

func (h *host) wakeIn(wait time.Duration) {
	if h.alarm != 0 && h.nextRound <= h.now+wait {
		return
	}
	alarm := h.next()
	h.alarm, h.nextRound = alarm, h.now+wait
	h.after(wait, func() {
		if h.alarm != alarm {
			return
		}
		if h.alarm = 0; h.now < h.pausedUntil {
			h.wakeIn(h.pausedUntil - h.now)
		} else {
			h.round()
		}
	})
}

func (h *host) round() {
	h.awake += min(h.now-h.lastRound, 2*h.cfg.Workers.PingInterval)
	if gap := h.now - h.lastRound; gap > 2*h.cfg.Workers.PingInterval {
		h.ledger.loans.prolong(h.wall().Add(-gap), gap)
		h.stalls = append(h.stalls, [2]time.Duration{h.lastRound, h.now})
	}
	h.lastRound = h.now
	h.core.Advance(h.wall())
	inbox := h.inbox
	h.inbox = nil
	for _, work := range inbox {
		work()
		h.judge()
	}
	h.listen()
	h.core.Settle()
	h.judge()
	h.ledger.checkLines()
	h.archive.begin()
	allStored := h.disk.begin()
	h.judge()
	h.ledger.checkCounts(h.core.Overview(), allStored)
	if !allStored && !h.survives() || !h.send() || h.closed(allStored) {
		return
	}
	idle := h.core.Idle()
	if h.emptyRounds++; idle > 0 || len(inbox) > 0 {
		h.emptyRounds = 0
	}
	h.require(h.emptyRounds < 100, "the loop spins with nothing to do")
	h.wakeIn(idle + 10*time.Microsecond)
}

// listen tells the core, once in a ping interval, which quiet workers are still sending.
func (h *host) listen() {
	if h.now-h.listened < h.cfg.Workers.PingInterval {
		return
	}
	for _, peer := range h.core.Quiet() {
		if c := h.conns[peer]; c.movedSince(&c.in, h.listened) {
			h.saw("quiet worker whose bytes are moving")
			h.ledger.hear(c)
			h.core.Receiving(peer)
		}
	}
	h.listened = h.now
}

// judge has the ledger look at what the core has just put out, and keeps that for the
// end of the round.
func (h *host) judge() {
	out := h.core.Output()
	for _, m := range out.ToWorkers {
		c, frames := h.conns[m.Peer], slices.Clone(m.Frames)
		h.require(m.Token == 0 || !h.windingDown, "a job starts while the broker stops")
		e := h.ledger.toWorker(c, m)
		h.eventful = h.eventful || frames[0] != "pong"
		h.outbox = append(h.outbox, func() {
			if !c.fromBroker(frames, e) && e != nil {
				h.undelivered = append(h.undelivered, func() {
					e.ended, e.undeliverable = true, true
					h.core.Undelivered(m.Peer, m.Token)
				})
			}
		})
	}
	for _, m := range out.ToClients {
		c, frames := h.conns[m.Peer], slices.Clone(m.Frames)
		h.ledger.toClient(c, frames)
		h.outbox = append(h.outbox, func() { c.fromBroker(frames, nil) })
	}
	for _, e := range out.Events {
		h.ledger.published(e)
	}
	for _, r := range out.Reports {
		h.ledger.reportLeft(r)
		h.outbox = append(h.outbox, func() { h.frontend.deliver(h.life, r) })
	}
	if len(out.Lookup) > 0 {
		h.archive.lookUp(out.Lookup)
	}
	if out.Probe {
		h.outbox = append(h.outbox, h.frontend.probe)
	}
	h.eventful = h.eventful || len(out.ToClients)+len(out.Reports) > 0
	out.Reset()
}

// send passes the round's output on, as far as the broker survives. Crashes are not
// wasted on rounds that have only pongs.
func (h *host) send() bool {
	for _, send := range h.outbox {
		if h.eventful && !h.survives() {
			h.saw("crash while sending")
			return false
		}
		send()
	}
	for _, giveBack := range h.undelivered {
		h.saw("undeliverable dispatch")
		giveBack()
		h.wakeIn(10 * time.Microsecond)
	}
	h.outbox, h.undelivered, h.eventful = h.outbox[:0], nil, false
	return true
}
