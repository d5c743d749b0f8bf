package files

import (
	"net/http"
	"time"
)

// refusalLife is how long a refusal is taken to hold. A draining worker tries again much sooner.
const refusalLife = 5 * time.Second

// A refusal is why the latest upload of a referenced file found no room.
type refusal struct {
	reason string
	at     time.Time
}

// noteUpload remembers how an upload has ended, for as long as its file has references.
func (s *Store) noteUpload(sum string, err error) {
	var latest refusal
	if status := Status(err); status == http.StatusInsufficientStorage || status == http.StatusRequestEntityTooLarge {
		latest = refusal{err.Error(), time.Now()}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[sum]; e != nil {
		e.refusal = latest
	}
}

// Refused says why there was no room for a referenced file just now, or is empty.
func (s *Store) Refused(sum string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.entries[sum]; e != nil && time.Since(e.refusal.at) < refusalLife {
		return e.refusal.reason
	}
	return ""
}
