package core

import (
	"encoding/binary"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// classMemory is how long a class with no jobs keeps its running time.
const classMemory = time.Hour

// A kind is the parsed headers that many jobs share: a class, and every option
// that names no other job.
type kind struct {
	protocol.Options
	key       string
	headers   []string // sorted, with no meta. ones
	className string
	dependant bool

	jobs  int // that are shown as queued or running
	idle  bool
	queue *sched.Queue // nil unless the kind is open
	class *class
}

// A class counts the jobs with the same static requirements.
type class struct {
	headers         []string
	queued, running int
	kinds           int
	typical         time.Duration // recent running time, or 0
	idleSince       time.Duration
}

type kinds struct {
	kindOf    map[string]*kind
	idleKinds []*kind
	classes   map[string]*class
	sweptAt   time.Duration
	kindKey   []byte
	scratch   []string
}

// shared says whether a header belongs to a kind. Labels and ties to other jobs do
// not, since each job may have its own.
func shared(header string) bool {
	option, isMeta := strings.CutPrefix(header, protocol.MetaPrefix)
	if !isMeta {
		return true
	}
	if name, reserved := strings.CutPrefix(header, protocol.OptionPrefix); reserved {
		return !strings.HasPrefix(name, "after=") && !strings.HasPrefix(name, "parent=") // parsing refuses an unknown one
	}
	switch name, _, _ := strings.Cut(option, "="); name {
	case "priority", "tenant", "timeout", "delay", "avoid", "prefer", "reservation", "copies", "needs":
		return true
	default:
		return strings.HasPrefix(name, "needs.")
	}
}

// tiesOf returns a job's options if it names other jobs, and else the zero value.
func tiesOf(headers []string) (protocol.Options, error) {
	for _, h := range headers {
		option, isMeta := strings.CutPrefix(h, protocol.MetaPrefix)
		option = strings.TrimPrefix(option, "eb.")
		if isMeta && (strings.HasPrefix(option, "after=") || strings.HasPrefix(option, "parent=")) {
			return protocol.ParseOptions(headers)
		}
	}
	return protocol.Options{}, nil
}

// kindFor returns the kind of a job. A known one costs no parsing or allocation.
func (c *Core) kindFor(headers, implied []string, dependant bool) (*kind, error) {
	key := append(c.kindKey[:0], 0)
	if dependant {
		key[0] = 1
	}
	for _, list := range [][]string{headers, implied} {
		for _, h := range list {
			if shared(h) {
				key = append(binary.AppendUvarint(key, uint64(len(h))), h...)
			}
		}
	}
	c.kindKey = key
	if k := c.kindOf[string(key)]; k != nil {
		return k, nil
	}
	k, err := parseKind(slices.Concat(headers, implied))
	if err != nil {
		return nil, err
	}
	k.key, k.dependant = string(key), dependant
	c.kindOf[k.key] = k
	c.mayFree(k)
	return k, nil
}

func parseKind(headers []string) (*kind, error) {
	headers = cloneAll(slices.DeleteFunc(headers, func(h string) bool { return !shared(h) }))
	options, err := protocol.ParseOptions(headers)
	if err != nil {
		return nil, err
	}
	headers = slices.DeleteFunc(headers, func(h string) bool { return strings.HasPrefix(h, protocol.MetaPrefix) })
	slices.Sort(headers)
	headers = slices.Compact(headers)
	return &kind{Options: options, headers: headers, className: strings.Join(headers, " ")}, nil
}

// cloneAll copies texts out of the message in which they came, so that it can be freed.
func cloneAll(texts []string) []string {
	var clones []string
	for _, text := range texts {
		clones = append(clones, strings.Clone(text))
	}
	return clones
}

func (k *kind) ask(shun []string) sched.Ask {
	return sched.Ask{Headers: k.headers, Needs: k.Needs, Avoid: k.Avoid, Prefer: k.Prefer, Shun: shun, Inputs: k.dependant}
}

// openKind gives a kind the queue and the class that its live jobs need.
func (c *Core) openKind(k *kind) {
	if k.queue != nil {
		return
	}
	k.queue = c.sched.Open(k.ask(nil), k.Tenant, k.Priority)
	if k.class = c.classes[k.className]; k.class == nil {
		k.class = &class{headers: k.headers}
		c.classes[k.className] = k.class
	}
	k.class.kinds++
}

// mayFree has the next sweep look at a kind. Freeing it at once would make a
// short queue build its indexes again for each job.
func (c *Core) mayFree(k *kind) {
	if !k.idle {
		k.idle, c.idleKinds = true, append(c.idleKinds, k)
	}
}

func (c *Core) sweepKinds() { c.sweepKindsBut(nil) }

func (c *Core) sweepKindsBut(keep *kind) {
	idle := c.idleKinds
	c.idleKinds = nil
	for _, k := range idle {
		k.idle = false
		switch {
		case k.jobs > 0:
		case k == keep:
			c.mayFree(k)
		default:
			c.freeKind(k)
		}
	}
}

func (c *Core) freeKind(k *kind) {
	delete(c.kindOf, k.key)
	if k.queue == nil {
		return
	}
	c.sched.Close(k.queue)
	k.class.idleSince = c.now
	if k.class.kinds--; k.class.kinds == 0 && (k.class.typical == 0 || len(c.classes) > c.cfg.Limits.Classes) {
		delete(c.classes, k.className)
	}
	k.queue, k.class = nil, nil
}

func (c *Core) sweepClasses() {
	if c.now-c.sweptAt < time.Minute {
		return
	}
	c.sweptAt = c.now
	for name, class := range c.classes {
		if class.kinds == 0 && c.now-class.idleSince > classMemory {
			delete(c.classes, name)
		}
	}
}

func (cl *class) learn(took time.Duration) {
	if took = max(took, time.Microsecond); cl.typical == 0 {
		cl.typical = took
	}
	cl.typical += (took - cl.typical) / 5
}
