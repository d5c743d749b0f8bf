package core_test

import (
	"errors"
	"math"

	"github.com/evalbroker/evalbroker/broker/internal/core/history/historytest"
)

// An archive is that of a script. Unless it is told otherwise, it works and takes no time.
type archive struct {
	historytest.Archive
	mood   string
	lookup []string // that it has yet to answer
	whole  []string // of those
}

func (s *stage) runArchive() {
	a := &s.archive
	if a.mood == "hangs" {
		return
	}
	var err error
	if a.mood == "fails" {
		err = errors.New("disk I/O error")
	}
	if chunk := s.core.TakeFinished(math.MaxInt); len(chunk) > 0 {
		if err == nil {
			a.Put(chunk)
		}
		s.core.Archived(err)
	}
	if ids := a.lookup; len(ids) > 0 {
		found, forgotten := a.Find(ids, s.now)
		historytest.Slim(found, a.whole)
		a.lookup, a.whole = nil, nil
		if err != nil {
			found, forgotten = nil, nil
		}
		s.core.Recalled(found, forgotten, err)
	}
}

// recall does what the HTTP API does before it reads or changes a job.
func (s *stage) recall(id string, then func()) {
	done := false
	s.core.Recall([]string{id}, func(error) {
		then()
		done = true
	})
	if !done {
		s.settle()
	}
	if !done {
		s.fatalf("the archive does not answer")
	}
}
