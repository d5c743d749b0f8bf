package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"
)

// A site is two brokers on one database behind deploy/haproxy.cfg. Each has a loopback
// address of its own and the same ports, as on three hosts.
type site struct {
	t        testing.TB
	frontend *Frontend
	proxy    *Broker // only its addresses are of use
	a, b     *Broker
}

// longLease outlasts a test, so that no busy machine deposes a broker.
const longLease = "EVALBROKER_STORE_LEASE=10m"

// startSite returns when a leads. Each broker has its own way to the database.
func startSite(t testing.TB, yaml, databaseOfA, databaseOfB string) *site {
	t.Helper()
	s := &site{t: t, frontend: StartFrontend(t)}
	s.proxy = NewBroker(t, yaml+s.frontend.YAML())
	filesPort := fmt.Sprint("FILES_PORT=", FreePort(t))
	s.proxy.Env = append(s.proxy.Env, "EVALBROKER_"+filesPort)
	s.a, s.b = s.brokerAt("127.0.0.2", databaseOfA), s.brokerAt("127.0.0.3", databaseOfB)
	path, err := exec.LookPath("haproxy")
	if err != nil {
		path = "/usr/sbin/haproxy" // which is not on a plain user's PATH
	}
	cmd := exec.Command(path, "-db", "-f", "../../../../deploy/haproxy.cfg")
	if _, err := exec.LookPath(path); err != nil {
		t.Fatalf("these tests need HAProxy; install the haproxy package: %v", err)
	}
	cmd.Env = []string{"BROKER_A=127.0.0.2", "BROKER_B=127.0.0.3", filesPort}
	for name, address := range map[string]string{"WORKERS": s.proxy.Workers, "CLIENTS": s.proxy.Clients, "HTTP": s.proxy.URL, "EVENTS": s.proxy.Events} {
		u, err := url.Parse(address)
		must(t, err)
		cmd.Env = append(cmd.Env, fmt.Sprintf("%s_PORT=%s", name, u.Port()))
	}
	Start(t, cmd)
	s.a.Launch()
	s.awaitLeader(s.a)
	return s
}

func (s *site) brokerAt(host, database string) *Broker {
	b := *s.proxy
	b.Env = strings.Split(strings.ReplaceAll(strings.Join(b.Env, "\n"), "=127.0.0.1", "="+host), "\n")
	for _, address := range []*string{&b.Clients, &b.Workers, &b.Events, &b.URL} {
		*address = strings.Replace(*address, "127.0.0.1", host, 1)
	}
	return onPostgres(&b, database)
}

func onPostgres(b *Broker, database string, env ...string) *Broker {
	b.Env = slices.Concat(b.Env, env, []string{"EVALBROKER_STORE_ENGINE=postgres", "EVALBROKER_STORE_URL=" + database})
	return b
}

func launchStandby(t testing.TB, b *Broker) {
	t.Helper()
	b.Launch()
	awaitLogged(t, b, "standing by")
}

func awaitLead(t testing.TB, b *Broker) {
	t.Helper()
	Eventually(t, b.URL+" to lead", func() bool { return leads(b) })
}

// awaitLeader waits until b leads, and HAProxy follows it.
func (s *site) awaitLeader(b *Broker) {
	s.t.Helper()
	awaitLead(s.t, b)
	awaitLead(s.t, s.proxy)
}

// healthOf returns an HTTP status, or 0 if there is no quick answer.
func healthOf(b *Broker, path string) int {
	client := http.Client{Timeout: 500 * time.Millisecond, Transport: &http.Transport{DisableKeepAlives: true}}
	answer, err := client.Get(b.URL + path)
	if err != nil {
		return 0
	}
	defer answer.Body.Close()
	return answer.StatusCode
}

func leads(b *Broker) bool { return healthOf(b, "/leader") == http.StatusOK }

// awaitStandby waits until b is healthy, does not lead, and has closed its ZeroMQ ports.
func awaitStandby(t testing.TB, b *Broker) {
	t.Helper()
	Eventually(t, b.URL+" to stand by", func() bool {
		return healthOf(b, "/healthz") == http.StatusOK && healthOf(b, "/leader") == http.StatusServiceUnavailable &&
			!Listening(b.Clients) && !Listening(b.Workers) && !Listening(b.Events)
	})
}

func awaitLogged(t testing.TB, b *Broker, text string) {
	t.Helper()
	Eventually(t, "the log to say "+text, func() bool { return strings.Contains(b.Stderr(), text) })
}

// awaitRejection waits until a job that is sent to an address is rejected for a cause.
func awaitRejection(t testing.TB, address string, causes ...string) {
	t.Helper()
	Eventually(t, fmt.Sprintf("a reject for %q", causes), func() bool {
		reason, _ := evalOnce(address, examJob("probe", "none"), time.Second)
		for _, cause := range causes {
			if !strings.Contains(reason, cause) {
				return false
			}
		}
		return true
	})
}
