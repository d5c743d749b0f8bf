package e2e

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

type composeService struct {
	Build       string
	Command     []string
	Environment map[string]string
	Ports       []string
	Healthcheck struct{ Test []string }
}

// composeServices reads docker-compose.yml with each variable at its default.
func composeServices(t *testing.T, replacements ...string) map[string]composeService {
	data, err := os.ReadFile("../../../../docker-compose.yml")
	must(t, err)
	text := regexp.MustCompile(`\$\{\w+:-(\w*)\}`).ReplaceAllString(string(data), "$1")
	var file struct{ Services map[string]composeService }
	must(t, yaml.Unmarshal([]byte(strings.NewReplacer(append(replacements, "$$", "$")...).Replace(text)), &file))
	return file.Services
}

func (s composeService) command(t *testing.T, args ...string) *exec.Cmd {
	cmd := Command(t, args...)
	for name, value := range s.Environment {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	return cmd
}

func TestComposeSettingsAreValidAndItsPortsOnLoopback(t *testing.T) {
	t.Parallel()
	brokers := 0
	for name, service := range composeServices(t) {
		for _, port := range service.Ports {
			if !strings.HasPrefix(port, "127.0.0.1:") {
				t.Errorf("%s publishes %s", name, port)
			}
		}
		if service.Build != "" && service.Command[0] == "serve" {
			brokers++
			if r := Start(t, service.command(t, "config", "check")).Wait(); r.Code != 0 || strings.Contains(r.Stderr, "ignored") {
				t.Errorf("%s: %+v", name, r)
			}
		}
	}
	if brokers != 3 {
		t.Errorf("checked %d brokers, want 3", brokers)
	}
}

// TestComposeRunsJobs runs the default services as plain processes, moved to loopback.
func TestComposeRunsJobs(t *testing.T) {
	t.Parallel()
	b := NewBroker(t, "")
	services := composeServices(t, "tcp://broker:9657", b.Workers, "tcp://broker:9660", b.Events)
	broker := services["broker"]
	serve := broker.command(t, broker.Command...)
	serve.Env = append(serve.Env, b.Env...)
	Start(t, serve)
	start := func(name string) *Process { return Start(t, services[name].command(t, services[name].Command...)) }
	monitor := start("monitor")
	start("factor-worker")
	start("hash-worker")
	b.AwaitStat("worker-count", 2)

	if r := Start(t, broker.command(t, append(broker.Healthcheck.Test[2:], "--url", b.URL)...)).Wait(); r.Code != 0 {
		t.Errorf("the health check: %+v", r)
	}
	if r := b.Run("submit", "--header", "env=factor", "--wait", "--", "1001"); r.Stdout != "1001: 7 11 13\n" {
		t.Errorf("factor: %+v", r)
	}
	// Events are not stored, and nothing tells when the monitor has subscribed.
	Eventually(t, "the monitor to show progress", func() bool {
		r := b.Run("submit", "--header", "env=hash", "--wait", "--", "$(x)")
		if !strings.HasPrefix(r.Stdout, fmt.Sprintf("%x", sha256.Sum256([]byte("$(x)")))) {
			t.Fatalf("hash: %+v", r)
		}
		return strings.Contains(monitor.Stdout(), "STARTED")
	})
}
