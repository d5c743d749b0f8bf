package api_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol/api"
)

// movedTo redirects each request to the same one under another base URL.
func movedTo(base string, status int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, base+r.RequestURI, status) }
}

func unvisited(t *testing.T) string {
	return serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("followed to %s %s", r.Method, r.URL) })
}

func expectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestAChangeIsNotRedirectedIntoAGet(t *testing.T) {
	target := unvisited(t)
	for _, status := range []int{http.StatusMovedPermanently, http.StatusFound, http.StatusSeeOther} {
		c := &api.Client{URLs: []string{serve(t, movedTo(target, status))}, HTTP: &http.Client{}}
		_, err := c.Reserve(t.Context(), api.ReservationRequest{Name: "r"})
		expectError(t, err, target+"/api/v1/reservations")
		if c.HTTP.CheckRedirect != nil {
			t.Error("the caller's client was changed")
		}
	}
}

func TestTheSameRequestIsFollowedToAnotherAddress(t *testing.T) {
	target := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `{"id": %q}`, r.Method+" "+r.URL.Query().Get("id")+" "+string(body))
	})
	c := &api.Client{URLs: []string{serve(t, movedTo(target+"/broker", http.StatusPermanentRedirect))}}
	if job, err := c.Cancel(t.Context(), "a/b", "late"); err != nil || job.ID != `POST a/b {"reason":"late"}` {
		t.Errorf("got %q, %v", job.ID, err)
	}
	c.URLs[0] = serve(t, movedTo(target, http.StatusMovedPermanently))
	if job, err := c.Job(t.Context(), "a/b"); err != nil || job.ID != "GET a/b " {
		t.Errorf("got %q, %v", job.ID, err)
	}
}

func TestALoginPageIsNoAnswer(t *testing.T) {
	login := unvisited(t) + "/login?next="
	for want, proxy := range map[string]http.HandlerFunc{
		login:        movedTo(login, http.StatusTemporaryRedirect),
		"a web page": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>Sign in</html>") },
	} {
		c := &api.Client{URLs: []string{serve(t, proxy)}}
		_, err := c.Backup(t.Context(), io.Discard)
		expectError(t, err, want)
		_, err = c.Events(t.Context(), "", "")
		expectError(t, err, want)
		c.URLs = append(c.URLs, standby(t))
		_, err = c.Pause(t.Context())
		expectError(t, err, "no broker leads")
	}
}

func TestARedirectKeepsTheQueryAndTLSAndEnds(t *testing.T) {
	target := unvisited(t)
	secure := httptest.NewTLSServer(movedTo(target, http.StatusTemporaryRedirect))
	defer secure.Close()
	noQuery := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, target+(&url.URL{Path: r.URL.Path}).String(), http.StatusTemporaryRedirect)
	})
	for _, base := range []string{secure.URL, noQuery, serve(t, movedTo("", http.StatusTemporaryRedirect))} {
		c := &api.Client{URLs: []string{base}, HTTP: secure.Client()}
		_, err := c.Job(t.Context(), "j")
		expectError(t, err, "307 Temporary Redirect: the server points to")
	}
}
