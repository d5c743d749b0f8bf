package admin

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

const whoAmI = "GET /api/v1/session"

// signIn returns the header that sends the new session's cookie.
func (r rig) signIn(token string, headers ...string) string {
	r.t.Helper()
	cookie, err := http.ParseSetCookie(r.expect(200, "role", "POST /api/v1/session", `{"token": "`+token+`"}`, headers...).header.Get("Set-Cookie"))
	if err != nil || !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || cookie.Secure || strings.Contains(cookie.Value, token) {
		r.t.Fatalf("the cookie is %v, %v", cookie, err)
	}
	return "Cookie: " + cookie.Name + "=" + cookie.Value
}

// watch opens an event stream, which ends with the test at the latest.
func (r rig) watch(header string) io.Reader {
	r.t.Helper()
	r.loop.leading.Store(true)
	req, _ := http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.URL()+"/api/v1/events", nil)
	key, value, _ := strings.Cut(header, ": ")
	req.Header.Set(key, value)
	resp, err := http.DefaultTransport.RoundTrip(req)
	if err != nil || resp.StatusCode != http.StatusOK {
		r.t.Fatal(resp, err)
	}
	r.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp.Body
}

func ends(t *testing.T, stream io.Reader) {
	t.Helper()
	if _, err := io.ReadAll(stream); err != nil {
		t.Error(err)
	}
}

func TestACookieCannotBeAltered(t *testing.T) {
	r := start(t, withToken)
	if got := r.expect(401, "not the broker's", "POST /api/v1/session", `{"token": ""}`); got.header.Get("Set-Cookie") != "" {
		t.Error("a wrong token got a cookie")
	}
	cookie := r.signIn("s3cret")
	r.expect(200, `"role":"admin"`, whoAmI, "", cookie)
	name, value, _ := strings.Cut(cookie, "=")
	_, signed, _ := strings.Cut(value, ".")
	at, _ := url.Parse(r.URL())
	expired := r.access.cookie(&http.Request{Host: at.Host}, config.HTTP{Token: "s3cret"}.AllTokens()[0], session{id: "x", expires: time.Now()})
	for _, value := range []string{"", "s3cret", fmt.Sprint(time.Now().AddDate(1, 0, 0).Unix(), ".", signed), expired} {
		r.expect(401, "", whoAmI, "", name+"="+value)
	}
}

func TestSigningOutEndsOneSession(t *testing.T) {
	r := start(t, withToken)
	leaving, staying := r.signIn("s3cret"), r.signIn("s3cret")
	stream := r.watch(leaving)
	behindTLS := "Origin: " + strings.Replace(r.URL(), "http:", "https:", 1)
	if got := r.expect(200, "", "DELETE /api/v1/session", "", leaving, behindTLS).header.Get("Set-Cookie"); !strings.Contains(got, "Max-Age=0") || !strings.Contains(got, "Secure") {
		t.Errorf("signing out set %q", got)
	}
	ends(t, stream)
	r.expect(401, "", "GET /api/v1/backup", "", leaving)
	r.expect(200, "", whoAmI, "", staying)
}

func TestSignOutsAreBounded(t *testing.T) {
	now, ended := time.Now(), signOuts{}
	for i := range mostSignOuts {
		ended[fmt.Sprint(i)] = now.Add(time.Hour)
	}
	one, sibling, other := session{"a", "ta", now.Add(time.Hour)}, session{"b", "ta", now.Add(time.Hour)}, session{"c", "app", now.Add(time.Hour)}
	ended.add(one, now)
	ended.add(sibling, now)
	if later := (session{"d", "ta", now.Add(sessionLength + time.Second)}); len(ended) != mostSignOuts+1 || !ended.has(one) || !ended.has(sibling) || ended.has(other) || ended.has(later) {
		t.Errorf("%d are kept, and the wrong sessions have ended", len(ended))
	}
	if ended.add(other, now.Add(2*sessionLength)); len(ended) != 1 {
		t.Errorf("%d are kept after they have expired", len(ended))
	}
}

func TestBrokersShareACookieOnlyWithTheirStore(t *testing.T) {
	at := func(engine, path string) rig {
		return start(t, func(cfg *config.Config) { withToken(cfg); cfg.Store.Engine, cfg.Store.Path = engine, path })
	}
	a, b := at(config.EngineDisk, "a"), at(config.EngineDisk, "b")
	nameA, _, _ := strings.Cut(a.signIn("s3cret"), "=")
	if nameB, _, _ := strings.Cut(b.signIn("s3cret"), "="); nameA == nameB {
		t.Errorf("a browser would keep only one %s", nameA)
	}
	const proxy = "Host: localhost"
	b.expect(401, "", whoAmI, "", proxy, a.signIn("s3cret", proxy))
	at(config.EngineDisk, "a").expect(200, "", whoAmI, "", proxy, a.signIn("s3cret", proxy))
	at(config.EnginePostgres, "a").expect(200, "", whoAmI, "", proxy, at(config.EnginePostgres, "b").signIn("s3cret", proxy))
	at(config.EngineMemory, "").expect(401, "", whoAmI, "", proxy, at(config.EngineMemory, "").signIn("s3cret", proxy))
}

func TestNewTokensEndOnlyWhatIsRevoked(t *testing.T) {
	kept := config.Token{Name: "ta", Role: config.RoleViewer, Token: "kept-token"}
	moved := config.Token{Name: "app", Role: config.RoleSubmitter, Tenant: "a", Token: "moved-token"}
	r := start(t, func(cfg *config.Config) { withToken(cfg); cfg.HTTP.Tokens = []config.Token{kept, moved} })
	keptCookie, movedCookie, goneCookie := r.signIn(kept.Token), r.signIn(moved.Token), r.signIn("s3cret")
	keptStream, movedStream, goneStream := r.watch(keptCookie), r.watch("Authorization: Bearer "+moved.Token), r.watch(goneCookie)

	moved.Tenant = "b"
	r.SetTokens(config.HTTP{Tokens: []config.Token{moved, kept}})
	ends(t, movedStream)
	ends(t, goneStream)
	for _, revoked := range []string{movedCookie, goneCookie, bearer} {
		r.expect(401, "", whoAmI, "", revoked)
	}
	r.expect(200, `"tenant":"b"`, whoAmI, "", "Authorization: Bearer "+moved.Token)
	r.expect(200, `"name":"ta"`, whoAmI, "", keptCookie)
	r.Publish(protocol.Event{Job: "j"})
	for lines := bufio.NewScanner(keptStream); !strings.HasPrefix(lines.Text(), "data:"); {
		if !lines.Scan() {
			t.Fatal("the stream of a token that stayed has ended")
		}
	}

	open := start(t, nil)
	stream := open.watch("Accept: text/event-stream")
	open.SetTokens(config.HTTP{Token: "first"})
	ends(t, stream)
}

func TestWrongGuessesAreThrottled(t *testing.T) {
	r := start(t, withToken)
	cookie := r.signIn("s3cret")
	for range 2 * freeGuesses {
		r.expect(401, "", whoAmI, "", bearer+"-old")
	}
	for guesses := 0; r.call("POST /api/v1/session", fmt.Sprintf(`{"token": "%d"}`, guesses)).status != http.StatusTooManyRequests; guesses++ {
		if guesses > 2*freeGuesses {
			t.Fatal("the guesses were not throttled")
		}
	}
	if got := r.expect(429, "too many wrong tokens", whoAmI, "", bearer); got.header.Get("Retry-After") == "" {
		t.Error("the refusal does not say how long to wait")
	}
	r.expect(200, "", whoAmI, "", cookie)
}

func TestTheThrottleKeepsAddressesApart(t *testing.T) {
	now, guesses := time.Now(), newThrottle(zerolog.Nop())
	for i := range freeGuesses {
		guesses.count("192.0.2.1:1", digestOf(fmt.Sprint(i)), now)
		guesses.count(fmt.Sprintf("[2001:db8::%d]:1", i), digestOf(fmt.Sprint(i)), now)
	}
	for remote, waits := range map[string]bool{"192.0.2.1:2": true, "[::ffff:192.0.2.1]:1": true, "192.0.2.2:1": false, "[2001:db8::ff]:1": true, "[2001:db8:1::1]:1": false} {
		if got := guesses.wait(remote, now); got > 0 != waits {
			t.Errorf("%s waits %v", remote, got)
		}
	}
	if got := guesses.wait("192.0.2.1:1", now.Add(guessPause+time.Second)); got > 0 {
		t.Errorf("after the pause it waits %v", got)
	}
	for i := range 2 * mostGuessers {
		guesses.count(fmt.Sprintf("[2001:db8:%x::1]:1", i), digest{}, now)
	}
	if len(guesses.guessers) > mostGuessers+1 {
		t.Errorf("it keeps %d addresses", len(guesses.guessers))
	}
}
