package worker_test

import (
	"context"
	"errors"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// patient terms have a worker ping often and never give its broker up.
var patient = protocol.Welcome{PingInterval: 20 * time.Millisecond, MaxLiveness: 1 << 20, Grace: time.Hour}

// A rig is one worker and the scripted broker that it talks to.
type rig struct {
	*worker.Worker
	t      testing.TB
	broker *brokertest.Socket
	peer   string
	kill   context.CancelFunc
	over   chan struct{}
	err    error
	took   time.Duration          // of the last done, from which it is taken out
	deaf   bool                   // the test gets the requests for receipts, which are otherwise answered
	dones  map[protocol.Done]bool // seen, so that repeats can be passed over
}

func start(t testing.TB, config worker.Config, handler worker.Handler) *rig {
	return startAt(t, brokertest.Router(t, brokertest.AnyPort, ""), config, handler)
}

func startAt(t testing.TB, broker *brokertest.Socket, config worker.Config, handler worker.Handler) *rig {
	t.Helper()
	config.Brokers = append([]string{broker.Address}, config.Brokers...)
	w, err := worker.New(config, handler)
	must(t, err)
	ctx, kill := context.WithCancel(t.Context())
	r := &rig{Worker: w, t: t, broker: broker, kill: kill, over: make(chan struct{}), dones: map[protocol.Done]bool{}}
	go func() { r.err = w.Run(ctx); close(r.over) }()
	t.Cleanup(func() {
		r.broker.Close() // or the worker would wait for a receipt
		_ = r.wait()
	})
	return r
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func (r *rig) wait() error {
	r.t.Helper()
	select {
	case <-r.over:
	case <-time.After(brokertest.Patience):
		r.t.Fatal("Run did not return")
	}
	return r.err
}

func (r *rig) receive() protocol.Message {
	r.t.Helper()
	for {
		frames := r.broker.Receive()
		m, err := protocol.ParseFromWorker(frames[1:])
		must(r.t, err)
		r.peer = frames[0]
		if done, isDone := m.(protocol.Done); isDone {
			r.took, done.Took = done.Took, 0
			m = done
		}
		if r.deaf || !isReceiptRequest(m) {
			return m
		}
		r.giveReceipt(m)
	}
}

func isReceiptRequest(m protocol.Message) bool {
	locate, ok := m.(protocol.Locate)
	return ok && strings.HasPrefix(locate.Sum, strings.Repeat("0", 48))
}

func (r *rig) giveReceipt(request protocol.Message) {
	r.send(protocol.Located{Locate: request.(protocol.Locate), Reason: "No connected worker holds the output."})
}

// next passes over pings and repeats of a native worker's done.
func (r *rig) next() protocol.Message {
	r.t.Helper()
	for deadline := time.Now().Add(brokertest.Patience); time.Now().Before(deadline); {
		switch m := r.receive().(type) {
		case protocol.Ping:
		case protocol.Done:
			if !r.dones[m] {
				r.dones[m] = m.Token != 0
				return m
			}
		default:
			return m
		}
	}
	r.t.Fatal("the worker only repeats itself")
	return nil
}

func (r *rig) expect(want ...protocol.Message) {
	r.t.Helper()
	for _, m := range want {
		if got := r.next(); !reflect.DeepEqual(got, m) {
			r.t.Fatalf("the broker got %q, want %q", got.Frames(), m.Frames())
		}
	}
}

// until passes over everything before the next message of one type.
func until[M protocol.Message](r *rig) M {
	r.t.Helper()
	for deadline := time.Now().Add(brokertest.Patience); time.Now().Before(deadline); {
		if m, ok := r.receive().(M); ok {
			return m
		}
	}
	r.t.Fatalf("no %T came", *new(M))
	return *new(M)
}

func (r *rig) send(messages ...protocol.Message) { r.broker.Reply(r.peer, messages...) }

func (r *rig) welcome(terms protocol.Welcome) protocol.Init {
	r.t.Helper()
	init := until[protocol.Init](r)
	r.send(terms)
	return init
}

// finish waits for the done of the attempt with this token, and records it.
func (r *rig) finish(token protocol.Token) protocol.Done {
	r.t.Helper()
	for {
		if done := until[protocol.Done](r); done.Token == token {
			r.dones[done] = true
			r.send(protocol.Recorded{Attempt: protocol.Attempt{Token: token, ID: done.ID}})
			return done
		}
	}
}

func step(id string, words ...string) protocol.Progress {
	return protocol.Progress{ID: id, Step: words}
}

// gated returns a handler whose jobs each wait for one value on the gate.
func gated() (worker.Handler, chan<- struct{}) {
	gate := make(chan struct{}, 10)
	return func(ctx context.Context, job *worker.Job) (string, error) {
		select {
		case <-gate:
			return "result of " + job.ID, nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}, gate
}

// A logWatch lets a test wait for what a worker does while it has no broker.
type logWatch struct {
	logger zerolog.Logger
	lines  chan string
}

func newLogWatch() *logWatch {
	w := &logWatch{lines: make(chan string, 100)}
	w.logger = zerolog.New(w)
	return w
}

func (w *logWatch) Write(line []byte) (int, error) {
	w.lines <- string(line)
	return len(line), nil
}

func (w *logWatch) await(t *testing.T, text string) {
	t.Helper()
	for timeout := time.After(brokertest.Patience); ; {
		select {
		case line := <-w.lines:
			if strings.Contains(line, text) {
				return
			}
		case <-timeout:
			t.Fatalf("the worker never logged %q", text)
		}
	}
}
