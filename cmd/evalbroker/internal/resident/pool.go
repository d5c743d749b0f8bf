package resident

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
)

// Config describes a pool.
type Config struct {
	Keepers *keeper.Pool
	// Launch prepares a process. Its slot is the lowest number from 0 that no other process has.
	Launch func(slot int) (Launch, error)
	// Explain may reword why a set-up has failed.
	Explain func(error) error
	// Lacking is told how many processes are missing from the pool's size, and why the latest set-up
	// has failed if it has, whenever either changes. While set-ups are quick, it is told of none.
	// It must not call the pool.
	Lacking func(n int, fault error)

	SetUpTimeout  time.Duration
	RecycleJobs   int   // 0 for never
	RecycleMemory int64 // bytes; 0 for never
	Log           zerolog.Logger
}

// A Reservation keeps one process for its jobs. The zero value is none.
type Reservation struct {
	Ended <-chan struct{} // closed at its end; it also tells one reservation from another
}

// A Pool keeps a number of processes ready, and replaces those that end. It starts more if jobs
// would otherwise wait for one another. It is safe for concurrent use.
type Pool struct {
	config  Config
	ctx     context.Context
	cancel  context.CancelFunc
	tenders sync.WaitGroup

	mu       sync.Mutex
	size     int
	slots    []bool     // which numbers are taken
	starting int        // processes that are setting up
	ready    int        // processes that have set up and are not retired, busy or not
	leaving  int        // processes that are retired or have failed, and still have their numbers
	idle     []*Process // those that any job may take, the latest last
	reserved map[Reservation]*Process
	waiting  int           // jobs that have no process yet
	told     [2]int        // how many were lacking, and the failures, at the last call of Lacking
	failures int           // set-ups that have failed
	fault    error         // of the latest set-up
	quick    bool          // the latest set-up has succeeded within quickSetUp
	pause    time.Duration // before the latest restart
	changed  chan struct{} // closed at the next change, if anyone waits for it
}

// A seat is a process's place in its pool. The pool's lock guards it.
type seat struct {
	pool        *Pool
	busy        bool
	idleSince   time.Time
	failedIdle  bool // it ended before it took any job
	reservation Reservation
	retired     chan struct{} // closed when it leaves the pool
	reserve     chan struct{} // rung when it gets a reservation
}

// NewPool returns a pool of size 0.
func NewPool(config Config) *Pool {
	p := &Pool{config: config, reserved: map[Reservation]*Process{}}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	return p
}

// Resize sets the number of processes. It does not wait for them.
func (p *Pool) Resize(size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.size = size
	for p.ready > size && len(p.idle) > 0 {
		p.retire(p.idle[0])
	}
	p.settle()
}

// Await returns when the pool has its size, or says why a set-up has failed.
func (p *Pool) Await(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waitUntil(ctx, func() bool { return p.ready >= p.size })
}

// waitUntil needs mu, which it lets go meanwhile. It fails if a set-up does.
func (p *Pool) waitUntil(ctx context.Context, condition func() bool) error {
	for failures := p.failures; !condition(); {
		if p.failures != failures {
			return p.fault
		}
		if p.settle(); p.changed == nil {
			p.changed = make(chan struct{})
		}
		changed := p.changed
		p.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		if p.mu.Lock(); ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return nil
}

// Take returns a process for one job, which must be given back.
//
// A reservation's process is busy only if this job is nested in the one that it has. Waiting for
// it would never end, so such a job gets another.
func (p *Pool) Take(ctx context.Context, r Reservation) (*Process, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if process := p.reserved[r]; process != nil && !process.busy {
		process.busy = true
		return process, nil
	}
	p.waiting++
	err := p.waitUntil(ctx, func() bool { return len(p.idle) > 0 })
	if p.waiting--; err != nil {
		return nil, err
	}
	process := p.idle[len(p.idle)-1]
	p.idle, process.busy = p.idle[:len(p.idle)-1], true
	if r.Ended != nil && p.reserved[r] == nil {
		p.reserved[r], process.reservation = process, r
		process.reserve <- struct{}{}
	}
	return process, nil
}

// Give takes back a process after a job.
func (p *Pool) Give(process *Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	process.busy, process.idleSince = false, time.Now()
	switch {
	case process.spent || isClosed(process.ended) || isClosed(process.reservation.Ended):
		p.retire(process)
		p.settle()
	case process.reservation.Ended == nil:
		p.idle = append(p.idle, process)
		p.wake()
	}
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// wornOut says whether a process that is in a job's hands is due to be recycled.
func (p *Pool) wornOut(process *Process, memory int64) bool {
	jobs, most := p.config.RecycleJobs, p.config.RecycleMemory
	return process.reservation.Ended == nil && (jobs != 0 && process.served >= jobs || most != 0 && memory > most)
}

// retire needs mu. The process is not busy.
func (p *Pool) retire(process *Process) {
	if isClosed(process.retired) {
		return
	}
	close(process.retired)
	delete(p.reserved, process.reservation)
	p.idle = slices.DeleteFunc(p.idle, func(other *Process) bool { return other == process })
	p.ready--
	p.leaving++
}

// settle needs mu. It starts the processes that are needed. A replacement waits until the process
// before it has gone, since a machine may have room for only one model a slot.
func (p *Pool) settle() {
	for p.ctx.Err() == nil && p.starting+p.leaving < max(p.size-p.ready, p.waiting-len(p.idle)) {
		slot := slices.Index(p.slots, false)
		if slot < 0 {
			slot, p.slots = len(p.slots), append(p.slots, false)
		}
		p.slots[slot] = true
		p.starting++
		p.tenders.Go(func() { p.tend(slot) })
	}
	lacking := max(p.size-p.ready, 0)
	if p.quick {
		lacking = 0
	}
	if now := [2]int{lacking, p.failures}; now != p.told {
		p.told = now
		p.config.Lacking(now[0], p.fault)
	}
}

// wake needs mu.
func (p *Pool) wake() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// Close ends the processes. No job may have one.
func (p *Pool) Close() {
	p.mu.Lock()
	p.cancel()
	p.mu.Unlock()
	p.tenders.Wait()
}
