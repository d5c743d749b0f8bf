package keeper

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// residentFiles is how many descriptors a resident command is given after its standard input.
const residentFiles = 4

// A Watch holds a resident command to further limits for a while, as during one job.
type Watch struct {
	Limits  protocol.Limits
	Folders []string // their growth counts against the disk limit
}

// A Reading is what a resident command has used during a [Watch].
type Reading struct {
	CPU        time.Duration
	PeakMemory int64
	Memory     int64  // at the end
	Limit      string // the one that it went over, for which it was killed
	Processes  []int  // those that it has at the end
}

// A Resident is a command that runs for long, under a keeper of its own. The worker has its
// pipes, so the keeper does nothing while it runs within no limits.
type Resident struct {
	keeper   *keeper
	killing  context.Context // see [Pool.EndGrace]
	readings chan Reading
	ended    chan struct{}
	exit     *Exit
	err      error

	mu sync.Mutex // guards the keeper's requests
}

// Start starts a resident command, whose descriptors 1 to 4 are copies of files.
func (p *Pool) Start(o Order, files [residentFiles]*os.File) (*Resident, error) {
	k, err := startKeeper(p.env, files[:]...)
	if err != nil {
		return nil, fmt.Errorf("starting a keeper: %w", err)
	}
	r := &Resident{keeper: k, killing: p.killing, readings: make(chan Reading, 1), ended: make(chan struct{})}
	r.ask(request{Order: &o, Resident: true})
	go func() {
		defer close(r.ended)
		r.exit, r.err = k.await(Output{reading: func(reading Reading) { r.readings <- reading }})
		if k.close(); r.err == nil && r.exit.Fault != "" {
			r.exit, r.err = nil, errors.New(r.exit.Fault)
		}
	}()
	return r, nil
}

// ask ignores a failure: the keeper is then dead, which [Resident.Wait] reports.
func (r *Resident) ask(req request) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_ = r.keeper.requests.Encode(req)
}

// Watch begins to measure the command. [Resident.Read] must come before the next call.
func (r *Resident) Watch(w Watch) { r.ask(request{Watch: &w}) }

// Read ends a watch. Its reading is zero if the keeper has gone.
func (r *Resident) Read() Reading {
	r.ask(request{Read: true})
	select {
	case reading := <-r.readings:
		return reading
	case <-r.ended:
	}
	select {
	case reading := <-r.readings:
		return reading
	default:
		return Reading{}
	}
}

// Stop sends SIGTERM to the command's processes, and SIGKILL after the grace.
// It returns when they are gone.
func (r *Resident) Stop(grace time.Duration) {
	r.ask(request{Grace: grace})
	select {
	case <-r.killing.Done():
		r.Kill()
	case <-r.ended:
	}
	<-r.ended
}

// Kill ends the command's processes at once. It does not wait.
func (r *Resident) Kill() { r.keeper.dismiss() }

// Wait returns when all the command's processes are gone. An error is a fault of the machine.
// If a watch was under way, the exit has its figures.
func (r *Resident) Wait() (*Exit, error) {
	<-r.ended
	return r.exit, r.err
}
