package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The values of [Token.Role].
const (
	RoleViewer    = "viewer"    // reads everything but backups and profiles, and changes nothing
	RoleSubmitter = "submitter" // submits, reads and changes the jobs of one tenant
	RoleAdmin     = "admin"     // may do everything
)

// A Token lets its bearer use the HTTP listener in one role.
type Token struct {
	Name   string // shown in the log and on the jobs that it changes
	Role   string
	Tenant string // of a submitter
	Token  string
}

// A TenantKey confines one of the clients' CURVE keys to the jobs of one tenant.
type TenantKey struct {
	Name   string // shown on the jobs that it submits
	Tenant string
	Key    string // public, in Z85
}

// soleTokenName is the name under which http.token is logged.
const soleTokenName = "http.token"

// AllTokens returns the named tokens, and Token as an admin's. With none, the listener is open.
func (h HTTP) AllTokens() []Token {
	if h.Token == "" {
		return h.Tokens
	}
	return append(slices.Clip(h.Tokens), Token{Name: soleTokenName, Role: RoleAdmin, Token: h.Token})
}

func (t *Token) settings() []setting {
	return []setting{
		{"name", text(&t.Name, required(checkLabel))},
		{"role", choice(&t.Role, nil, RoleViewer, RoleSubmitter, RoleAdmin)},
		{"tenant", text(&t.Tenant, checkLabel)},
		{"token", secret(text(&t.Token, required(checkToken)))},
	}
}

func (k *TenantKey) settings() []setting {
	key := text(&k.Key, checkKey)
	key.fromFile = true
	return []setting{
		{"name", text(&k.Name, required(checkLabel))},
		{"tenant", text(&k.Tenant, required(checkLabel))},
		{"key", key},
	}
}

func required(check func(string) error) func(string) error {
	return func(s string) error {
		if s == "" {
			return errors.New("it is missing or empty")
		}
		return check(s)
	}
}

func checkLabel(s string) error {
	const most = 200
	if len(s) > most || !utf8.ValidString(s) || strings.TrimSpace(s) != s || strings.ContainsFunc(s, unicode.IsControl) {
		return fmt.Errorf("%.60q is not one line of at most %d bytes, with no space around it", s, most)
	}
	return nil
}

func (h *HTTP) checkTokens(tokens []Token) error {
	names, secrets := map[string]bool{soleTokenName: true}, map[string]string{h.Token: soleTokenName}
	return each(tokens, func(_ int, t *Token) error {
		switch {
		case names[t.Name]:
			return fmt.Errorf("the name %.60q is taken", t.Name)
		case secrets[t.Token] != "":
			return fmt.Errorf("%.60q has the same token as %.60q; give each its own", t.Name, secrets[t.Token])
		case t.Role == RoleSubmitter && t.Tenant == "":
			return errors.New("a submitter needs a tenant")
		case t.Role != RoleSubmitter && t.Tenant != "":
			return fmt.Errorf("only a submitter is bound to a tenant; the role %s sees the jobs of all", t.Role)
		}
		names[t.Name], secrets[t.Token] = true, t.Name
		return nil
	})
}

func (c *Config) checkTenantKeys(keys []TenantKey) error {
	seen := map[string]bool{}
	return each(keys, func(_ int, k *TenantKey) error {
		switch {
		case seen[k.Key]:
			return errors.New("its key is listed twice")
		case slices.Contains(c.Workers.CurveKeys, k.Key), slices.Contains(c.Events.CurveKeys, k.Key):
			return errors.New("its key is in workers.curve_keys or events.curve_keys, where it would see every tenant's jobs")
		case !slices.Contains(c.Clients.CurveKeys, k.Key):
			return errors.New("its key is not in clients.curve_keys; add it there too")
		}
		seen[k.Key] = true
		return nil
	})
}
