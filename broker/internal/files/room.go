package files

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

// reserve sets bytes aside for an upload, and deletes spare files to make room for them.
// It deletes none for an upload that would not fit anyway.
func (s *Store) reserve(ctx context.Context, bytes int64) error {
	s.mu.Lock()
	fixed, why := s.usage.Referenced, "belong to jobs or are arriving"
	if s.holds > 0 {
		fixed, why = s.usage.Bytes, "must stay while a backup runs"
	}
	if fixed += s.usage.Arriving; bytes > s.cfg.MaxTotal-fixed {
		s.mu.Unlock()
		return fmt.Errorf("%w: files.max_total is %s, of which %s %s, and this needs %s more",
			ErrFull, sizeText(s.cfg.MaxTotal), sizeText(fixed), why, sizeText(bytes))
	}
	s.usage.Arriving += bytes
	doomed := s.condemnWhile(func(*entry) bool { return s.usage.Bytes+s.usage.Arriving > s.cfg.MaxTotal })
	s.mu.Unlock()
	s.remove(context.WithoutCancel(ctx), doomed)
	return nil
}

func sizeText(bytes int64) string { return humanize.IBytes(uint64(bytes)) }

// expire deletes the files that have been spare for files.retention, until ctx ends.
func (s *Store) expire(ctx context.Context) {
	ticker := time.NewTicker(min(max(s.cfg.Retention/10, 50*time.Millisecond), time.Minute))
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for ctx.Err() == nil && s.expireOne(ctx) {
		}
	}
}

// expireOne takes one file at a time, so that the loop never waits long for the lock.
func (s *Store) expireOne(ctx context.Context) bool {
	s.mu.Lock()
	before := s.usage.Files
	doomed := s.condemnWhile(func(e *entry) bool {
		return s.usage.Files == before && (time.Since(e.used) >= s.cfg.Retention || s.usage.Bytes > s.cfg.MaxTotal)
	})
	s.mu.Unlock()
	s.remove(ctx, doomed)
	return len(doomed) > 0
}

// condemnWhile takes spare files out of the index, least recently used first. The caller
// holds mu, and passes them to remove after unlocking it.
func (s *Store) condemnWhile(due func(*entry) bool) (doomed []string) {
	for s.holds == 0 && s.spare.Len() > 0 {
		oldest := s.spare.Front().Value.(*entry)
		if !due(oldest) {
			break
		}
		s.changeLocked(oldest.sum, condemn)
		doomed = append(doomed, oldest.sum)
	}
	return doomed
}

func condemn(e *entry) { e.stored, e.deleting = false, make(chan struct{}) }

// remove deletes condemned files. One that the shelf fails to delete is found again at the next start.
func (s *Store) remove(ctx context.Context, doomed []string) {
	for _, sum := range doomed {
		if s.leads() {
			ctx, cancel := context.WithTimeout(ctx, time.Minute)
			if err := s.shelf.Delete(ctx, sum); err != nil {
				s.log.Warn().Err(err).Str("sha256", sum).Msg("cannot delete a file")
			}
			cancel()
		}
		s.change(sum, func(e *entry) {
			close(e.deleting)
			e.deleting = nil
		})
	}
}

// Hold keeps every file until release is called, as a backup needs.
func (s *Store) Hold() (release func()) {
	s.hold(+1)
	return func() { s.hold(-1) }
}

func (s *Store) hold(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.holds += change
}
