package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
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
