package core_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/broker/internal/core/refusal"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func (s *stage) playLines(lines ...string) {
	for _, line := range lines {
		s.at = line[:min(len(line), 80)]
		s.play(split(line))
	}
}

// runOnce takes a job through w1, up to its stored outcome.
func (s *stage) runOnce(id, outcome string) {
	s.playLines("accept "+id, "w1 < eval "+id+" in out", "w1 > done "+id+" "+outcome, "commit")
}

func (s *stage) onlyReport() api.Report {
	reports, _ := s.core.Reports(false, 0, 10)
	if len(reports) != 1 {
		s.fatalf("the reports are %+v", reports)
	}
	return reports[0]
}

func TestALongMessageIsCutInTheListAndDeliveredWhole(t *testing.T) {
	s, long := newStage(t, nil), strings.Repeat("x", 50_000)
	s.playLines("w1 > init g1")
	s.runOnce("j1", "FAILED "+long)
	s.playLines("frontend < j1 FAILED " + long)
	if got, want := s.onlyReport().Message, long[:1024]+" [cut in this list; the whole message has 50000 bytes] "+long[len(long)-3072:]; got != want {
		t.Errorf("got %d bytes that end in %q", len(got), got[len(got)-60:])
	}
}

func TestJobsThatEndPastReportBytesGetShortReports(t *testing.T) {
	s, long := newStage(t, []string{"limits: {report_bytes: 8KiB}"}), strings.Repeat("x", 9000)
	s.playLines("w1 > init g1", "accept j1", "w1 < eval j1 in out", "accept j2",
		"w1 > done j1 FAILED "+long, "commit", "frontend < j1 FAILED "+long, "w1 < eval j2 in out",
		"w1 > done j2 FAILED "+long, "commit",
		`frontend < j2 FAILED "`+long[:1024]+` [cut by limits.report_bytes; the whole message has 9000 bytes] `+long[len(long)-3072:]+`"`,
		"job j2 message="+long)
}

func TestWithNoAddressReportsAreDiscardedOrKeptForLater(t *testing.T) {
	s := newStage(t, nil)
	s.playLines("w1 > init g1")
	s.runOnce("j1", `OK ""`)
	s.playLines("frontend < j1 OK")
	s.runOnce("j2", `OK ""`)
	s.playLines("frontend < j2 OK")
	if err := s.core.Discard(s.reports["j1"]); !errors.Is(err, refusal.ErrNotFound) {
		t.Fatalf("discarding a report that is being delivered gave %v", err)
	}

	notifier := s.cfg.Notifier
	s.cfg.Notifier.Address = ""
	s.playLines("crash")
	s.check(s.core.Discard(s.reports["j1"]))
	if r := s.onlyReport(); r.Job != "j2" || r.Reason != "notifier.address is not set" {
		t.Fatalf("got %+v", r)
	}
	s.playLines("commit")

	s.cfg.Notifier = notifier
	s.playLines("crash", "frontend < j2 OK", "stored reports=1")
	s.expectSilence()
}

// Earlier versions kept a parked report after a newer run's report was delivered.
func TestAnOutdatedReportInAnOldStoreIsNotReplayed(t *testing.T) {
	s := newStage(t, nil)
	s.playLines("w1 > init g1")
	s.runOnce("j1", "FAILED full")
	s.playLines("frontend < j1 FAILED full", "frontend > parks j1", "commit")
	var parked []store.Record
	s.check(s.store.Load(t.Context(), func(r store.Record) error {
		if r.Kind == store.Report {
			parked = append(parked, r)
		}
		return nil
	}))
	s.runOnce("j1", `OK ""`)
	s.playLines("frontend < j1 OK", "frontend > takes j1", "commit")
	s.check(s.store.Commit(t.Context(), parked))
	s.playLines("crash")

	r := s.onlyReport()
	if err := s.core.Replay(r.ID); !errors.Is(err, refusal.ErrConflict) || !strings.Contains(r.Reason, "a newer run") {
		t.Fatalf("replaying %+v gave %v", r, err)
	}
	s.check(s.core.Discard(r.ID))
	s.playLines("commit", "stored reports=0")
}
