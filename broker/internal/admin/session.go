package admin

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	sessionCookie = "evalbroker_session"
	sessionLength = 12 * time.Hour
)

// session returns an expiry signed with the token. No broker stores it, so it
// outlasts a restart or a takeover, and a new token ends every session.
func (g *guard) session(expires int64) string {
	mac := hmac.New(sha256.New, []byte(g.token))
	fmt.Fprintf(mac, "session until %d", expires)
	return fmt.Sprintf("%d.%x", expires, mac.Sum(nil))
}

func (g *guard) validSession(value string, now time.Time) bool {
	text, _, _ := strings.Cut(value, ".")
	expires, err := strconv.ParseInt(text, 10, 64)
	return err == nil && now.Unix() < expires && hmac.Equal([]byte(value), []byte(g.session(expires)))
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request) error {
	var body struct {
		Token string `json:"token"`
	}
	r.Body = io.NopCloser(io.LimitReader(r.Body, maxHeaderBytes)) // Anyone may send this, and a token fits in a header.
	if err := decode(r, &body); err != nil {
		return err
	}
	if s.guard.token != "" {
		if err := s.guard.compare(body.Token); err != nil {
			return err
		}
		setSession(w, r, s.guard.session(time.Now().Add(sessionLength).Unix()), int(sessionLength.Seconds()))
	}
	return writeJSON(w, http.StatusOK, struct{}{})
}

func (s *Server) signOut(w http.ResponseWriter, r *http.Request) error {
	setSession(w, r, "", -1)
	return writeJSON(w, http.StatusOK, struct{}{})
}

// setSession gives no path, so the browser keeps the cookie to the API's own,
// whatever prefix a proxy has put before it.
func setSession(w http.ResponseWriter, r *http.Request, value string, maxAge int) {
	http.SetCookie(w, &http.Cookie{
		Name: sessionCookie, Value: value, MaxAge: maxAge,
		HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: r.TLS != nil || strings.HasPrefix(r.Header.Get("Origin"), "https:"),
	})
}
