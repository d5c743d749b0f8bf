package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestServeStartsAsTheReCodExBrokerDoes(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"with -c": syscall.SIGTERM, "in its folder": syscall.SIGINT} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			logFile := filepath.Join(t.TempDir(), "broker")
			b := NewBroker(t, fmt.Sprintf("logger: {file: %q}\nnotifier: {password: hush}\nworkers: {prot: 1}", logFile))
			cmd := Command(t, "-c", b.ConfigFile)
			if name == "in its folder" {
				cmd.Args, cmd.Dir = cmd.Args[:1], filepath.Dir(b.ConfigFile)
			}
			socket := fmt.Sprint("@evalbroker-test-", FreePort(t))
			systemd, err := net.ListenPacket("unixgram", socket)
			must(t, err)
			defer systemd.Close()
			must(t, systemd.SetDeadline(time.Now().Add(Patience)))
			cmd.Env = append(append(cmd.Env, b.Env...), "NOTIFY_SOCKET="+socket)
			p := Start(t, cmd)

			state := make([]byte, 64)
			n, _, err := systemd.ReadFrom(state)
			if string(state[:max(n, 0)]) != "READY=1" || !Listening(b.Clients) || !Listening(b.Workers) {
				t.Fatalf("systemd got %q, %v, or got it before the ports were open", state, err)
			}
			p.Signal(signal)
			result := p.Wait()
			data, err := os.ReadFile(logFile + ".log")
			must(t, err)
			for line := range strings.Lines(string(data)) {
				if !json.Valid([]byte(line)) {
					t.Errorf("the file has a line that is not JSON: %s", line)
				}
			}
			for _, log := range []string{result.Stderr, string(data)} {
				if result.Code != 0 || strings.Contains(log, "hush") || !strings.Contains(log, b.Clients) ||
					!strings.Contains(log, "workers.prot: unknown key") || !strings.Contains(log, "evalbroker stopped") {
					t.Errorf("exit %d, and the log:\n%s", result.Code, log)
				}
			}
		})
	}
}

func TestServeNamesWhyItCannotStart(t *testing.T) {
	t.Parallel()
	b := NewBroker(t, "workers: {max_liveness: none}")
	b.Launch()
	if r := b.Wait(); r.Code != 1 || !strings.Contains(r.Stderr, b.ConfigFile+": workers.max_liveness: ") {
		t.Errorf("a wrong value: %+v", r)
	}

	logFile := filepath.Join(t.TempDir(), "broker")
	b = NewBroker(t, fmt.Sprintf("logger: {file: %q}", logFile))
	taken, err := net.Listen("tcp", strings.TrimPrefix(b.Clients, "tcp://"))
	must(t, err)
	defer taken.Close()
	b.Launch()
	r := b.Wait()
	if r.Code != 1 || strings.Count(r.Stderr, "already in use") != 1 || !strings.Contains(r.Stderr, "clients") {
		t.Errorf("a port in use: %+v", r)
	}
	if data, err := os.ReadFile(logFile + ".log"); !strings.Contains(string(data), "already in use") {
		t.Errorf("the log file has %q, %v", data, err)
	}
}

func TestServeOutlivesTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	b := NewBroker(t, "")
	reader, writer, err := os.Pipe()
	must(t, err)
	must(t, reader.Close())
	defer writer.Close()
	cmd := Command(t, "serve", "-c", b.ConfigFile)
	cmd.Env, cmd.Stderr = append(cmd.Env, b.Env...), writer
	must(t, cmd.Start())
	defer cmd.Process.Kill() //nolint:errcheck // It has exited, unless the test failed.
	b.AwaitStat("worker-count", 0)
	must(t, cmd.Process.Signal(syscall.SIGTERM))
	must(t, cmd.Wait())
}

func TestHangupReopensTheLogAndTheBrokerGoesOn(t *testing.T) {
	t.Parallel()
	logFile := filepath.Join(t.TempDir(), "broker")
	b := StartBroker(t, fmt.Sprintf("logger: {file: %q}", logFile))
	logged := func(text string) func() bool {
		return func() bool {
			data, _ := os.ReadFile(logFile + ".log") // It is missing for a while.
			return strings.Contains(string(data), text)
		}
	}
	Eventually(t, "the first line", logged("evalbroker started"))
	for _, moved := range []string{".1", ".2"} {
		must(t, os.Rename(logFile+".log", logFile+moved))
		b.Signal(syscall.SIGHUP)
		Eventually(t, "a new log file", logged("settings reloaded"))
		b.AwaitStat("worker-count", 0)
	}
	if r := b.Stop(); r.Code != 0 || !logged("evalbroker stopped")() {
		t.Errorf("%+v", r)
	}
}

func TestCommandsRunBesideServicesOfTheirName(t *testing.T) {
	t.Parallel()
	var services []string
	for _, service := range []string{"", "_HTTP", "_WORKERS", "_CLIENTS", "_EVENTS", "_MONITOR", "_WEBSOCKET", "_STORE", "_BROKER"} {
		for name, value := range map[string]string{"_PORT": "tcp://127.0.0.1:80", "_SERVICE_HOST": "127.0.0.1", "_SERVICE_PORT": "80"} {
			services = append(services, "EVALBROKER"+service+name+"="+value)
		}
	}
	b := NewBroker(t, "")
	b.Env = slices.Concat(services, b.Env) // The test's own ports win.
	b.Start()
	b.StartWorker("w")
	for _, args := range [][]string{{"config", "check"}, {"status"}, {"submit", "--wait", "--", "true"}} {
		cmd := b.Command(args...)
		cmd.Env = append(cmd.Env, services...)
		if r := Start(t, cmd).Wait(); r.Code != 0 || strings.Contains(r.Stderr+b.Stderr(), "unknown variable") {
			t.Errorf("%q: %+v", args, r)
		}
	}
}
