package logging

import (
	"bytes"
	"io"
	"sync"
	"time"
)

// queueBytes bounds the lines that wait for one destination.
const queueBytes = 4 << 20

// A queue stands between the logger and a destination that may block or fail.
// Unlike zerolog's diode it is bounded in bytes, and closing it cannot hang.
type queue struct {
	wake chan struct{}
	done chan struct{}

	mu      sync.Mutex
	lines   [][]byte
	size    int
	dropped int
	closed  bool
}

// newQueue starts writing to out. If out fails, complaints hears of it, once for each spell.
func newQueue(out io.WriteCloser, complaints io.Writer) *queue {
	q := &queue{wake: make(chan struct{}, 1), done: make(chan struct{})}
	go q.drain(&destination{out: out, complaints: complaints})
	return q
}

// Write takes one line, and neither waits nor fails.
func (q *queue) Write(line []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.closed {
		return len(line), nil
	}
	if q.size+len(line) > queueBytes {
		q.dropped++
	} else {
		q.lines, q.size = append(q.lines, bytes.Clone(line)), q.size+len(line)
	}
	select {
	case q.wake <- struct{}{}:
	default:
	}
	return len(line), nil
}

func (q *queue) drain(to *destination) {
	defer close(q.done)
	for range q.wake {
		q.mu.Lock()
		lines, dropped := q.lines, q.dropped
		q.lines, q.size, q.dropped = nil, 0, 0
		q.mu.Unlock()
		for _, line := range lines {
			to.write(line)
		}
		to.admit(dropped)
	}
	_ = to.out.Close() // there is nowhere left to tell
}

func (q *queue) close() {
	q.mu.Lock()
	q.closed = true
	close(q.wake)
	q.mu.Unlock()
	select {
	case <-q.done:
	case <-time.After(flushPatience):
	}
}

// A destination counts the lines that it missed, and says so once it can.
type destination struct {
	out        io.WriteCloser
	complaints io.Writer
	missed     int
	failing    bool
}

func (d *destination) write(line []byte) {
	_, err := d.out.Write(line)
	if err != nil {
		d.missed++
		if !d.failing && d.complaints != nil {
			log := timestamped(d.complaints)
			log.Error().Err(err).Msg("cannot write to logger.file; its lines are dropped until that passes")
		}
	}
	d.failing = err != nil
}

func (d *destination) admit(dropped int) {
	if d.missed += dropped; d.missed == 0 || d.failing {
		return
	}
	var line bytes.Buffer
	log := timestamped(&line)
	log.Warn().Int("dropped", d.missed).Msg("log lines were dropped, because this log was too slow or could not be written")
	if _, err := d.out.Write(line.Bytes()); err == nil {
		d.missed = 0
	}
}
