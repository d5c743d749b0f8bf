package logs

import (
	"container/list"
	"context"
	"errors"
	"os"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// flushInterval bounds how much of a running attempt's log is lost with the leader's machine.
const flushInterval = 5 * time.Second

// maintain deletes the logs that are due and feeds the bucket, until ctx ends.
func (s *Store) maintain(ctx context.Context) {
	ticker := time.NewTicker(min(max(s.opts.MaxAge/10, 50*time.Millisecond), flushInterval))
	defer ticker.Stop()
	for {
		for ctx.Err() == nil && s.deleteNext(ctx) {
		}
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		case <-ticker.C:
			if err := s.Flush(ctx); err != nil && ctx.Err() == nil {
				s.opts.Log.Warn().Err(err).Msg("cannot save logs to the bucket, and will try again")
			}
		}
	}
}

// due returns the next log to delete, and whether its job is still known.
func (s *Store) due() (token protocol.Token, early, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.dropped) - 1; last >= 0 {
		token, s.dropped = s.dropped[last], s.dropped[:last]
		return token, false, true
	}
	if e := oldest(&s.kept); e != nil && (s.bytes > s.opts.MaxTotal || time.Since(e.written) > s.opts.MaxAge) {
		return e.token, true, true
	}
	if e := oldest(&s.gone); e != nil && time.Since(e.written) > s.opts.JobAge {
		return e.token, false, true
	}
	return 0, false, false
}

func oldest(entries *list.List) *entry {
	if entries.Len() == 0 {
		return nil
	}
	return entries.Front().Value.(*entry)
}

// deleteNext says whether a log was due. A file that cannot be deleted is found again at the next start.
func (s *Store) deleteNext(ctx context.Context) bool {
	token, early, found := s.due()
	if !found {
		return false
	}
	e := s.lock(token, false)
	if e == nil {
		return true
	}
	defer e.mu.Unlock()
	var err error
	for which := Stdout; which <= evicted; which++ {
		err = errors.Join(err, s.deleteFile(ctx, e, which))
	}
	if early {
		e.files[evicted] = file{local: true, dirty: s.opts.Bucket != nil}
		err = errors.Join(err, s.opts.Folder.Make(), os.WriteFile(s.opts.Folder.Path(fileName(token, evicted)), nil, 0o600))
	}
	s.account(e, time.Now())
	if err != nil && ctx.Err() == nil {
		s.opts.Log.Warn().Err(err).Msg("cannot delete a log")
	}
	return true
}

func (s *Store) deleteFile(ctx context.Context, e *entry, which Stream) (err error) {
	f, name := e.files[which], fileName(e.token, which)
	e.files[which] = file{}
	if f.local {
		err = s.opts.Folder.Delete(ctx, name)
	}
	if f.remote && s.opts.Leads() {
		err = errors.Join(err, s.opts.Bucket.Delete(ctx, name))
	}
	return err
}
