package browser

import (
	"container/list"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

const (
	keptFinished = 5 * time.Minute // as long as the ReCodEx monitor keeps a finished job
	keptSilent   = 24 * time.Hour  // a job whose FINISHED never came
	maxReplay    = 10_000          // messages of one job, so that it cannot push out all others
)

// A message is one step, as a browser gets it.
type message struct {
	Command   string `json:"command"`
	TaskID    string `json:"task_id,omitempty"`
	TaskState string `json:"task_state,omitempty"`
}

func newMessage(step []string) message {
	var frames [3]string
	copy(frames[:], step)
	return message{strings.Clone(frames[0]), strings.Clone(frames[1]), strings.Clone(frames[2])}
}

func (m message) last() bool { return m.Command == "FINISHED" }

func (m message) size() int64 {
	const stringHeaders = 48
	return int64(stringHeaders + len(m.Command) + len(m.TaskID) + len(m.TaskState))
}

// A run is the progress of one job so far.
type run struct {
	id       string
	messages []message
	bytes    int64
	expires  time.Time
	in       *list.List // history.live or history.finished
	at       *list.Element
}

// A follower is one browser's messages that are not sent yet.
type follower struct {
	wake    chan struct{}
	pending []message
	room    int // for further messages, before it is overrun
	overrun bool
}

// history keeps recent progress for replay, and hands new progress to followers.
type history struct {
	maxJobs   int
	maxBytes  int64
	sendQueue int

	mu             sync.Mutex
	runs           map[string]*run
	live, finished list.List // of *run, each in order of expiry
	bytes          int64
	followers      map[string][]*follower
}

// The history settings are meant for a disk, so these bound what is kept in memory.
const (
	mostJobs  = 100_000
	mostBytes = 256 << 20
)

func newHistory(cfg config.Config) *history {
	return &history{
		maxJobs:   min(cfg.History.MaxJobs, mostJobs),
		maxBytes:  min(cfg.History.MaxBytes, mostBytes),
		sendQueue: cfg.Limits.SendQueue,
		runs:      map[string]*run{},
		followers: map[string][]*follower{},
	}
}

func (h *history) add(id string, m message, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, f := range h.followers[id] {
		f.push(m)
	}
	r := h.runs[id]
	if r != nil && r.in == &h.finished {
		if m.last() {
			return // The broker and the worker may each end a job.
		}
		h.forget(r) // A finished ID starts a new run.
		r = nil
	}
	if r == nil {
		r = &run{id: strings.Clone(id), bytes: int64(len(id))}
		h.runs[r.id] = r
		h.bytes += r.bytes
	} else {
		r.in.Remove(r.at)
	}
	if len(r.messages) < maxReplay || m.last() {
		r.messages = append(r.messages, m)
		r.bytes += m.size()
		h.bytes += m.size()
	}
	r.in, r.expires = &h.live, now.Add(keptSilent)
	if m.last() {
		r.in, r.expires = &h.finished, now.Add(keptFinished)
	}
	r.at = r.in.PushBack(r)
	h.trim(now)
}

// trim drops what has expired and what is over the bounds, finished jobs first.
func (h *history) trim(now time.Time) {
	for _, runs := range []*list.List{&h.finished, &h.live} {
		for runs.Len() > 0 {
			oldest := runs.Front().Value.(*run)
			if now.Before(oldest.expires) && len(h.runs) <= h.maxJobs && h.bytes <= h.maxBytes {
				break
			}
			h.forget(oldest)
		}
	}
}

func (h *history) forget(r *run) {
	r.in.Remove(r.at)
	h.bytes -= r.bytes
	delete(h.runs, r.id)
}

// follow returns a follower that starts with the job's progress so far.
func (h *history) follow(id string, now time.Time) *follower {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.trim(now)
	f := &follower{wake: make(chan struct{}, 1), room: h.sendQueue}
	if r := h.runs[id]; r != nil {
		f.pending = slices.Clip(r.messages) // Shared until either side appends.
		f.wake <- struct{}{}
	}
	h.followers[id] = append(h.followers[id], f)
	return f
}

func (h *history) unfollow(id string, f *follower) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.followers[id] = slices.DeleteFunc(h.followers[id], func(other *follower) bool { return other == f })
	if len(h.followers[id]) == 0 {
		delete(h.followers, id)
	}
}

// take returns a follower's pending messages, and whether it missed later ones.
func (h *history) take(f *follower) (messages []message, overrun bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	messages, f.pending, f.room = f.pending, nil, h.sendQueue
	return messages, f.overrun
}

func (f *follower) push(m message) {
	if f.overrun = f.overrun || f.room == 0; !f.overrun {
		f.pending = append(f.pending, m)
		f.room--
	}
	select {
	case f.wake <- struct{}{}:
	default:
	}
}
