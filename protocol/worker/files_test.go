package worker_test

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

// useFiles writes its payload to a file, or with "read FOLDER", returns that input's.
func useFiles(_ context.Context, job *worker.Job) (string, error) {
	if job.Payload[0] == "read" {
		dir, err := job.InputDir()
		if err != nil {
			return "", err
		}
		text, err := os.ReadFile(filepath.Join(dir, job.Payload[1], "file"))
		return string(text), err
	}
	dir, err := job.OutputDir()
	if err != nil {
		return "", err
	}
	return "", os.WriteFile(filepath.Join(dir, "file"), []byte(job.Payload[0]), 0o600)
}

func grant(init protocol.Init, method, sum string) []protocol.Grant {
	return []protocol.Grant{{Address: init.Transfer.Address, Pin: init.Transfer.Pin, Ticket: init.Transfer.Ticket(method, sum)}}
}

func reader(token protocol.Token, output protocol.Output) protocol.Run {
	input := protocol.Input{ID: "../build", Output: output}
	return protocol.Run{ID: "test", Token: token, Payload: []string{"read", "..%2Fbuild"}, Inputs: []protocol.Input{input, input}}
}

// locate answers every question about an output until the attempt is done.
func (r *rig) locate(token protocol.Token, answer func() protocol.Located) protocol.Done {
	r.t.Helper()
	for {
		switch m := r.next().(type) {
		case protocol.Locate:
			located := answer()
			located.Locate = m
			r.send(located)
		case protocol.Done:
			if m.Token == token {
				return m
			}
		}
	}
}

func TestAnOutputMovesIsCachedAndIsAnnouncedAfterARestart(t *testing.T) {
	config := worker.Config{WorkDir: t.TempDir()}
	producer, consumer := start(t, worker.Config{}, useFiles), start(t, config, useFiles)
	holder := producer.welcome(patient)
	consumer.welcome(patient)
	if !strings.HasPrefix(holder.Transfer.Address, "127.0.0.1:") {
		t.Errorf("outputs are served at %s", holder.Transfer.Address)
	}
	producer.send(run(first, "binary"))
	output := producer.finish(1).Output

	consumer.send(reader(1, output))
	until[protocol.Locate](consumer) // An unanswered question is asked again.
	done := consumer.locate(1, func() protocol.Located { return protocol.Located{Holders: grant(holder, "GET", output.Sum)} })
	producer.kill()
	consumer.send(reader(2, output))
	if cached := consumer.finish(2); done.Result != "binary" || cached.Result != "binary" {
		t.Errorf("got %v, and then %v", done, cached)
	}
	if left, _ := filepath.Glob(config.WorkDir + "/evalbroker-jobs/*-*"); left != nil {
		t.Errorf("finished jobs left %v", left)
	}

	consumer.kill()
	_ = consumer.wait()
	consumer = start(t, config, useFiles)
	consumer.welcome(patient)
	have := protocol.Have{Sums: []string{output.Sum}}
	consumer.expect(have)
	consumer.send(protocol.Intro{}) // The broker has forgotten the worker.
	consumer.welcome(patient)
	consumer.expect(have)
	consumer.send(protocol.Drop(have), reader(3, output))
	consumer.expect(protocol.Lack(have))
	done = consumer.locate(3, func() protocol.Located { return protocol.Located{Reason: "its worker is dead"} })
	if done.Status != protocol.StatusInternalError || !strings.Contains(done.Message, `"../build": its worker is dead`) {
		t.Errorf("with no holder: %v", done)
	}
}

func TestFailingHoldersEndInAnInternalError(t *testing.T) {
	r := start(t, worker.Config{}, useFiles)
	self := r.welcome(protocol.Welcome{PingInterval: 200 * time.Millisecond, MaxLiveness: 2})
	output := protocol.Output{Sum: strings.Repeat("a", 64), Size: 1024}
	r.send(reader(1, output))
	until[protocol.Locate](r)
	r.send(patient) // The download keeps the terms that it began with.
	done := r.locate(1, func() protocol.Located { return protocol.Located{Holders: grant(self, "GET", output.Sum)} })
	if done.Status != protocol.StatusInternalError || !strings.Contains(done.Message, "has no copy") {
		t.Errorf("got %v", done)
	}
}

func TestCopiesAreMadeBeforeDone(t *testing.T) {
	producer, other := start(t, worker.Config{}, useFiles), start(t, worker.Config{}, useFiles)
	terms := patient
	terms.Grace = 5 * terms.PingInterval
	producer.welcome(terms)
	target := other.welcome(patient)
	var told []string
	replicate := func(token protocol.Token, copies int) protocol.Done {
		producer.send(protocol.Run{ID: "build", Token: token, Payload: []string{"binary"}, Copies: copies})
		for asked := 0; ; {
			switch m := producer.next().(type) {
			case protocol.Replicate:
				targets := protocol.Targets{Sum: m.Output.Sum}
				if asked++; asked > 1 {
					targets.Workers = grant(target, "PUT", targets.Sum)
				}
				producer.send(targets)
			case protocol.Progress:
				told = append(told, m.Step...)
			case protocol.Done:
				return m
			}
		}
	}
	output := replicate(1, 2).Output
	if !strings.Contains(strings.Join(told, "\n"), "1 of 2 copies") {
		t.Errorf("while it waited for a second worker, the progress was %q", told)
	}
	other.expect(protocol.Have{Sums: []string{output.Sum}})
	other.send(reader(1, output))
	if done := other.finish(1); done.Result != "binary" {
		t.Errorf("the copy gave %v", done)
	}
	if done := replicate(2, 3); done.Status != protocol.StatusInternalError || !strings.Contains(done.Message, "2 of 3 copies") {
		t.Errorf("too few workers gave %v", done)
	}
}

func TestAnOutputPastTheLimitFailsItsJob(t *testing.T) {
	r := start(t, worker.Config{}, useFiles)
	terms := patient
	terms.OutputBytes = 4096
	r.welcome(terms)
	r.send(run(first, strings.Repeat("x", 5000)))
	if done := r.finish(1); done.Status != protocol.StatusFailed || !strings.Contains(done.Message, "outputs.max_bytes, 4096") {
		t.Errorf("got %v", done)
	}
}

func TestTransferAddresses(t *testing.T) {
	for _, c := range []struct{ bind, advertise, want string }{
		{"localhost", "", "127.0.0.1:"},
		{"127.0.0.1:0", "w1.example", "w1.example:"},
		{"", "[::1]:9000", "[::1]:9000"},
	} {
		init := start(t, worker.Config{TransferBind: c.bind, TransferAddress: c.advertise}, useFiles).welcome(patient)
		if got := init.Transfer.Address; !strings.HasPrefix(got, c.want) || strings.HasSuffix(got, ":0") {
			t.Errorf("%v gave %s", c, got)
		}
	}
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer taken.Close()
	if err := start(t, worker.Config{TransferBind: taken.Addr().String()}, useFiles).wait(); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a port in use gave %v", err)
	}
}
