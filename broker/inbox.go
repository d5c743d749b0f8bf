package broker

import "sync"

// An inbox carries work from other goroutines to the loop. It needs no bound, since
// each sender has one on what it waits for.
type inbox struct {
	wake func()

	mu          sync.Mutex
	work, spare []func()
}

func (in *inbox) post(work func()) {
	in.mu.Lock()
	in.work = append(in.work, work)
	in.mu.Unlock()
	in.wake()
}

// run does the work that has gathered, on the loop.
func (in *inbox) run() {
	in.mu.Lock()
	work := in.work
	in.work = in.spare
	in.mu.Unlock()
	for _, do := range work {
		do()
	}
	clear(work)
	in.spare = work[:0]
}
