package admin

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/core"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol/api"
)

const (
	sessionLength = 12 * time.Hour
	// mostSignOuts bounds the sessions that are ended one by one. Past it, signing out ends all those of the token.
	mostSignOuts = 10_000
)

// A session is one sign-in. Its cookie is signed with the token, so it outlasts a restart or a
// takeover, and ends with the token. Only its end is stored.
type session struct {
	id      string
	token   string // the name
	expires time.Time
}

// bound returns a context that ends with the session, if there is one.
func (s session) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	if s.id == "" {
		return context.WithCancel(ctx)
	}
	return context.WithDeadline(ctx, s.expires)
}

// signOuts has an ID or a token's name for each sign-out. Its sessions that expire by that time have ended.
type signOuts map[string]time.Time

const allOfToken = "token "

func (o signOuts) has(s session) bool {
	return s.id != "" && !(o[s.id].Before(s.expires) && o[allOfToken+s.token].Before(s.expires))
}

func (o signOuts) add(s session, now time.Time) (key string, until time.Time) {
	maps.DeleteFunc(o, func(_ string, until time.Time) bool { return until.Before(now) })
	if key, until = s.id, s.expires; len(o) >= mostSignOuts {
		key, until = allOfToken+s.token, now.Add(sessionLength)
	}
	o[key] = until
	return key, until
}

// AddSignOuts takes those of the store, before a term as the leader begins.
func (s *Server) AddSignOuts(stored map[string]time.Time) {
	s.access.mu.Lock()
	defer s.access.mu.Unlock()
	maps.Copy(s.access.signOuts, stored)
	s.access.endRevoked()
}

// sessionScope names the store that keeps a broker's sign-outs. The memory engine forgets
// them at a restart, so that must end every session.
func sessionScope(store config.Store) string {
	switch store.Engine {
	case config.EngineMemory:
		return rand.Text()
	case config.EngineDisk:
		path, _ := filepath.Abs(store.Path)
		return path
	}
	return store.Engine
}

// cookieName has the port, since a browser keeps one set of cookies for all the ports of a host.
func cookieName(r *http.Request) string {
	return strings.TrimSuffix("evalbroker_session_"+(&url.URL{Host: r.Host}).Port(), "_")
}

func (a *access) cookie(r *http.Request, t config.Token, s session) string {
	mac := hmac.New(sha256.New, []byte(t.Token))
	fmt.Fprintf(mac, "%q until %d", []string{a.scope, cookieName(r), t.Name, t.Role, t.Tenant, s.id}, s.expires.Unix())
	return fmt.Sprintf("%d.%s.%x", s.expires.Unix(), s.id, mac.Sum(nil))
}

// signedIn returns the caller that a request's cookie stands for. It needs mu.
func (a *access) signedIn(r *http.Request) (caller, bool) {
	for _, cookie := range r.CookiesNamed(cookieName(r)) {
		expiry, rest, _ := strings.Cut(cookie.Value, ".")
		id, _, _ := strings.Cut(rest, ".")
		seconds, _ := strconv.ParseInt(expiry, 10, 64)
		for _, t := range a.tokens {
			s := session{id, t.Name, time.Unix(seconds, 0)}
			if id != "" && time.Now().Before(s.expires) && !a.signOuts.has(s) && hmac.Equal([]byte(cookie.Value), []byte(a.cookie(r, t, s))) {
				return caller{t, s}, true
			}
		}
	}
	return caller{}, false
}

func (a *access) signIn(w http.ResponseWriter, r *http.Request, token string) (config.Token, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.tokens) == 0 {
		return config.Token{Role: config.RoleAdmin}, nil
	}
	t, err := a.lookUp(w, r, token)
	if err == nil {
		setCookie(w, r, a.cookie(r, t, session{id: rand.Text(), expires: time.Now().Add(sessionLength)}), int(sessionLength.Seconds()))
	}
	return t, err
}

// signOut ends the request's session, and returns what to store. The key is empty if there was none.
func (a *access) signOut(r *http.Request) (c caller, key string, until time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	c, signedIn := a.signedIn(r)
	if signedIn {
		key, until = a.signOuts.add(c.session, time.Now())
		a.endRevoked()
	}
	return c, key, until
}

func sessionOf(t config.Token) api.Session {
	return api.Session{Time: time.Now().UTC(), Name: t.Name, Role: t.Role, Tenant: t.Tenant}
}

func showSession(r *http.Request) (api.Session, error) {
	return sessionOf(callerOf(r.Context()).Token), nil
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request) error {
	var body struct {
		Token string `json:"token"`
	}
	r.Body = io.NopCloser(io.LimitReader(r.Body, maxHeaderBytes)) // Anyone may send this, and a token fits in a header.
	if err := decode(r, &body); err != nil {
		return err
	}
	t, err := s.access.signIn(w, r, body.Token)
	if err != nil {
		return err
	}
	s.log.Info().Func(caller{Token: t}.logName).Str("from", r.RemoteAddr).Msg("signed in")
	return writeJSON(w, http.StatusOK, sessionOf(t))
}

// signOut succeeds on a standby and with a failing store too, since the session has ended here.
func (s *Server) signOut(w http.ResponseWriter, r *http.Request) error {
	if c, key, until := s.access.signOut(r); key != "" {
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		err := s.loop.Change(ctx, func(c *core.Core) error { c.SignOut(key, until); return nil })
		s.log.Info().Func(c.logName).Str("from", r.RemoteAddr).AnErr("not_stored", err).Msg("signed out")
	}
	setCookie(w, r, "", -1)
	return writeJSON(w, http.StatusOK, struct{}{})
}

// setCookie gives no path, so the browser keeps the cookie to the API's own,
// whatever prefix a proxy has put before it.
func setCookie(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: cookieName(r), Value: value, MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:"),
	})
}
