package history

import (
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
)

const (
	// A chunk of this size is worth a write of its own.
	chunkRuns  = 2048
	chunkBytes = 4 << 20
	// Past these, new jobs are slowed until the archive has caught up, or refused if it cannot.
	backlogRuns  = 100_000
	backlogBytes = 64 << 20
	// stuckAfter is when a write of the archive counts as failed, for that choice.
	stuckAfter = 10 * time.Second
)

// The backlog is the runs that the archive has yet to take, oldest first. They are safe in the store meanwhile.
type backlog struct {
	waiting []unarchived
	bytes   int64
	taken   int // the first so many are being written
	takenAt time.Duration
	failure error // of the last write
}

type unarchived struct {
	*entry
	size int64
}

func (b *backlog) add(e *entry) {
	e.unarchived++
	b.waiting, b.bytes = append(b.waiting, unarchived{e, e.bytes}), b.bytes+e.bytes
}

// Unarchived counts the runs that the archive has yet to take.
func (h *History) Unarchived() int { return len(h.backlog.waiting) }

// ChunkReady says whether [History.Take] would fill a chunk.
func (h *History) ChunkReady() bool {
	b := &h.backlog
	return b.taken == 0 && b.failure == nil && (len(b.waiting) >= chunkRuns || b.bytes >= chunkBytes)
}

// Take returns the next runs for the archive. It returns no more until [History.Archived].
func (h *History) Take(most int) (runs []*jobs.Run) {
	b := &h.backlog
	if b.taken > 0 {
		return nil
	}
	for bytes := int64(0); b.taken < min(most, len(b.waiting)) && bytes < chunkBytes; b.taken++ {
		next := b.waiting[b.taken]
		bytes += next.size
		if next.unarchived == 1 || !slices.Contains(runs, next.run) {
			runs = append(runs, next.run)
		}
	}
	b.takenAt = h.Clock.Now()
	return runs
}

// Archived tells whether the archive has the runs that were taken. If not, they are offered again.
func (h *History) Archived(err error) {
	b := &h.backlog
	switch {
	case err != nil && b.failure == nil:
		h.Log.Error().Err(err).Msg("the history cannot be written; finished jobs stay in memory until it can")
	case err == nil && b.failure != nil:
		h.Log.Info().Msg("the history is written again")
	}
	written := b.waiting[:b.taken]
	b.failure, b.taken = err, 0
	if err != nil {
		return
	}
	for _, u := range written {
		u.unarchived--
		b.bytes -= u.size
		h.reconsider(u.run)
	}
	clear(written)
	b.waiting = b.waiting[len(written):]
}

func (b *backlog) long() bool { return len(b.waiting) > backlogRuns || b.bytes > backlogBytes }

// Behind says whether new jobs should wait, for the archive to catch up or to answer.
func (h *History) Behind() bool {
	return h.recalls.crowded() || h.backlog.long() && h.CheckRoom() == nil
}

// CheckRoom refuses new jobs while the backlog is long and cannot be written.
func (h *History) CheckRoom() error {
	b := &h.backlog
	switch {
	case !b.long():
	case b.failure != nil:
		return refusal.New(refusal.ErrUnavailable, "The broker cannot write its history, and holds %d finished jobs in memory: %v", len(b.waiting), b.failure)
	case b.taken > 0 && h.Clock.Now()-b.takenAt > stuckAfter:
		return refusal.New(refusal.ErrUnavailable, "A write of the broker's history has taken over %v, and %d finished jobs wait for it.", stuckAfter, len(b.waiting))
	}
	return nil
}
