//go:build linux

package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
)

// The kinds of server. recodex is the original ReCodEx broker.
const (
	evalbroker = "evalbroker"
	relay      = "relay"
	recodex    = "recodex"
	beanstalkd = "beanstalkd"
	gearmand   = "gearmand"
	nats       = "nats"
)

var (
	servers = []string{evalbroker, relay, recodex, beanstalkd, gearmand, nats}
	kinds   = slices.Concat(servers, runners)
)

// A broker is one kind of server under test. Its connections end with their context.
type broker interface {
	// command writes any configuration into dir and returns the server's arguments.
	command(dir string) ([]string, error)
	// prepare waits until the server answers and creates its queue.
	prepare(ctx context.Context) error
	client(ctx context.Context) (client, error)
	worker(ctx context.Context) (worker, error)
}

// A client pipelines submissions. One goroutine submits while another awaits.
type client interface {
	submit(id string)
	flush() error
	awaitAccept() error
	close()
}

// A worker handles one job at a time, though more may be waiting in its slots.
type worker interface {
	// next completes the job it holds, if any, and waits for another.
	next() (id string, err error)
}

func newBroker(o options) (broker, error) {
	ports, err := freePorts(4)
	if err != nil {
		return nil, err
	}
	switch o.kind {
	case beanstalkd:
		return &beanstalkServer{port: ports[0], durable: o.durable}, nil
	case gearmand:
		return &gearmanServer{port: ports[0], durable: o.durable}, nil
	case nats:
		return &natsServer{port: ports[0], durable: o.durable}, nil
	}
	return &zeromqServer{options: o, clientPort: ports[0], workerPort: ports[1], httpPort: ports[2], eventPort: ports[3]}, nil
}

// executable returns the absolute path of the server's program.
func (o options) executable() (string, error) {
	name := o.bin
	switch {
	case o.kind == relay:
		return os.Executable()
	case o.kind != evalbroker && pythonModules[o.kind] != "":
		return o.findPython()
	case name != "":
	case o.kind == nats:
		name = "nats-server"
	case o.kind == recodex:
		name = "recodex-broker"
	default:
		name = o.kind
	}
	found, err := exec.LookPath(name)
	if err != nil {
		return "", err
	}
	return filepath.Abs(found)
}

// A job looks as it does in ReCodEx.
const (
	idPrefix   = "student_6f1c2a9e-5b7d-4c3a-9e21-"
	idDigits   = 12
	archiveURL = "https://judge.example/api/v1/worker-files/submission-archive/student/"
	resultURL  = "https://judge.example/api/v1/worker-files/result/student/"
)

// body carries a job's three fields through brokers that take one opaque payload.
func body(id string) string { return id + " " + archiveURL + id + " " + resultURL + id }

func idOf(body []byte) string { return string(body[:min(len(body), len(idPrefix)+idDigits)]) }
