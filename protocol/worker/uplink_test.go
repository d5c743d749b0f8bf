package worker_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
	"github.com/evalbroker/evalbroker/protocol/worker"
	"github.com/evalbroker/evalbroker/testdata/slowlink"
)

const resultBytes = 250_000

func largeResult(context.Context, *worker.Job) (string, error) {
	return strings.Repeat("x", resultBytes), nil
}

// during returns all but pings that comes in so many ticks. Each ping gets a pong.
func (r *rig) during(ticks int) (messages []protocol.Message) {
	for ticks > 0 {
		m := r.receive()
		if _, isPing := m.(protocol.Ping); isPing {
			ticks--
			r.send(protocol.Pong{})
		} else {
			messages = append(messages, m)
		}
	}
	return messages
}

func count[M protocol.Message](messages []protocol.Message) (n int) {
	for _, m := range messages {
		if _, ok := m.(M); ok {
			n++
		}
	}
	return n
}

func startSlow(t *testing.T, bytesPerSecond int, handler worker.Handler) (*rig, *slowlink.Link) {
	broker := brokertest.Router(t, brokertest.AnyPort, "")
	slow := slowlink.New(t, broker.Address, bytesPerSecond)
	broker.Address = slow.Address
	return startAt(t, broker, worker.Config{}, handler), slow
}

func TestADoneIsRepeatedOnlyOnceTheBrokerHasReadIt(t *testing.T) {
	r := start(t, worker.Config{}, largeResult)
	r.deaf = true
	r.welcome(patient)
	r.send(run(first))
	done := until[protocol.Done](r)
	later := r.during(15)
	if count[protocol.Done](later) > 0 || count[protocol.Init](later) > 0 || count[protocol.Locate](later) < 2 {
		t.Fatalf("pongs alone brought %.80q", later)
	}
	r.giveReceipt(later[0])
	if until[protocol.Done](r) != done {
		t.Error("another done came")
	}
}

func TestAnInitPassesResultsThatWaitForTheLink(t *testing.T) {
	const jobs = 16
	r := start(t, worker.Config{}, largeResult)
	r.deaf = true
	r.welcome(patient)
	for token := range protocol.Token(jobs) {
		r.send(protocol.Run{ID: "j", Token: token + 1})
	}
	const fit = 5 // in 1 MiB, the last of them partly
	for range fit {
		until[protocol.Done](r)
	}
	dones := fit + count[protocol.Done](r.during(10))
	r.send(protocol.Intro{Ask: 7})
	if init := until[protocol.Init](r); dones != fit || len(init.Running) != jobs {
		t.Fatalf("%d results went ahead of an init with %d jobs", dones, len(init.Running))
	}
	r.deaf = false
	for seen := map[protocol.Token]bool{}; len(seen) < jobs; {
		seen[until[protocol.Done](r).Token] = true
	}
}

func TestProgressIsDroppedWhileTheLinkIsJammed(t *testing.T) {
	jammed := make(chan struct{})
	r := start(t, worker.Config{}, func(ctx context.Context, job *worker.Job) (string, error) {
		job.Progress(strings.Repeat("x", 100_000))
		select {
		case <-jammed:
		case <-ctx.Done():
		}
		job.Progress("late")
		return "", nil
	})
	r.deaf = true
	r.welcome(patient)
	r.send(run(first))
	until[protocol.Locate](r)
	until[protocol.Locate](r)
	close(jammed)
	if got := until[protocol.Progress](r); got.Step[0] != "FINISHED" {
		t.Errorf("got %.20q", got.Step)
	}
}

func TestEachIntroIsAnsweredAndOnlyAPlainOneListsTheCacheAgain(t *testing.T) {
	r := start(t, worker.Config{}, useFiles)
	if init := r.welcome(patient); !slices.Contains(init.Features, protocol.FeatureAnswers) || init.Answers != 0 {
		t.Errorf("the first init is %q", init.Frames())
	}
	r.send(run(first, "binary"))
	r.finish(1)
	const asks = 500
	for ask := range uint64(asks) {
		r.send(protocol.Intro{Ask: ask + 1})
	}
	inits := 1
	for ; until[protocol.Init](r).Answers != asks; inits++ {
	}
	r.send(patient)
	if later := r.during(5); inits > asks/2 || len(later) > 0 {
		t.Errorf("%d intros brought %d inits, and then %q", asks, inits, later)
	}
	r.send(protocol.Intro{})
	if init := r.welcome(patient); init.Answers != asks {
		t.Errorf("a later init answers %d", init.Answers)
	}
	until[protocol.Have](r)
}

func TestAJobThatTakesLongerThanTheLivenessToArriveRuns(t *testing.T) {
	t.Parallel()
	r, slow := startSlow(t, 500_000, largeResult)
	r.welcome(protocol.Welcome{PingInterval: 100 * time.Millisecond, MaxLiveness: 8})
	r.send(run(first, strings.Repeat("x", 1_000_000)))
	if _, started := r.next().(protocol.Progress); !started || slow.Connections() != 1 {
		t.Errorf("the job did not start, after %d connections", slow.Connections())
	}
}

func TestAStoppingWorkerGetsItsResultsAcrossASlowLinkOnce(t *testing.T) {
	t.Parallel()
	const jobs = 4
	r, slow := startSlow(t, 500_000, largeResult)
	// Each result takes longer than the liveness and the grace, and this broker sends no pongs.
	r.welcome(protocol.Welcome{PingInterval: 50 * time.Millisecond, MaxLiveness: 8, Grace: 300 * time.Millisecond})
	for token := range protocol.Token(jobs) {
		r.send(protocol.Run{ID: "j", Token: token + 1})
	}
	until[protocol.Progress](r)
	r.Stop()
	dones := 0
	for bye := false; !bye; {
		switch m := r.receive().(type) {
		case protocol.Init:
			r.send(protocol.Welcome{PingInterval: 50 * time.Millisecond, MaxLiveness: 40, Grace: 300 * time.Millisecond})
		case protocol.Done:
			dones++
			r.send(protocol.Recorded{Attempt: protocol.Attempt{Token: m.Token, ID: m.ID}})
		case protocol.Bye:
			bye = true
		}
	}
	if must(t, r.wait()); dones != jobs || slow.Up() > (jobs+1)*resultBytes {
		t.Errorf("%d dones came, in %d bytes", dones, slow.Up())
	}
}

func TestAKilledWorkerWaitsUntilItsResultsHaveCrossed(t *testing.T) {
	t.Parallel()
	log := newLogWatch()
	r := start(t, worker.Config{Log: log.logger}, largeResult)
	r.deaf = true
	r.welcome(protocol.Welcome{PingInterval: time.Minute})
	const jobs = 8 // more than may be on their way at once
	for token := range protocol.Token(jobs) {
		r.send(protocol.Run{ID: "j", Token: token + 1})
		log.await(t, "job ended")
	}
	r.kill()
	for range jobs {
		until[protocol.Done](r)
	}
	select {
	case <-r.over:
		t.Fatal("the worker hung up with no receipt")
	default:
	}
	r.giveReceipt(protocol.Locate{Sum: strings.Repeat("0", 56) + "ffffffff"})
	until[protocol.Bye](r)
	if err := r.wait(); !errors.Is(err, context.Canceled) {
		t.Errorf("Run gave %v", err)
	}
}
