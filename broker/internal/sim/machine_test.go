package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// A machine is where a worker runs. It outlasts the worker's processes.
type machine struct {
	*world
	name     string
	identity protocol.Init // all but what it is running
	process  process       // nil while it is down
	conn     *conn
	outputs  []string // checksums

	released         bool // a native worker of the first release, which lists no features
	upRate, downRate int  // of its link, in bytes a second; 0 for no limit

	brokenUntil, cutOffUntil, offUntil time.Duration
	crashes                            bool // while it is broken, it crashes under each job and restarts at once
	health

	custody []*execution // the ledger's: what the broker may take it to hold
}

// A process is one life of a worker.
type process interface {
	tick()      // at each ping interval
	connected() // on a new connection
	receive(m protocol.Message, e *execution)
	holds() []*execution
	wantsConnection() bool
}

// An execution is one time that a job was sent to a worker.
type execution struct {
	protocol.Run
	run      *run           // nil for a job of an earlier broker
	attempt  protocol.Token // in the store, also if the worker is not told it
	machine  *machine
	room     protocol.Init  // the worker's capacity when the broker placed the job
	placed   time.Duration  // when that was
	done     *protocol.Done // nil while it runs
	delivery delivery       // of its done
	fate
	stay
	turn

	// What the broker has been told of it.
	conn     *conn         // on which it was last sent or claimed; nil after a restart
	claimBy  time.Duration // after a restart
	ended    bool          // the broker has cause to think it gone, until it is claimed
	claimed  bool          // by an init on a new connection, or after it had been gone
	lapsed   bool          // it was claimed after it had been gone
	failed   bool
	timedOut bool // by the store
	costly   bool // its failure must cost an attempt
}

func (w *world) buildFleet() {
	nativeShare := pick(w, 0, 0.5, 0.5, 0.5, 1)
	if slices.Contains([]focus{onPipelines, onRebuilds, onResources, onFiles, onBadJobs, onShortJobs}, w.weather.focus) {
		nativeShare = 0.9
	}
	size := 1 + w.rand.IntN(5)
	if w.weather.focus == onBadWorkers {
		size = 2 + w.rand.IntN(4)
	}
	if w.weather.focus == onShortJobs { // or there would seldom be a queue
		size = 1 + w.rand.IntN(3)
	}
	for i := range size {
		m := &machine{world: w, name: fmt.Sprint("w", i)}
		m.identity = protocol.Init{HWGroup: "g", Headers: []string{"env=c", pick(w, "env=java", "env=go")}}
		if w.weather.unlike || w.chance(0.3) {
			m.identity.Headers = append(m.identity.Headers, "host="+m.name)
		}
		if w.chance(nativeShare) {
			m.identity.Name, m.released = m.name, w.chance(0.2)
			w.sawIf(m.released, "worker of the first release")
			m.crashes = w.chance(0.4)
			m.drawCapacity()
			m.drawFeatures()
		} else {
			m.identity.Description = pick(w, m.name, m.name, "twin", "")
			w.sawIf(m.identity.Description == "", "no description")
			w.sawIf(m.identity.Description == "twin" && slices.ContainsFunc(w.machines, func(o *machine) bool { return o.identity.Description == "twin" }), "namesakes")
		}
		m.drawLink()
		if w.weather.focus == onBadWorkers && i > 0 && w.chance(0.6) {
			w.saw("worker that is broken from the start")
			m.brokenUntil = w.weather.lasts
		}
		w.machines = append(w.machines, m)
		w.after(w.between(0, time.Second), m.boot)
	}
}

func (m *machine) native() bool { return m.identity.Name != "" }

// patient says whether the worker takes any arriving byte as a sign of life. The others
// hang up on a broker whose pong waits behind a large job.
func (m *machine) patient() bool { return m.native() && !m.released }

// drawLink counts a slow link to a worker that is not patient as a fault of the network.
func (m *machine) drawLink() {
	if m.weather.slowLinks && (m.patient() || m.weather.badNetwork) && m.chance(0.7) {
		m.upRate, m.downRate = slowestRate<<m.rand.IntN(3), slowestRate<<m.rand.IntN(3)
	}
}

// everything returns the needs of a job that takes all of the machine.
func (m *machine) everything() map[string]protocol.Amount {
	if !m.native() {
		return nil
	}
	has := m.identity.Resources
	return map[string]protocol.Amount{"cpu": has["cpu"], "memory": has["memory"], "gpu": protocol.Amount(len(m.identity.Units["gpu"])) * protocol.One}
}

func (m *machine) drawCapacity() {
	m.identity.Slots = 1 + m.rand.IntN(3)
	m.identity.Resources = map[string]protocol.Amount{"cpu": pick[protocol.Amount](m.world, 1, 2, 4) * protocol.One, "memory": 4 * protocol.One}
	m.identity.Units = pick(m.world, nil, map[string][]string{"gpu": {"0", "1"}}, map[string][]string{"gpu": {"1", "2", "3"}})
	if m.weather.unlike {
		m.saw("unlike workers")
		m.identity.Slots = 1 + m.rand.IntN(6)
		m.identity.Resources["memory"] = protocol.Amount(2+m.rand.IntN(7)) * protocol.One
	}
}

func (m *machine) boot() {
	m.logf("%s boots", m.name)
	if m.native() {
		m.process = startNative(m)
	} else {
		m.process = startReCodEx(m)
	}
	p := m.process
	var beat func()
	beat = func() {
		if m.process == p {
			m.after(m.cfg.Workers.PingInterval, beat)
			p.tick()
			m.connect()
		}
	}
	beat()
}

func (m *machine) connect() {
	p := m.process
	if p == nil || m.conn.alive() || m.now < m.cutOffUntil || !p.wantsConnection() {
		return
	}
	m.conn.close()
	m.conn = m.dial(m.name, m, func(frames []string, e *execution) {
		message, err := protocol.ParseToWorker(frames)
		m.require(err == nil, "%s cannot read %q: %v", m.name, frames, err)
		if e != nil && !e.Ahead {
			m.checkRoom(e)
			m.checkConcurrency(e)
		}
		p.receive(message, e)
	})
	if m.conn != nil {
		p.connected()
	}
}

// halt ends the worker's process, and starts another later.
func (m *machine) halt() { m.haltFor(pick(m.world, time.Second, 30*time.Second)) }

func (m *machine) haltFor(longest time.Duration) {
	m.conn.close()
	m.process, m.conn = nil, nil
	down := max(m.spell(10*ms, longest)-m.now, m.offUntil-m.now, ms)
	m.upset(m.now + down)
	m.after(down, m.boot)
}

func (m *machine) mishap() {
	n, native := m.process.(*nativeWorker)
	switch which := m.rand.IntN(5); {
	case m.process == nil:
	case which == 0 && native:
		n.leave()
	case which == 1 && native:
		m.saw("changed capacity")
		m.drawCapacity()
		m.unfitUntil = max(m.unfitUntil, m.now+m.conn.backlog())
		n.register()
	case which == 2 && len(m.outputs) > 0:
		m.saw("damaged output")
		n.discard(pick(m.world, m.outputs...))
	case which%2 == 1:
		m.ail()
	default:
		m.saw("killed worker")
		if m.conn != nil && m.chance(0.5) {
			m.conn.lossy = true // the whole machine went
		}
		m.halt()
	}
}

// shed puts a worker's outputs at risk: it leaves, or it loses them all.
func (m *machine) shed() {
	n, native := m.process.(*nativeWorker)
	switch {
	case !native:
	case m.chance(0.5):
		n.leave()
	default:
		for _, sum := range slices.Clone(m.outputs) {
			n.discard(sum)
		}
	}
}

// crash ends a broken worker's process, which its supervisor starts again at once. The
// broker has to cope with that, so it excuses no failure.
func (m *machine) crash() {
	m.saw("native worker that crashes under each job")
	struck := m.struckUntil
	m.haltFor(200 * ms)
	m.struckUntil = struck
}

// ail makes the worker fail every job at once for a while. One of today's may instead
// find the fault in its surroundings, and say so.
func (m *machine) ail() {
	until := m.spell(3*time.Second, 30*time.Second)
	if n, up := m.process.(*nativeWorker); up && m.patient() && m.chance(0.4) {
		n.sufferUntil(until)
		return
	}
	m.saw("broken worker")
	m.brokenUntil = max(m.brokenUntil, until)
}

// work runs a job as its payload says: how long it takes, and how it ends.
func (m *machine) work(e *execution, end func(protocol.Status)) {
	took, _ := time.ParseDuration(e.Payload[1])
	status := protocol.StatusOK
	switch plan := e.Payload[0]; {
	case m.now < m.brokenUntil:
		m.sawIf(m.native(), "native worker that fails at once")
		m.sawIf(!m.native(), "ReCodEx worker that fails at once")
		took, status, e.metBrokenWorker = 5*ms, protocol.StatusInternalError, true
		if e.run != nil {
			e.run.metBrokenWorker = true
		}
		if m.crashes {
			e.run.metCrash, end = true, func(protocol.Status) { m.crash() }
		}
	case !m.frontend.up() && !m.native():
		m.saw("error while the frontend is down")
		took, status, e.metOutage = 5*ms, protocol.StatusInternalError, true
	case plan == planKiller:
		end = func(protocol.Status) { m.sufferFrom(e, "job that kills its worker", m.halt) }
	case plan == planFail, plan == planUnsure && m.chance(0.5), e.run != nil && e.run.original != nil && m.chance(0.3):
		status = protocol.StatusFailed
	case plan == planPoison, plan == planSpoiler, plan == planFlaky && m.chance(0.5):
		status = protocol.StatusInternalError
	}
	p := m.process
	m.after(took, func() {
		if m.process == p && e.done == nil {
			end(status)
		}
	})
}

// sufferFrom lets a job end its worker's process. Unlike a fault from outside, that does
// not excuse the failure of the jobs beside it.
func (m *machine) sufferFrom(culprit *execution, what string, end func()) {
	m.saw(what)
	for _, e := range m.process.holds() {
		if e != culprit && e.done == nil && e.run != nil {
			e.metKiller, e.run.metKiller = true, true
		}
	}
	struck := m.struckUntil
	end()
	m.struckUntil = struck
}

// noteHangUp is for a worker that gives up on a silent broker.
func (m *machine) noteHangUp() {
	switch {
	case m.patient():
		m.require(!m.undisturbedSince(m.now), "%s hears nothing from the broker, though nothing has happened to its link", m.name)
	case m.downRate > 0:
		m.sawIf(m.conn != nil && m.conn.out.carriesLarge(), "hang-up during a large job")
		m.upset(m.now)
	}
}

// checkRoom holds a job that arrives against those that really run on the machine.
func (m *machine) checkRoom(e *execution) {
	slots, used := 1, map[string]protocol.Amount{}
	for _, other := range m.process.holds() {
		if other.done != nil || other.inLine {
			continue
		}
		m.require(m.native(), "the ReCodEx worker %s got %s while it had %s", m.name, e.ID, other.ID)
		m.saw("several jobs on a worker")
		placed := epoch.Add(e.placed)
		lends := m.ledger.loans.lentAt(other.ID, placed)
		m.sawIf(lends, "lent slot")
		m.sawIf(!lends && m.ledger.loans.endedBefore(other.ID, placed), "slot taken back")
		if !lends {
			slots++
		}
		for resource, need := range other.run.options.Needs {
			if !lends || resource != "cpu" {
				used[resource] += need
			}
		}
		for _, unit := range e.Units["gpu"] {
			m.require(!slices.Contains(other.Units["gpu"], unit), "gpu %s of %s is given to %s, and %s has it", unit, m.name, e.ID, other.ID)
		}
	}
	m.require(slots <= max(e.room.Slots, 1), "with %s, %s runs %d jobs in %d slots", e.ID, m.name, slots, e.room.Slots)
	needs := e.run.options.Needs
	for _, resource := range []string{"cpu", "memory"} {
		total, has := used[resource]+needs[resource], e.room.Resources[resource]
		m.require(needs[resource] == 0 || total <= has, "with %s, %s gives out %v %s of %v", e.ID, m.name, total, resource, has)
	}
	m.require(protocol.Amount(len(e.Units["gpu"]))*protocol.One == needs["gpu"], "%s needs %v gpu, and got %v", e.ID, needs["gpu"], e.Units)
	for _, unit := range e.Units["gpu"] {
		m.saw("units")
		m.require(slices.Contains(e.room.Units["gpu"], unit), "%s got gpu %s, which %s does not have", e.ID, unit, m.name)
	}
}
