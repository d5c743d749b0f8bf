package admin

import (
	"context"
	"crypto/sha256"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
)

// A caller is whoever made a request. On a broker with no tokens, it is an admin with no name.
type caller struct {
	config.Token
	session session // the zero value unless it came with a cookie
}

type callerKey struct{}

// callerOf returns who made the request that ctx belongs to. It is the zero value on a public route.
func callerOf(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

func (c caller) logName(line *zerolog.Event) {
	if c.Name != "" {
		line.Str("by", c.Name)
	}
}

func (c caller) may(traits trait) bool {
	switch c.Role {
	case config.RoleViewer:
		return traits&viewers != 0
	case config.RoleSubmitter:
		return traits&submitters != 0
	}
	return c.Role == config.RoleAdmin
}

// A digest stands for a token, so that the time of a lookup says nothing about the token.
type digest = [sha256.Size]byte

func digestOf(token string) digest { return sha256.Sum256([]byte(strings.TrimSpace(token))) }

// access knows the tokens, the sessions that have ended, and the requests that are being served.
type access struct {
	scope   string // sets this broker's cookies apart from those of another with the same tokens
	guesses *throttle

	mu       sync.Mutex
	tokens   map[digest]config.Token
	signOuts signOuts
	serving  map[*caller]context.CancelFunc
}

func newAccess(cfg config.Config, log zerolog.Logger) *access {
	a := &access{scope: sessionScope(cfg.Store), guesses: newThrottle(log), signOuts: signOuts{}, serving: map[*caller]context.CancelFunc{}}
	a.setTokens(cfg.HTTP)
	return a
}

// SetTokens replaces the tokens. The sessions and the open requests of a token end if it is
// gone, or has another name, role or tenant. All others go on.
func (s *Server) SetTokens(cfg config.HTTP) { s.access.setTokens(cfg) }

func (a *access) setTokens(cfg config.HTTP) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.tokens = map[digest]config.Token{}
	for _, t := range cfg.AllTokens() {
		a.tokens[digestOf(t.Token)] = t
	}
	a.endRevoked()
}

// endRevoked needs mu.
func (a *access) endRevoked() {
	for c, end := range a.serving {
		if c.Name == "" && len(a.tokens) == 0 {
			continue
		}
		if a.tokens[digestOf(c.Token.Token)] != c.Token || a.signOuts.has(c.session) {
			end()
		}
	}
}

// admit gives a request its caller, and a context that ends if that is revoked. Call done in any case.
func (a *access) admit(w http.ResponseWriter, r *http.Request, traits trait) (_ *http.Request, done func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c, err := a.identify(w, r)
	if err != nil {
		return r, func() {}, err
	}
	if !c.may(traits) {
		err = httpError(http.StatusForbidden, "the token %q has the role %s, which may not use %s", c.Name, c.Role, r.Pattern)
	}
	ctx, end := c.session.bound(context.WithValue(r.Context(), callerKey{}, c))
	a.serving[&c] = end
	return r.WithContext(ctx), func() {
		end()
		a.mu.Lock()
		defer a.mu.Unlock()
		delete(a.serving, &c)
	}, err
}

// identify needs mu.
func (a *access) identify(w http.ResponseWriter, r *http.Request) (caller, error) {
	if len(a.tokens) == 0 {
		return caller{Token: config.Token{Role: config.RoleAdmin}}, nil
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		t, err := a.lookUp(w, r, token)
		return caller{Token: t}, err
	}
	if c, signedIn := a.signedIn(r); signedIn {
		return c, nil
	}
	return caller{}, httpError(http.StatusUnauthorized, "this needs the broker's http.token or one of http.tokens, as a Bearer token or by signing in")
}

// lookUp refuses even a right token from an address that has guessed too often, or the
// guessing could go on. It needs mu.
func (a *access) lookUp(w http.ResponseWriter, r *http.Request, token string) (config.Token, error) {
	sum, now := digestOf(token), time.Now()
	if wait := a.guesses.wait(r.RemoteAddr, now); wait > 0 {
		return config.Token{}, tooManyGuesses(w, wait)
	}
	t, known := a.tokens[sum]
	if !known {
		a.guesses.count(r.RemoteAddr, sum, now)
		return t, httpError(http.StatusUnauthorized, "that is not the broker's http.token, nor one of http.tokens")
	}
	return t, nil
}
