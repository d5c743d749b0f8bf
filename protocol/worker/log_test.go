package worker_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/internal/brokertest"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// echo prints its first argument and, as an error, its second.
func echo(_ context.Context, job *worker.Job) (string, error) {
	_, _ = io.WriteString(job.Stdout(), job.Payload[0])
	_, _ = io.WriteString(job.Stderr(), job.Payload[1])
	return "", nil
}

// dictated returns a handler that prints what it is given, until it is cancelled.
func dictated() (worker.Handler, chan<- string) {
	lines := make(chan string)
	return func(ctx context.Context, job *worker.Job) (string, error) {
		for {
			select {
			case line := <-lines:
				_, _ = io.WriteString(job.Stdout(), line)
			case <-ctx.Done():
				job.SetUsage(protocol.Usage{Measured: true, Signal: 15})
				_, _ = io.WriteString(job.Stdout(), "bye\n")
				return "", ctx.Err()
			}
		}
	}, lines
}

// assembled puts a stream's chunks together, with a dot for each byte that was skipped and $ for the end.
func assembled(store *brokertest.Store, stream string) string {
	var text []byte
	var end string
	for _, chunk := range store.Log(stream) {
		text = append(text, strings.Repeat(".", max(int(chunk.Offset)+len(chunk.Text)-len(text), 0))...)
		if copy(text[chunk.Offset:], chunk.Text); chunk.Final {
			end = "$"
		}
	}
	return string(text) + end
}

func awaitLog(t *testing.T, store *brokertest.Store, stream, want string) {
	t.Helper()
	brokertest.Await(t, fmt.Sprintf("the log is %.40q", want), func() bool { return assembled(store, stream) == want })
}

func numbered(lines int) string {
	var text strings.Builder
	for i := range lines {
		fmt.Fprintln(&text, "line", i)
	}
	return text.String()
}

func TestOnlyALongLogIsUploaded(t *testing.T) {
	r, store := startWithStore(t, worker.Config{}, echo)
	full := strings.Repeat("x", protocol.InlineLogBytes)
	for i, want := range []protocol.Log{{}, {Stdout: "out", Stderr: "\xff\x00"}, {Stdout: full, Stderr: full}} {
		done := r.do(protocol.Run{ID: "j", Token: protocol.Token(i + 1), Payload: []string{want.Stdout, want.Stderr}})
		if done.Log != want || store.Count("") > 0 {
			t.Errorf("got %+v after %d requests", done.Log, store.Count(""))
		}
	}
	done := r.do(protocol.Run{ID: "j", Token: 9, Payload: []string{"out", full + "x"}})
	awaitLog(t, store, "9/stdout", "out$")
	if awaitLog(t, store, "9/stderr", full+"x$"); done.Log != (protocol.Log{Uploaded: true}) {
		t.Errorf("got %+v", done.Log)
	}
}

func TestALogIsLiveAndOutlastsATakeoverAndACancel(t *testing.T) {
	t.Parallel()
	handler, lines := dictated()
	r, former := startWithStore(t, worker.Config{}, handler)
	r.send(run(first))
	lines <- "one\n"
	awaitLog(t, former, "1/stdout", "one\n")
	former.Close()
	r.broker.Close()
	lines <- "two\n"

	standby := brokertest.NewStore(t)
	r.broker = brokertest.Router(t, r.broker.Address, "")
	r.welcome(termsWith(standby))
	awaitLog(t, standby, "1/stdout", "one\ntwo\n")
	r.send(protocol.Cancel{Attempt: first})
	done := r.finish(1)
	if got := assembled(standby, "1/stdout"); got != "one\ntwo\nbye\n$" || !done.Log.Uploaded || done.Usage.Signal != 15 {
		t.Errorf("at the done the log is %q, and the done %+v", got, done)
	}
}

func TestAFloodKeepsItsStartAndItsEndAndNeverWaits(t *testing.T) {
	handler, lines := dictated()
	r, store := startWithStore(t, worker.Config{}, handler)
	stuck := make(chan struct{})
	store.Intercept(func(http.ResponseWriter, *http.Request) bool { <-stuck; return false })
	r.send(run(first))
	text := numbered(10_000)
	const repeats = 100
	for range repeats {
		lines <- text
	}
	r.send(protocol.Cancel{Attempt: first})
	close(stuck)
	r.finish(1)
	whole, half := strings.Repeat(text, repeats)+"bye\n", int(store.Described().LogBytes/2)
	brokertest.Await(t, "the log ends", func() bool { return strings.HasSuffix(assembled(store, "1/stdout"), "$") })
	got := assembled(store, "1/stdout")
	if len(got) != len(whole)+1 || got[:half] != whole[:half] || !strings.HasSuffix(got, whole[len(whole)-half:]+"$") || store.Count("PUT") > 10 {
		t.Errorf("%d bytes came as %d in %d requests, ending in %q", len(whole), len(got), store.Count("PUT"), got[len(got)-20:])
	}
}

func TestAStoreInTroubleDoesNotHoldUpAResult(t *testing.T) {
	for name, trouble := range map[string]func(http.ResponseWriter, <-chan struct{}){
		"failing": func(http.ResponseWriter, <-chan struct{}) {},
		"silent":  func(_ http.ResponseWriter, over <-chan struct{}) { <-over },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, store := startWithStore(t, worker.Config{}, echo)
			over := make(chan struct{})
			store.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				trouble(w, over)
				w.WriteHeader(http.StatusServiceUnavailable)
				return true
			})
			text := numbered(1000)
			if done := r.do(run(first, text, "")); !done.Log.Uploaded || done.Status != protocol.StatusOK {
				t.Errorf("got %+v", done)
			}
			store.Intercept(nil)
			close(over)
			awaitLog(t, store, "1/stdout", text+"$")
		})
	}
}

func TestAShortLogThatTheStoreMissedTravelsInTheDone(t *testing.T) {
	t.Parallel()
	handler, lines := dictated()
	r, store := startWithStore(t, worker.Config{}, handler)
	r.send(run(first))
	lines <- "one\n"
	awaitLog(t, store, "1/stdout", "one\n")
	store.Close()
	r.send(protocol.Cancel{Attempt: first})
	if done := r.finish(1); done.Log != (protocol.Log{Stdout: "one\nbye\n"}) {
		t.Errorf("got %+v", done.Log)
	}
}
