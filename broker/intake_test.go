package broker

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

var largePayload = strings.Repeat("x", 1_000_000)

// An intakeRig plays the loop and the store, with a fake clock.
type intakeRig struct {
	intake
	now     time.Time
	answers map[string][]string // the last frame of each, by peer
}

func newIntakeRig(t *testing.T, cfg config.Config) *intakeRig {
	r := &intakeRig{now: time.Unix(1e9, 0), answers: map[string][]string{}}
	r.core = core.New(cfg, zerolog.Nop(), r.now)
	r.core.Recover(r.now)
	r.core.FromWorker("w", []string{"init", "group"}, "")
	r.commit()
	return r
}

func (r *intakeRig) send(peer string, jobs int, payload string) {
	for i := range jobs {
		r.fromClient(peer, protocol.Eval{ID: fmt.Sprint(peer, i), Payload: []string{payload}}.Frames(), "")
	}
	r.round(0)
}

func (r *intakeRig) round(after time.Duration) {
	r.now = r.now.Add(after)
	r.core.Advance(r.now)
	r.release()
	r.core.Settle()
	for _, m := range r.core.Output().ToClients {
		r.answers[m.Peer] = append(r.answers[m.Peer], m.Frames[len(m.Frames)-1])
	}
	r.core.Output().Reset()
}

// commit stores one batch, and returns its size.
func (r *intakeRig) commit() (bytes int) {
	batch := r.core.Batch()
	for _, record := range batch {
		bytes += len(record.Value)
	}
	if batch != nil {
		r.core.Committed(nil)
	}
	r.round(0)
	return bytes
}

func (r *intakeRig) got(peer, text string) (n int) {
	for _, answer := range r.answers[peer] {
		if strings.Contains(answer, text) {
			n++
		}
	}
	return n
}

func TestLargeJobsTakeTurnsInSmallCommits(t *testing.T) {
	r := newIntakeRig(t, config.Default())
	r.send("a", 20, largePayload)
	r.send("b", 4, largePayload)
	r.fromClient("b", protocol.GetState{ID: "b3"}.Frames(), "")
	overHTTP := 0
	for i := range 4 {
		job := protocol.Eval{ID: fmt.Sprint("http", i), Payload: []string{largePayload}}
		r.fromHTTP(job.Payload, func() {
			r.core.Submit(job, func(err error) {
				if err == nil {
					overHTTP++
				}
			})
		})
	}
	for commits := 1; r.got("a", "accept") < 20; commits++ {
		small := fmt.Sprint("small", commits, "-")
		r.send(small, 1, "x")
		acked := slices.Equal(r.answers[small], []string{"ack"})
		if bytes := r.commit(); bytes > 3<<20 || !acked || r.got(small, "accept") != 1 || commits > 28 {
			t.Fatalf("commit %d has %d bytes; the small job was acked at once: %t, and got %q", commits, bytes, acked, r.answers[small])
		}
		if r.got("a", "accept") > 10 && (r.got("b", "accept") < 4 || overHTTP < 4) {
			t.Fatalf("one sender passed the others: %q, and %d over HTTP", r.answers["b"], overHTTP)
		}
	}
	if r.count != 0 || r.bytes != 0 || len(r.lines)+len(r.turns) != 0 {
		t.Errorf("the intake still holds %d messages of %d bytes", r.count, r.bytes)
	}
	if at := slices.IndexFunc(r.answers["b"], func(a string) bool { return a != "ack" && a != "accept" }); at < 6 {
		t.Errorf("a question passed the jobs before it: %q", r.answers["b"])
	}
}

func TestJobsInTheIntakeAreRejectedInTimeWhenTheStoreHangs(t *testing.T) {
	cfg := config.Default()
	r := newIntakeRig(t, cfg)
	r.send("a", 20, largePayload)
	r.round(cfg.Store.MaxLag / 2)
	r.core.Batch()
	r.send("late", 5, largePayload)
	for began := r.now; r.now.Sub(began) < cfg.Store.MaxLag; {
		r.round(r.core.Idle())
		if r.now.Sub(began) > cfg.Store.MaxLag {
			t.Fatal("the loop would sleep past store.max_lag")
		}
	}
	if r.got("a", "store.max_lag") != 20 || r.got("late", "store.max_lag") != 5 {
		t.Errorf("got %q", r.answers)
	}
}

func TestTheIntakeHoldsNoMoreThanTheQueueHasRoomFor(t *testing.T) {
	cfg := config.Default()
	cfg.Limits.QueuedBytes = 10_500_000
	r := newIntakeRig(t, cfg)
	r.send("a", 50, largePayload)
	if r.bytes > cfg.Limits.QueuedBytes {
		t.Errorf("it holds %d bytes", r.bytes)
	}
	for r.commit() > 0 {
		r.round(0)
	}
	refusal := slices.IndexFunc(r.answers["a"], func(a string) bool { return strings.Contains(a, "limits.queued_bytes") })
	if accepted := r.got("a", "accept"); accepted < 10 || accepted+r.got("a", "limits.queued_bytes") != 50 || refusal != 2*accepted+1 {
		t.Errorf("got %q", r.answers["a"])
	}
}
