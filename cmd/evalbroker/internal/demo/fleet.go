package demo

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/evalbroker/evalbroker/protocol/client"
)

const brokerConfig = `
clients: {address: 127.0.0.1, port: %d}
workers: {address: 127.0.0.1, port: %d, ping_interval: 250, max_liveness: 10}
events: {address: 127.0.0.1, port: %d}
http: {address: 127.0.0.1, port: %d}
monitor: {port: 0}
store: {path: store, max_lag: 1m}
logger: {level: warn}
history: {max_jobs: 5000}
outputs: {retention: 10m}
scheduling:
  tenants: [{name: algorithms, weight: 2}]
`

// A localFleet is a broker and workers, as processes of this binary in one temporary folder.
type localFleet struct {
	clients, workers, events, url string
	client                        *client.Client

	binary, dir string
	processes   map[string]*process
	died        func(error) // hears of a process that exits by itself
}

type process struct {
	cmd    *exec.Cmd
	killed atomic.Bool
	exited chan struct{}
}

func newFleet(died func(error)) (*localFleet, error) {
	binary, err := os.Executable()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "evalbroker-demo-")
	if err == nil {
		dir, err = filepath.Abs(dir)
	}
	return &localFleet{binary: binary, dir: dir, processes: map[string]*process{}, died: died}, err
}

func (f *localFleet) startBroker(ctx context.Context, httpPort uint16) error {
	ports, err := freeLoopbackPorts(0, 0, 0, httpPort)
	if err != nil {
		return err
	}
	const zmq = "tcp://127.0.0.1:"
	f.clients, f.workers, f.events = fmt.Sprint(zmq, ports[0]), fmt.Sprint(zmq, ports[1]), fmt.Sprint(zmq, ports[2])
	f.url = fmt.Sprint("http://127.0.0.1:", ports[3])
	settings := fmt.Appendf(nil, brokerConfig, ports[0], ports[1], ports[2], ports[3])
	if err := os.WriteFile(filepath.Join(f.dir, "config.yml"), settings, 0o600); err != nil {
		return err
	}
	if err := f.start("broker", "serve", "--config", "config.yml"); err != nil {
		return err
	}
	if f.client, err = client.New(client.Config{Brokers: []string{f.clients}, Detached: true}); err != nil {
		return err
	}
	_, err = f.client.Stats(ctx)
	return err
}

// freeLoopbackPorts picks a different port for each zero, and checks the others.
func freeLoopbackPorts(wanted ...uint16) (ports []int, err error) {
	for _, port := range wanted {
		listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}

// startWorker gives the worker no shell, since any user of this machine can submit to the demo.
func (f *localFleet) startWorker(name string, flags ...string) error {
	return f.start(name, slices.Concat(
		[]string{"worker", "--broker", f.workers, "--name", name, "--work-dir", name, "--log-level", "warn"},
		flags, []string{"--", f.binary, "demo", "task", "--", name})...)
}

func (f *localFleet) start(name string, args ...string) error {
	log, err := os.Create(filepath.Join(f.dir, name+".log"))
	if err != nil {
		return err
	}
	defer log.Close()
	p := &process{cmd: exec.Command(f.binary, args...), exited: make(chan struct{})}
	p.cmd.Dir, p.cmd.Stderr, p.cmd.SysProcAttr = f.dir, log, childAttributes()
	// The user's settings might name a real store or frontend.
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "EVALBROKER_") })
	if err := p.cmd.Start(); err != nil {
		return err
	}
	f.processes[name] = p
	go func() {
		defer close(p.exited)
		_ = p.cmd.Wait()
		if !p.killed.Load() {
			said, _ := os.ReadFile(log.Name())
			f.died(fmt.Errorf("%s ended (%s):\n%s", name, p.cmd.ProcessState, said[max(0, len(said)-2000):]))
		}
	}()
	return nil
}

func (f *localFleet) kill(name string) {
	if p := f.processes[name]; p != nil {
		p.killed.Store(true)
		_ = p.cmd.Process.Kill() // It may have exited.
		<-p.exited
		delete(f.processes, name)
	}
}

func (f *localFleet) close() error {
	if f.client != nil {
		f.client.Close()
	}
	for name := range f.processes {
		f.kill(name)
	}
	if os.RemoveAll(f.dir) == nil {
		return nil
	}
	// A job outlives its worker by a moment, and may have written meanwhile.
	if err := os.RemoveAll(f.dir); err != nil {
		return errors.Join(errors.New("cannot clean up"), err)
	}
	return nil
}
