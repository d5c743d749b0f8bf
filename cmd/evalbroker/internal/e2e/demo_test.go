package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func expectEmptyFolder(t *testing.T, dir string) {
	t.Helper()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("the demo left %v, %v", left, err)
	}
}

func TestDemoMovesAJobFromAKilledWorker(t *testing.T) {
	t.Parallel()
	cmd := Command(t, "demo")
	cmd.Env = append(cmd.Env, "EVALBROKER_STORE_ENGINE=of-the-user") // It must not reach the demo's broker.
	got := Start(t, cmd).Wait()
	moved := regexp.MustCompile(`(?s)at (tcp://\S+)\. .*kill -9 (c-\d).*checked: exam.c succeeded, "3 of 3 tests passed on (c-\d)"`).
		FindStringSubmatch(got.Stdout)
	if got.Code != 0 || moved == nil || moved[2] == moved[3] {
		t.Fatalf("got %+v", got)
	}
	if Listening(moved[1]) {
		t.Error("the demo's broker still runs")
	}
	expectEmptyFolder(t, cmd.Dir)
}

func TestDemoServesABusyFleet(t *testing.T) {
	t.Parallel()
	cmd := Command(t, "demo", "--serve")
	p := Start(t, cmd)
	Eventually(t, "the dashboard's URL", func() bool { return strings.Contains(p.Stdout(), "http://") || p.Exited() })
	url := regexp.MustCompile(`http://\S+`).FindString(p.Stdout())
	broker := api.Client{URLs: []string{url}}
	Eventually(t, "a success, and jobs of three tenants", func() bool {
		tenants, succeeded := map[string]bool{}, false
		for job, err := range broker.Jobs(t.Context(), api.Filter{}) {
			must(t, err)
			tenants[job.Tenant], succeeded = true, succeeded || job.State == protocol.Succeeded
		}
		return succeeded && len(tenants) >= 3
	})
	clients := regexp.MustCompile(`EVALBROKER_BROKER=(\S+)`).FindStringSubmatch(p.Stdout())[1]
	own := Command(t, "submit", "--broker", clients, "--header", "env=c", "--priority", "100", "--wait", "--", "main.c")
	if got := Start(t, own).Wait(); got.Code != 0 || !strings.HasPrefix(got.Stdout, "3 of 3 tests passed") {
		t.Errorf("the manual's first job: %+v", got)
	}
	if got := p.Stop(); got.Code != 0 || Listening(url) {
		t.Errorf("after SIGTERM: %+v, and the broker listens: %t", got, Listening(url))
	}
	expectEmptyFolder(t, cmd.Dir)
}
