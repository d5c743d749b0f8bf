package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// The first frame of a payload says what the job does. The second is how long it
// takes, and the third tells it from other jobs with its ID. A large job has two more:
// the size of its result, and padding.
const (
	planOK       = "ok"
	planFail     = "fail"
	planFlaky    = "flaky"    // half of its attempts end in an internal error
	planUnsure   = "unsure"   // half of its attempts fail
	planPoison   = "poison"   // all do
	planKiller   = "killer"   // it kills its worker's process
	planSpoiler  = "spoiler"  // it spoils its worker's surroundings, so that it is always handed back
	planShutdown = "shutdown" // it makes a native worker say bye
	planOutput   = "output"
	planNested   = "nested"
)

// clients submit the work.
type clients struct {
	*world
	sent   []protocol.Eval
	once   []protocol.Eval // those of them with that option
	shared *conn           // on which evals are pipelined
}

func (cl *clients) act() {
	for range pick(cl.world, 1, 1, 1, 2, 5) {
		cl.submit(cl.drawEval())
	}
	cl.repeatLate()
	if c := cl.connection(); c != nil && cl.chance(0.3) {
		id := cl.recentID()
		c.toBroker(pick[protocol.Message](cl.world, protocol.GetState{ID: id}, protocol.Wait{ID: id}, protocol.Locate{ID: id}, protocol.GetStats{}).Frames(), nil)
	}
}

func (cl *clients) connection() *conn {
	if !cl.shared.alive() || cl.chance(0.3) {
		cl.shared = cl.dial("client", nil, func(frames []string, _ *execution) {
			_, err := protocol.ParseToClient(frames)
			cl.require(err == nil, "a client cannot read %q: %v", frames, err)
		})
	}
	return cl.shared
}

func (cl *clients) submit(eval protocol.Eval) {
	cl.sent = append(cl.sent, eval)
	if options, _ := protocol.ParseOptions(eval.Headers); options.Once {
		cl.once = append(cl.once, eval)
	}
	if cl.chance(0.1) {
		cl.host.post(cl.host.life, func() { cl.submitOverHTTP(eval) })
	} else if c := cl.connection(); c != nil {
		c.submit(eval)
	}
}

func (cl *clients) submitOverHTTP(eval protocol.Eval) {
	cl.saw("submit over HTTP")
	cl.logf("http > %q", abridged(eval.Frames()))
	var s *submission
	var early []error // an answer that comes before Submit returns
	s = cl.ledger.submitted(eval, func() {
		cl.host.core.Submit(eval, func(err error) {
			if s == nil {
				early = append(early, err)
			} else {
				cl.ledger.judged(s, err)
			}
		})
	})
	for _, err := range early {
		cl.ledger.judged(s, err)
	}
}

func (c *conn) submit(eval protocol.Eval) {
	frames := eval.Frames()
	c.arrive(frames, func() {
		c.evals = append(c.evals, c.ledger.submitted(eval, func() { c.host.core.FromClient(c.peer, frames, "") }))
	})
}

// resubmit sends the latest job with an ID again.
func (cl *clients) resubmit(id string) {
	for _, eval := range slices.Backward(cl.sent) {
		if eval.ID == id {
			cl.submit(eval)
			return
		}
	}
}

func (cl *clients) recent() protocol.Eval {
	return pick(cl.world, cl.sent[max(len(cl.sent)-pick(cl.world, 2, 12), 0):]...)
}

func (cl *clients) recentID() string {
	if len(cl.sent) == 0 {
		return "first"
	}
	return cl.recent().ID
}

// knownID is mostly that of a job which was stored lately, and may yet succeed.
func (cl *clients) knownID() string {
	id := cl.recentID()
	for range 3 {
		if r := cl.ledger.current(id); r == nil || r.status.State > records.Succeeded {
			id = cl.recentID()
		}
	}
	return id
}

func (cl *clients) drawEval() protocol.Eval {
	if len(cl.sent) > 0 && cl.chance(0.12) {
		return cl.recent()
	}
	plan := pick(cl.world, planOK, planOK, planOK, planOK, planFail, planFlaky, planPoison, planOutput, planOutput, planNested)
	if cl.leaning(onPipelines, 0) || cl.leaning(onRebuilds, 0) {
		plan = planOutput
	}
	if cl.leaning(onRetries, 0.05) {
		plan = pick(cl.world, planUnsure, planUnsure, planFail)
	}
	if cl.leaning(onBadWorkers, 0) || cl.leaning(onBadJobs, 0) {
		plan = planOK
	}
	if plan == planFlaky && cl.weather.focus == onBadWorkers {
		plan = planPoison // a flaky job would cast doubt on the healthy workers
	}
	if cl.weather.focus == onBadJobs && cl.chance(0.1) || cl.weather.badFleet && cl.chance(0.01) {
		plan = pick(cl.world, planKiller, planKiller, planKiller, planSpoiler, planShutdown)
	}
	took := cl.between(ms, pick(cl.world, 20*ms, time.Second, time.Second, 3*time.Second, 12*time.Second)).Round(ms)
	if cl.leaning(onShortJobs, 0) {
		took = cl.between(ms, 200*ms).Round(ms)
	}
	eval := protocol.Eval{
		ID:      fmt.Sprint("j", len(cl.sent)),
		Headers: []string{pick(cl.world, "env=c", "env=c", "env=c", "env=c", "env=java", "host="+pick(cl.world, cl.machines...).name)},
		Payload: []string{plan, took.String(), fmt.Sprint("p", cl.next())},
	}
	if cl.weather.slowLinks && cl.chance(0.25) {
		eval.Payload = cl.enlarge(eval.Payload)
	}
	if len(eval.Payload) == 3 && cl.chance(0.1) { // long enough for the history to slim it
		eval.Payload = append(eval.Payload, "0", strings.Repeat("x", 2<<10))
	}
	if cl.leaning(onReuse, 0.08) {
		eval.ID = cl.recentID()
	}
	if cl.chance(0.7) {
		eval.Headers = append(eval.Headers, cl.drawOptions(plan).Headers()...)
	}
	if cl.chance(0.02) {
		eval.Headers = append(eval.Headers, pick(cl.world, "meta.priority=high", "threads=many"))
	}
	return eval
}

func (cl *clients) drawOptions(plan string) (o protocol.Options) {
	const one = protocol.One
	o.Priority, o.Tenant = pick(cl.world, 0, 0, 0, 1, -1), pick(cl.world, "", "", "a", "b")
	if cl.leaning(onResources, 0.3) && slices.ContainsFunc(cl.machines, (*machine).native) {
		o.Needs = pick(cl.world, []map[string]protocol.Amount{
			{"cpu": one / 2}, {"cpu": one}, {"cpu": 2 * one, "memory": 3 * one}, {"gpu": one}, {"gpu": 2 * one, "cpu": one},
		}...)
	}
	if cl.weather.unlike && cl.chance(0.3) {
		o.Tenant = fmt.Sprint("student", cl.next())
	}
	if cl.weather.unlike && cl.chance(0.2) && slices.ContainsFunc(cl.machines, (*machine).native) {
		o.Needs = map[string]protocol.Amount{"memory": one * protocol.Amount(1+cl.rand.IntN(500)) / 100}
	}
	for cl.leaning(onPipelines, 0.25) {
		o.After = append(o.After, cl.knownID())
	}
	if cl.leaning(onRebuilds, 0) {
		o.After = append(o.After, cl.rebuildableID())
	}
	switch cl.rand.IntN(12) {
	case 0:
		o.Timeout = 2 * time.Second
	case 1:
		o.Delay = 3 * time.Second
	case 2:
		o.Avoid = []string{"env=java"}
	case 3:
		o.Prefer = []string{"env=go"}
	}
	if cl.leaning(onReservations, 0.05) {
		o.Reservation = pick(cl.world, reservationNames...)
	}
	if plan == planOutput && cl.chance(0.3) {
		o.Copies = 2
	}
	cl.drawPolicies(&o, plan)
	cl.drawFiles(&o)
	return o
}
