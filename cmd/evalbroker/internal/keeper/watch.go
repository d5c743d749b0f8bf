package keeper

import (
	"cmp"
	"syscall"
)

// runResident gives a command the files that the keeper has inherited.
func (k *keeping) runResident(c *command) (end Exit, err error) {
	files := []uintptr{k.noInput.Fd()}
	for i := range residentFiles {
		syscall.CloseOnExec(firstResident + i)
		files = append(files, uintptr(firstResident+i))
	}
	r := k.newRelay(c)
	end, err = k.start(c, files, func(int) {
		// The worker must be able to see that the command has closed its ends.
		for _, fd := range files[1:] {
			_ = syscall.Close(int(fd))
		}
		r.begin(-1)
	})
	r.close()
	if reading, watched := k.watch.end(); watched {
		end.CPU, end.PeakMemory, end.Limit = reading.CPU, reading.PeakMemory, cmp.Or(end.Limit, reading.Limit)
	}
	return end, err
}

// A watch is the [Watch] that is under way, if there is one.
type watch struct {
	limiter *limiter
}

func (w *watch) begin(c *command, terms Watch) {
	w.limiter = beginWatch(c, terms)
}

func (w *watch) end() (_ Reading, watched bool) {
	l := w.limiter
	if w.limiter = nil; l == nil {
		return Reading{}, false
	}
	return l.endWatch(), true
}
