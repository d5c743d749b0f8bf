// Package specs owns what runs have in common. A spec is a job's parsed headers and options,
// and all the jobs that have the same share one. A class is the specs with the same requirements.
package specs

import (
	"cmp"
	"encoding/binary"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// classMemory is how long a class with no jobs keeps its running time.
const classMemory = time.Hour

// A Spec is a job's requirements, and those of its options that are not its alone.
type Spec struct {
	protocol.Options
	Headers   []string // the requirements: sorted, with no meta. ones
	ClassName string
	Traits

	features []string // that its workers must have

	key   string
	runs  int // that are shown as queued or running
	idle  bool
	queue *sched.Queue // nil unless the spec is open
	class *Class
}

// A Class counts the jobs with the same requirements.
type Class struct {
	Headers         []string
	Queued, Running int
	Typical         time.Duration // the recent running time, or 0

	specs     int
	idleSince time.Duration
}

// Queue returns where the spec's runs wait for a worker, unless they need a queue of their own.
// Only an open spec has one, as every live run's is.
func (s *Spec) Queue() *sched.Queue { return s.queue }

// Ask returns what its runs want of a worker.
func (s *Spec) Ask() sched.Ask {
	headers := s.Headers
	if len(s.features) > 0 {
		headers = slices.Sorted(slices.Values(slices.Concat(headers, s.features)))
	}
	return sched.Ask{Headers: headers, Needs: s.Needs, Avoid: s.Avoid, Prefer: s.Prefer, Inputs: s.Dependant}
}

// SetsRetries says whether its jobs bound their own attempts.
func (s *Spec) SetsRetries() bool { return s.Retries > 0 || slices.Contains(s.Zero, "retries") }

// Class returns the class of an open spec.
func (s *Spec) Class() *Class { return s.class }

// Typical returns the recent running time of an open spec's class, or 0.
func (s *Spec) Typical() time.Duration { return s.class.Typical }

// Learn notes how long one of an open spec's runs took.
func (s *Spec) Learn(took time.Duration) {
	took = max(took, time.Microsecond)
	c := s.class
	c.Typical = cmp.Or(c.Typical, took)
	c.Typical += (took - c.Typical) / 5
}

// Specs is the specs and the classes that are in use.
type Specs struct {
	*env.Env
	sched *sched.Scheduler

	byKey   map[string]*Spec
	idle    []*Spec // they may have no runs
	classes map[string]*Class
	sweptAt time.Duration
	key     []byte
	headers []string
}

// New returns Specs with none in use.
func New(e *env.Env, s *sched.Scheduler) *Specs {
	return &Specs{Env: e, sched: s, byKey: map[string]*Spec{}, classes: map[string]*Class{}}
}

// For returns the spec of a job with its own and its implied headers. A known one costs no
// parsing or allocation.
func (ss *Specs) For(headers, implied []string) (*Spec, error) {
	var traits Traits
	key := ss.key[:0]
	for _, list := range [][]string{headers, implied} {
		for _, h := range list {
			if traits.shares(h) {
				key = append(binary.AppendUvarint(key, uint64(len(h))), h...)
			}
		}
	}
	key = traits.appendKey(key)
	ss.key = key
	if s := ss.byKey[string(key)]; s != nil {
		return s, nil
	}
	s, err := parse(slices.Concat(headers, implied))
	if err != nil {
		return nil, err
	}
	s.key = string(key)
	ss.byKey[s.key] = s
	ss.mayFree(s)
	return s, nil
}

// ForStored returns the spec of a stored job, and the jobs that it names. If its options
// cannot be read, it returns a spec without them, and an error too.
func (ss *Specs) ForStored(request records.Request) (s *Spec, named protocol.Options, err error) {
	ss.headers = request.Meant(ss.headers[:0])
	named, err = Named(ss.headers)
	if err == nil {
		s, err = ss.For(ss.headers, nil)
	}
	if err != nil {
		s, _ = ss.For(slices.DeleteFunc(ss.headers, isMeta), nil)
		return s, protocol.Options{}, err
	}
	return s, named, nil
}

// Open gives a spec the queue and the class that live runs need.
func (ss *Specs) Open(s *Spec) {
	if s.queue != nil {
		return
	}
	s.queue = ss.sched.Open(s.Ask(), s.Tenant, s.Priority)
	s.class = ss.classes[s.ClassName]
	if s.class == nil {
		s.class = &Class{Headers: s.Headers}
		ss.classes[s.ClassName] = s.class
	}
	s.class.specs++
}

// CountQueued changes the number of an open spec's queued runs.
func (ss *Specs) CountQueued(s *Spec, change int) {
	s.class.Queued += change
	s.queue.Tenant().Queued += change
	ss.count(s, change)
}

// CountRunning changes the number of an open spec's running runs.
func (ss *Specs) CountRunning(s *Spec, change int) {
	s.class.Running += change
	ss.count(s, change)
}

func (ss *Specs) count(s *Spec, change int) {
	s.runs += change
	if s.runs == 0 {
		ss.mayFree(s)
	}
}

// Classes yields the known classes by their names, in no order. They are for reading.
func (ss *Specs) Classes() iter.Seq2[string, *Class] { return maps.All(ss.classes) }

// ClassOf returns the known class with the headers of a [Spec.Ask], or nil.
func (ss *Specs) ClassOf(asked []string) *Class {
	headers, _ := records.SplitFeatures(asked)
	return ss.classes[strings.Join(headers, " ")]
}

// mayFree has the next sweep look at a spec. Freeing it at once would make a short queue
// build its indexes again for each job.
func (ss *Specs) mayFree(s *Spec) {
	if !s.idle {
		s.idle, ss.idle = true, append(ss.idle, s)
	}
}

// Sweep frees the specs that have no runs, other than keep, which may be nil.
func (ss *Specs) Sweep(keep *Spec) {
	idle := ss.idle
	ss.idle = nil
	for _, s := range idle {
		s.idle = false
		switch {
		case s.runs > 0:
		case s == keep:
			ss.mayFree(s)
		default:
			ss.free(s)
		}
	}
}

func (ss *Specs) free(s *Spec) {
	delete(ss.byKey, s.key)
	if s.queue == nil {
		return
	}
	ss.sched.Close(s.queue)
	s.class.idleSince = ss.Clock.Now()
	s.class.specs--
	if s.class.specs == 0 && (s.class.Typical == 0 || len(ss.classes) > ss.Config.Limits.Classes) {
		delete(ss.classes, s.ClassName)
	}
	s.queue, s.class = nil, nil
}

// Tick frees the unused specs and, once a minute, the classes that have long been unused.
func (ss *Specs) Tick() {
	ss.Sweep(nil)
	now := ss.Clock.Now()
	if now-ss.sweptAt < time.Minute {
		return
	}
	ss.sweptAt = now
	maps.DeleteFunc(ss.classes, func(_ string, c *Class) bool { return c.specs == 0 && now-c.idleSince > classMemory })
}
