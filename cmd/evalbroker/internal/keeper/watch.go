package keeper

import (
	"cmp"
	"os"
	"sync"
	"syscall"
)

// firstInherited is the descriptor at which a keeper finds the files of a resident command.
const firstInherited = 3

// runResident gives a command the files that the keeper has inherited.
func (k *keeping) runResident(c *command) (end Exit, err error) {
	files := []uintptr{k.noInput.Fd()}
	for i := range residentFiles {
		syscall.CloseOnExec(firstInherited + i)
		files = append(files, uintptr(firstInherited+i))
	}
	end, err = c.run(&syscall.ProcAttr{Dir: c.Dir, Env: k.environment(c), Files: files}, func(group int) {
		k.tell(notice{Group: group})
		// The worker must be able to see that the command has closed its ends.
		for _, fd := range files[1:] {
			_ = os.NewFile(fd, "").Close()
		}
	})
	if reading, watched := k.watch.end(); watched {
		end.CPU, end.PeakMemory, end.Limit = reading.CPU, reading.PeakMemory, cmp.Or(end.Limit, reading.Limit)
	}
	return end, err
}

// A watch is the [Watch] that is under way, if there is one. It is safe for concurrent use.
type watch struct {
	mu      sync.Mutex
	limiter *limiter
}

func (w *watch) begin(c *command, terms Watch) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.limiter = beginWatch(c, terms)
}

func (w *watch) end() (_ Reading, watched bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := w.limiter
	if w.limiter = nil; l == nil {
		return Reading{}, false
	}
	return l.endWatch(), true
}
