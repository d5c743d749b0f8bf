package e2e

import (
	"context"
	"fmt"
	"net"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evalbroker/evalbroker/protocol/api"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// A Broker is `evalbroker serve` with ports and a store that outlast its process.
type Broker struct {
	*Process // the latest

	Clients, Workers, Events string // tcp://127.0.0.1:PORT
	Monitor                  string // where it looks for a ReCodEx monitor
	URL                      string // http://127.0.0.1:PORT
	Token                    string // set it if the config file has an http.token
	StorePath                string
	ConfigFile               string
	// Env holds the addresses and the store's path as overrides, which leaves the
	// whole config file to the test. A later entry wins.
	Env []string
	// Program is the evalbroker that the next broker, worker or command is started
	// from, such as a release. Empty means [Binary].
	Program string

	t        testing.TB
	workDirs string
	stats    *client.Client
}

// StartBroker starts a broker with this config file, and waits until it listens.
func StartBroker(t testing.TB, yaml string) *Broker {
	t.Helper()
	b := NewBroker(t, yaml)
	b.Start()
	return b
}

// NewBroker picks a broker's ports and writes its config file, but does not start it.
func NewBroker(t testing.TB, yaml string) *Broker {
	t.Helper()
	b := &Broker{t: t, workDirs: t.TempDir(), StorePath: t.TempDir(), ConfigFile: WriteFile(t, "config.yml", yaml)}
	b.Env = []string{"EVALBROKER_STORE_PATH=" + b.StorePath}
	place := func(scheme, section string) string {
		port := FreePort(t)
		b.Env = append(b.Env, "EVALBROKER_"+section+"_ADDRESS=127.0.0.1", fmt.Sprintf("EVALBROKER_%s_PORT=%d", section, port))
		return fmt.Sprintf("%s://127.0.0.1:%d", scheme, port)
	}
	b.Clients, b.Workers, b.Events = place("tcp", "CLIENTS"), place("tcp", "WORKERS"), place("tcp", "EVENTS")
	b.Monitor, b.URL = place("tcp", "MONITOR"), place("http", "HTTP")
	return b
}

// Launch starts the process and waits for nothing, as for a standby.
func (b *Broker) Launch() {
	b.t.Helper()
	cmd := commandOf(b.t, b.Program, "serve", "-c", b.ConfigFile)
	cmd.Env = append(cmd.Env, b.Env...)
	b.Process = Start(b.t, cmd)
}

// Start starts the process, and waits until it listens.
func (b *Broker) Start() {
	b.t.Helper()
	b.Launch()
	Eventually(b.t, "the broker to listen", func() bool {
		if b.Exited() {
			b.t.Fatalf("the broker exited: %s", b.Stderr())
		}
		return Listening(b.URL) && Listening(b.Clients) && Listening(b.Workers)
	})
}

// Restart is kill -9, and then a start on the same ports and store.
func (b *Broker) Restart() {
	b.t.Helper()
	b.Kill()
	b.Start()
}

// Listening says whether something accepts connections at SCHEME://HOST:PORT.
func Listening(address string) bool {
	_, hostPort, _ := strings.Cut(address, "://")
	conn, err := net.Dial("tcp", hostPort)
	return err == nil && conn.Close() == nil
}

// Command prepares a command whose environment points it at this broker.
func (b *Broker) Command(args ...string) *exec.Cmd {
	b.t.Helper()
	cmd := commandOf(b.t, b.Program, args...)
	cmd.Env = append(cmd.Env, "EVALBROKER_BROKER="+b.Clients, "EVALBROKER_EVENTS="+b.Events, "EVALBROKER_URL="+b.URL)
	return cmd
}

// Run runs a command against this broker, to its end.
func (b *Broker) Run(args ...string) Result {
	b.t.Helper()
	return Start(b.t, b.Command(args...)).Wait()
}

// StartWorker starts `evalbroker worker`, and waits until the broker has it. The
// payload of each job is a shell script, unless flags has "--" and a command.
// Workers of one name share a work folder, as a restarted worker does.
func (b *Broker) StartWorker(name string, flags ...string) *Process {
	b.t.Helper()
	args := append([]string{"worker", "--broker", b.Workers, "--name", name, "--work-dir", filepath.Join(b.workDirs, url.PathEscape(name))}, flags...)
	if !slices.Contains(flags, "--") {
		args = append(args, "--", "sh", "-c")
	}
	before := b.joinedAt(name)
	p := Start(b.t, b.Command(args...))
	Eventually(b.t, "worker "+name+" to join", func() bool {
		if p.Exited() {
			b.t.Fatalf("worker %s exited: %s", name, p.Stderr())
		}
		return b.joinedAt(name).After(before)
	})
	return p
}

// joinedAt is zero unless a worker with the name is connected.
func (b *Broker) joinedAt(name string) (latest time.Time) {
	workers, _ := b.API().WorkersNamed(Context(b.t), name) // An unknown name is an error.
	for _, w := range workers {
		if w.DepartedAt.IsZero() && w.JoinedAt.After(latest) {
			latest = w.JoinedAt
		}
	}
	return latest
}

// API returns a client of the HTTP API.
func (b *Broker) API() *api.Client { return &api.Client{URLs: []string{b.URL}, Token: b.Token} }

// Client returns a client that lasts as long as the test.
func (b *Broker) Client() *client.Client {
	b.t.Helper()
	c, err := client.New(client.Config{Brokers: []string{b.Clients}, Detached: true})
	must(b.t, err)
	b.t.Cleanup(c.Close)
	return c
}

// Context ends with the test, or after [Patience].
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Stat returns one of the broker's counters, such as worker-count.
func (b *Broker) Stat(name string) string {
	b.t.Helper()
	if b.stats == nil {
		b.stats = b.Client()
	}
	stats, err := b.stats.Stats(Context(b.t))
	must(b.t, err)
	for _, stat := range stats {
		if stat.Name == name {
			return stat.Value
		}
	}
	b.t.Fatalf("the broker has no counter %s", name)
	return ""
}

// AwaitStat waits until a counter has a value.
func (b *Broker) AwaitStat(name string, value int) {
	b.t.Helper()
	Eventually(b.t, fmt.Sprint(name, " to be ", value), func() bool { return b.Stat(name) == fmt.Sprint(value) })
}
