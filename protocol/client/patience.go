package client

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/link"
)

const (
	// lookInterval is how often a session looks whether bytes are moving.
	lookInterval = 250 * time.Millisecond

	// largeBytes is a size from which a message may take long on a slow link.
	largeBytes = 16 << 10
)

// limits are what a broker has told of its settings. An older one tells nothing, and they are 0.
type limits struct{ frameBytes, waiters, historyJobs int }

// hello asks the broker for its limits, and to say while this session's bytes arrive.
// It costs one round trip for each session.
func (s *session) hello(ctx context.Context) (limits, error) {
	if known := s.limits.Load(); known != nil {
		return *known, nil
	}
	answer, err := s.await(ctx, s.sendHello())
	if err != nil {
		return limits{}, err
	}
	told := map[string]int{}
	for _, stat := range answer.(protocol.Stats) {
		told[stat.Name], _ = strconv.Atoi(stat.Value) // What is no number counts as not told.
	}
	l := limits{told["limits.frame_bytes"], told["limits.waiters"], told["history.max_jobs"]}
	s.limits.Store(&l)
	if l != (limits{}) {
		s.pace.trustPongs()
	}
	return l, nil
}

func (s *session) sendHello() reply {
	defer s.greeted.Store(true)
	return s.request(helloWithBundles{}, subject{kind: aboutStats})
}

type helloWithBundles struct{}

func (helloWithBundles) Frames() []string {
	return append(protocol.Hello{}.Frames(), protocol.FeatureBundles)
}

// greet has the broker give its rejects a code. It waits for no answer.
func (s *session) greet() {
	if !s.greeted.Load() {
		s.sendHello()
	}
}

// A pace tells a session on a slow link from one whose broker has fallen silent.
type pace struct {
	conn *link.Conn

	mu       sync.Mutex
	movedAt  time.Time // the last sign that a request or its answer is on the way
	jobs     []int64   // the sizes of those that have no verdict, oldest first
	pongs    bool      // the broker has answered a hello, and says when bytes arrive
	messages int       // small ones received since the last look
	largeAt  time.Time // when a large message was last seen arriving
}

func sizeOf(lists ...[]string) (bytes int64) {
	for _, list := range lists {
		for _, text := range list {
			bytes += int64(len(text))
		}
	}
	return bytes
}

func sizeOfJob(m protocol.Eval) int64 { return int64(len(m.ID)) + sizeOf(m.Headers, m.Payload) }

// look is called every lookInterval.
func (p *pace) look() {
	sending, receiving := p.conn.Sending(), p.conn.Receiving()
	p.mu.Lock()
	defer p.mu.Unlock()
	if sending || receiving {
		p.movedAt = time.Now()
	}
	if receiving && p.messages == 0 {
		p.largeAt = time.Now()
	}
	p.messages = 0
}

func (p *pace) received(frames []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if sizeOf(frames) > largeBytes {
		p.largeAt = time.Now()
	} else {
		p.messages++
	}
}

func (p *pace) ponged() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.movedAt = time.Now()
}

func (p *pace) trustPongs() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pongs = true
	p.conn.SetUnanswered(p.unseen())
}

func (p *pace) sentJob(m protocol.Eval) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs = append(p.jobs, sizeOfJob(m))
	p.conn.SetUnanswered(p.unseen())
}

func (p *pace) gotVerdict() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.jobs, p.movedAt = p.jobs[1:], time.Now()
	p.conn.SetUnanswered(p.unseen())
}

// unseen returns how many bytes may cross with no sign of it. Behind a proxy, an older
// broker gives none until it has a whole job.
func (p *pace) unseen() int64 {
	if p.pongs || len(p.jobs) == 0 {
		return 0
	}
	return p.jobs[0]
}

// deadline returns when to give up on an answer that has been awaited since began.
func (p *pace) deadline(began time.Time, patience time.Duration) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.movedAt.After(began) {
		began = p.movedAt
	}
	return began.Add(patience + link.Crossing(p.unseen()))
}

// mayRenew is false while a large message arrives from what may be an older broker. It may
// be an outcome, and such a broker would answer a renewal with the whole of it again.
func (p *pace) mayRenew() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.pongs || time.Since(p.largeAt) > time.Second
}
