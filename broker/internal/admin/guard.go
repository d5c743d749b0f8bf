package admin

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/evalbroker/evalbroker/config"
)

// A guard keeps other sites' pages away. Without a token, all that keeps
// another site's page from a broker on loopback is the Host and the Origin.
type guard struct {
	names   []string // that a Host may give, without ports
	origins []string // http.hosts as written, for a proxy that rewrites Host

	// Whoever answers for the machine's name on its network could rebind it, which only a token makes harmless.
	machine string
	tokens  atomic.Bool
}

func newGuard(cfg config.HTTP) *guard {
	g := &guard{names: []string{"localhost", hostName(cfg.Address)}}
	if name, err := os.Hostname(); err == nil {
		g.machine = hostName(name)
	}
	g.tokens.Store(len(cfg.AllTokens()) > 0)
	for _, host := range cfg.Hosts {
		g.names = append(g.names, hostName(host))
		g.origins = append(g.origins, strings.ToLower(host))
	}
	return g
}

func hostName(host string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: host}).Hostname(), "."))
}

func (g *guard) admit(r *http.Request, traits trait) error {
	if traits&probe != 0 {
		return nil
	}
	if err := g.checkHost(r); err != nil {
		return err
	}
	return g.checkOrigin(r)
}

// checkHost defeats DNS rebinding, which needs a name: an IP address is always safe.
func (g *guard) checkHost(r *http.Request) error {
	name := hostName(r.Host)
	if _, err := netip.ParseAddr(name); err == nil || r.Host == "" || slices.Contains(g.names, name) || name == g.machine && g.tokens.Load() {
		return nil
	}
	return httpError(http.StatusForbidden, "the broker does not know itself as %.200q; add that name to http.hosts", name)
}

// checkOrigin covers reads too, unlike [http.CrossOriginProtection]: a backup is costly even unread.
func (g *guard) checkOrigin(r *http.Request) error {
	site, origin := r.Header.Get("Sec-Fetch-Site"), r.Header.Get("Origin")
	if site == "cross-site" || site == "same-site" {
		return httpError(http.StatusForbidden, "another site's page may not use the broker")
	}
	if origin == "" {
		return nil
	}
	if u, err := url.Parse(strings.ToLower(origin)); err == nil && u.Host != "" {
		if u.Host == strings.ToLower(r.Host) || slices.Contains(g.origins, u.Host) {
			return nil
		}
	}
	return httpError(http.StatusForbidden, "a page from %.200q may not use the broker; if that is its proxy, add the host and port to http.hosts", origin)
}

// protect sets the headers of every answer. The dashboard lets its pages load their own files.
func protect(h http.Header) {
	h.Set("Content-Security-Policy", "default-src 'none'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("X-Frame-Options", "DENY")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cache-Control", "no-store")
}
