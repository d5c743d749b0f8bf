//go:build linux

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
)

// zeromqServer drives a broker that speaks the ReCodEx protocol.
type zeromqServer struct {
	options
	clientPort, workerPort, httpPort, eventPort int
	monitorPort, frontendPort                   int // ours; the frontend's is 0 for no reports
	database                                    *database
}

const (
	busyGroup = "group1"
	idleGroup = "idle-group"
	storeDir  = "state"
)

var (
	workerHeaders = []string{"env=c", "env=java", "env=python3", "threads=1"}
	steps         = [][]string{{"DOWNLOADED"}, {"STARTED"}, {"TASK", "compile", "COMPLETED"}, {"ENDED"}, {"UPLOADED"}, {"FINISHED"}}
)

// The workers that take jobs do not ping, so none may expire during a trial.
const configTemplate = `clients: {address: 127.0.0.1, port: %d}
workers: {address: 127.0.0.1, port: %d, max_liveness: 100000}
monitor: {address: 127.0.0.1, port: %d}
http: {address: 127.0.0.1, port: %d}
events: {address: 127.0.0.1, port: %d}
logger: {file: %q, level: %s}
store: {%s}
`

func (z *zeromqServer) command(dir string) ([]string, error) {
	if z.kind == relay {
		return []string{"relay", strconv.Itoa(z.clientPort), strconv.Itoa(z.workerPort)}, nil
	}
	store := "engine: memory"
	if z.database != nil {
		store = fmt.Sprintf("engine: postgres, url: %q", z.database.url)
	} else if z.durable {
		store = fmt.Sprintf("engine: disk, path: %q", filepath.Join(dir, storeDir))
	}
	level := "err"
	if z.runsRealJobs() {
		level = "info" // as its users have it
	}
	config := fmt.Sprintf(configTemplate, z.clientPort, z.workerPort, z.monitorPort, z.httpPort, z.eventPort, filepath.Join(dir, "broker"), level, store)
	if z.frontendPort != 0 {
		config += fmt.Sprintf("notifier: {address: \"http://127.0.0.1\", port: %d, username: load, password: load}\n", z.frontendPort)
	}
	file := filepath.Join(dir, "config.yml")
	return []string{"-c", file}, os.WriteFile(file, []byte(config), 0o600)
}

func (z *zeromqServer) prepare(ctx context.Context) error { return reach(ctx, z.clientPort) }

func (z *zeromqServer) client(ctx context.Context) (client, error) {
	conn, err := dialZMTP(ctx, z.clientPort)
	if err == nil && z.native {
		conn.send(append(protocol.Hello{}.Frames(), protocol.FeatureBundles)...)
		if err = conn.flush(); err == nil {
			_, err = conn.expect("evaluated-jobs")
		}
		conn.startBundling()
	}
	return &zeromqClient{zmtp: conn, varied: z.workload == "mixed"}, err
}

// stat returns the sum of some of the broker's statistics.
func (z *zeromqServer) stat(ctx context.Context, names ...string) (n int, err error) {
	conn, err := dialZMTP(ctx, z.clientPort)
	if err != nil {
		return 0, err
	}
	defer conn.close()
	stats, err := conn.ask("get-runtime-stats", "evaluated-jobs")
	for i := 0; err == nil && i+1 < len(stats); i += 2 {
		if slices.Contains(names, stats[i]) {
			var count int
			count, err = strconv.Atoi(stats[i+1])
			n += count
		}
	}
	return n, err
}

type zeromqClient struct {
	*zmtp
	varied bool // spread jobs over tenants and priorities
	acked  int  // jobs that have an ack and no verdict
}

func (c *zeromqClient) submit(id string) {
	const group, env = "hwgroup=" + busyGroup + "|group2", "env=python3"
	if c.varied {
		// Tenants come and go: each has a hundred jobs.
		c.send("eval", id, group, env, "meta.tenant="+id[:len(id)-2], "meta.priority="+id[len(id)-1:], "", archiveURL+id, resultURL+id)
		return
	}
	c.send("eval", id, group, env, "", archiveURL+id, resultURL+id)
}

// awaitAccept lets the acks of later jobs come first, since a verdict waits for its commit.
func (c *zeromqClient) awaitAccept() error {
	for {
		switch message, err := c.receive(); {
		case err != nil:
			return err
		case message[0] == "pong": // a client that has said hello gets these
		case message[0] == "ack":
			c.acked++
		case message[0] == "accept" && c.acked > 0:
			c.acked--
			return nil
		default:
			return fmt.Errorf("want ack and then accept, got %q", message)
		}
	}
}

func (z *zeromqServer) worker(ctx context.Context) (worker, error) {
	return z.register(ctx, busyGroup, z.slots)
}

// register connects a ReCodEx worker, or with slots a native one.
func (z *zeromqServer) register(ctx context.Context, group string, slots int) (*zeromqWorker, error) {
	conn, err := dialZMTP(ctx, z.workerPort)
	if err != nil {
		return nil, err
	}
	w := &zeromqWorker{zmtp: conn, progress: z.progress}
	hello := protocol.Init{HWGroup: group, Headers: workerHeaders, Description: "load"}
	if slots > 0 {
		hello.Instance, hello.Name, hello.Slots = rand.Text(), "load-"+strings.ToLower(rand.Text()), slots
	}
	if z.native && slots > 0 {
		hello.Features = []string{protocol.FeatureBundles, protocol.FeatureAhead}
	}
	conn.send(hello.Frames()...)
	conn.send("ping")
	// The pong shows that the broker has taken the init. Jobs may come before it.
	for {
		m, err := w.read()
		if err != nil {
			return nil, err
		}
		if m == (protocol.Pong{}) {
			break
		}
	}
	if hello.Features != nil {
		conn.startBundling()
	}
	return w, nil
}

type zeromqWorker struct {
	*zmtp
	progress bool
	held     protocol.Run
	waiting  []protocol.Run
}

func (w *zeromqWorker) next() (string, error) {
	w.complete()
	for len(w.waiting) == 0 {
		if _, err := w.read(); err != nil {
			return "", err
		}
	}
	w.held = w.waiting[0]
	w.waiting = w.waiting[:copy(w.waiting, w.waiting[1:])]
	return w.held.ID, nil
}

func (w *zeromqWorker) complete() {
	if w.held.ID == "" {
		return
	}
	if w.progress {
		for _, step := range steps {
			w.send(protocol.Progress{ID: w.held.ID, Step: step}.Frames()...)
		}
	}
	w.send(protocol.Done{ID: w.held.ID, Status: protocol.StatusOK, Token: w.held.Token}.Frames()...)
	w.held = protocol.Run{}
}

// read flushes before it may block, and puts a job that arrives in a slot.
func (w *zeromqWorker) read() (protocol.Message, error) {
	if !w.hasInput() {
		if err := w.flush(); err != nil {
			return nil, err
		}
	}
	frames, err := w.receive()
	if err != nil {
		return nil, err
	}
	m, err := protocol.ParseToWorker(frames)
	switch m := m.(type) {
	case protocol.Run:
		w.waiting = append(w.waiting, m)
	case protocol.Reject, protocol.Intro, protocol.Cancel:
		err = fmt.Errorf("a worker got %q", frames)
	}
	return m, err
}

// leave completes the held job and says bye, which gives back those still waiting.
func (w *zeromqWorker) leave() error {
	defer w.close()
	w.complete()
	w.send(protocol.Bye{}.Frames()...)
	if err := w.flush(); err != nil {
		return err
	}
	// Closing with input unread would reset the connection, and might lose the bye.
	if err := w.conn.(*net.TCPConn).CloseWrite(); err != nil {
		return err
	}
	_, _ = io.Copy(io.Discard, w.r)
	return nil
}
