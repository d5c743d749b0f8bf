package broker

import (
	"errors"
	"sync"
)

// A life lets either Run or Close, whichever comes first, close what New has opened.
type life struct {
	mu    sync.Mutex
	stop  func()        // asks the first caller to finish
	ended chan struct{} // nil until there is a first caller
}

// begin says whether the caller is the first. That one must call end.
func (l *life) begin(stop func()) (first bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended != nil {
		return false
	}
	l.stop, l.ended = stop, make(chan struct{})
	return true
}

func (l *life) end() { close(l.ended) }

// Close frees the ports and the store of a broker that was never run. A broker that
// runs is stopped as if its context had ended, and [Broker.Run] returns any error of
// that. Close may be called again, and after Run.
func (b *Broker) Close() error {
	first := b.life.begin(func() {})
	if !first {
		b.life.stop()
		<-b.life.ended
		return nil
	}
	defer b.life.end()
	var err error
	l := b.loop.Swap(nil)
	if l != nil {
		close(l.stopped)
		err = errors.Join(l.sockets.Close(), b.closeFiles(), l.archiver.close(), l.store.Close())
	}
	return errors.Join(err, b.closeListeners())
}
