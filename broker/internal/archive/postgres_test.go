package archive

import (
	"errors"
	"testing"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/testdata/pgtest"
)

// succeed makes a new leader, of which the old one knows nothing.
func succeed(t *testing.T, url string) *Archive {
	pgtest.Exec(t, url, `UPDATE evalbroker_lease SET expires = '-infinity'`)
	a, _ := lead(t, url)
	return a
}

func deposedLeader(t *testing.T, url string) {
	old, _ := lead(t, url)
	put(t, old, job{seq: 1, result: "first"})
	next := succeed(t, url)
	put(t, next, job{seq: 1, result: "second"})
	if err := old.Put(t.Context(), []records.Finished{job{seq: 1, result: "late"}.finished()}); !errors.Is(err, store.ErrDeposed) {
		t.Errorf("a deposed leader's put gave %v", err)
	}
	r, _ := find(t, next, "j1")
	expect(t, "the result", r.Outcome.Result, "second")
}

func frozenLeader(t *testing.T, url string) {
	old, _ := lead(t, url)
	var next *Archive
	err := old.write(t.Context(), func(l *ledger) error {
		runs, err := decodeRuns([]records.Finished{job{seq: 1, batch: "b"}.finished()})
		must(t, errors.Join(err, l.put(runs)))
		next = succeed(t, url)
		put(t, next, job{seq: 1, batch: "b"})
		return nil
	})
	if err == nil {
		t.Error("the frozen leader's write went on")
	}
	expect(t, "the batch's members", batch(t, next, "b").Total(), 1)
}
