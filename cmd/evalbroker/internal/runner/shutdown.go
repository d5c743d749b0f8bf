package runner

import (
	"context"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/keeper"
)

// shutdownSpread is how far apart a shutdown's signals may reach a job and its worker.
const shutdownSpread = 2 * time.Second

// A shutdown tells a job that a shutdown has ended from one that has signalled itself.
// The difference is whether the worker gets a signal too.
type shutdown struct {
	mu       sync.Mutex
	stopping bool
	last     time.Time
	next     chan struct{} // closed at the next signal
}

// Signalled tells the runner that the worker has received SIGTERM, SIGINT or SIGHUP, and
// whether it stops because of that.
func (r *Runner) Signalled(stopping bool) {
	s := &r.shutdown
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopping, s.last = s.stopping || stopping, time.Now()
	if s.next != nil {
		close(s.next)
		s.next = nil
	}
}

// explains says whether a shutdown made a command fail. It may wait for the worker's signal.
func (s *shutdown) explains(ctx context.Context, end *ending) bool {
	// A shell exits with 128 and the number of the signal that ended its child.
	signal := syscall.Signal(end.Status.ExitStatus() - 128)
	if end.Status.Signaled() {
		signal = end.Status.Signal()
	}
	if !slices.Contains(keeper.ShutdownSignals, signal) && !end.KeeperSignalled {
		return false
	}
	s.mu.Lock()
	if s.next == nil {
		s.next = make(chan struct{})
	}
	signalled, next := s.stopping || time.Since(s.last) < shutdownSpread, s.next
	s.mu.Unlock()
	if signalled {
		return true
	}
	select {
	case <-next:
		return true
	case <-time.After(shutdownSpread):
	case <-ctx.Done():
	}
	return false
}
