package admin

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/config"
)

const bearer = "Authorization: Bearer s3cret"

func withToken(cfg *config.Config) { cfg.HTTP.Token = "s3cret" }

func TestEveryRouteIsGuarded(t *testing.T) {
	probes := []string{"GET /healthz", "GET /leader"}
	sessions := []string{"POST /api/v1/session", "DELETE /api/v1/session"}
	open, locked := start(t, nil), start(t, withToken)
	for _, rt := range locked.routes() {
		request := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(rt.pattern, "1")
		if slices.Contains(probes, request) {
			continue
		}
		for _, r := range []rig{open, locked} {
			r.expect(403, "http.hosts", request, "", bearer, "Host: rebound.example")
			r.expect(403, "may not use", request, "", bearer, "Origin: https://other.example")
			r.expect(403, "may not use", request, "", bearer, "Sec-Fetch-Site: cross-site")
		}
		if !slices.Contains(sessions, request) {
			locked.expect(401, "http.token", request, "")
			locked.expect(401, "http.token", request, "", bearer+"x")
		}
	}
	if n := open.loop.changes.Load() + locked.loop.changes.Load(); n != 0 {
		t.Errorf("%d changes reached the loop", n)
	}
	locked.expect(200, "leading", "GET /healthz", "", "Host: balancer.example")
	locked.expect(503, "standby", "GET /leader", "", "Host: balancer.example")
	locked.expect(200, "samples", "GET /api/v1/history", "", "Authorization: bearer s3cret")
	locked.expect(200, "<html", "GET /", "", "Sec-Fetch-Site: cross-site")
	locked.expect(403, "http.hosts", "GET /", "", "Host: rebound.example")
}

func TestHostsAndOrigins(t *testing.T) {
	r := start(t, func(cfg *config.Config) { cfg.HTTP.Hosts = []string{"Broker.example", "proxy.example:8443"} })
	for status, cases := range map[int][][]string{
		200: {
			{"Host: localhost:9659"}, {"Host: LOCALHOST."}, {"Host: [::1]:9659"}, {"Host: 192.0.2.7"},
			{"Host: broker.example:9659"}, {"Host: proxy.example"},
			{"Origin: " + r.URL(), "Sec-Fetch-Site: same-origin"}, {"Sec-Fetch-Site: none"},
			{"Host: broker.example:9659", "Origin: http://broker.example:9659"},
			{"Origin: https://broker.example"}, {"Origin: https://proxy.example:8443"},
		},
		403: {
			{"Host: localhost.other.example"}, {"Host: 127.0.0.1.other.example"}, {"Host: notbroker.example"},
			{"Host: rebound.example:9659", "Origin: http://rebound.example:9659", "Sec-Fetch-Site: same-origin"},
			{"Origin: null"}, {"Origin: http://127.0.0.1:1"}, {"Origin: http://broker.example:8080"},
			{"Origin: https://proxy.example"}, {"Sec-Fetch-Site: same-site"},
		},
	} {
		for _, headers := range cases {
			r.expect(status, "", "GET /api/v1/history", "", headers...)
		}
	}
}

func TestEveryAnswerIsProtected(t *testing.T) {
	r := start(t, withToken)
	for _, request := range []string{"GET /", "GET /healthz", "GET /api/v1/jobs", "GET /none", "PUT /api/v1/jobs"} {
		h := r.call(request, "").header
		policy := h.Get("Content-Security-Policy")
		if !strings.Contains(policy, "default-src 'none'") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") ||
			h.Get("X-Content-Type-Options") != "nosniff" || h.Get("Access-Control-Allow-Origin") != "" {
			t.Errorf("%s has the headers %v", request, h)
		}
	}
}
