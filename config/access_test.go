package config

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestNamedTokens(t *testing.T) {
	isolate(t)
	cfg := load(t, write(t, fmt.Sprintf(`http:
  address: "*"
  token: 007
  tokens:
    - {name: ta, role: Viewer, token: 1e3}
    - {name: app, role: submitter, tenant: course, token_file: %q}
`, write(t, "\ufeffs3cret\r\n"))))
	want := []Token{{"ta", RoleViewer, "", "1e3"}, {"app", RoleSubmitter, "course", "s3cret"}, {"http.token", RoleAdmin, "", "007"}}
	if got := cfg.HTTP.AllTokens(); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if shown := cfg.String(); strings.Contains(shown, "s3cret") || !strings.Contains(shown, "tenant: course") {
		t.Errorf("the settings show as %s", shown)
	}
}

func TestBadTokensAndKeysAreRefused(t *testing.T) {
	isolate(t)
	const key = "'rq:rM>}U?@Lns47E1%kR.o@n%FcmmsL/@{H8]yf7'"
	tokens := func(entries string) string { return "http: {token: s3cret0, tokens: [" + entries + "]}" }
	keys := func(listeners, entries string) string {
		return listeners + "\ncurve: {secret_key: " + key + ", tenants: [" + entries + "]}"
	}
	const listed, bound = "clients: {curve_keys: [" + key + "]}", "{name: a, tenant: t, key: " + key + "}"
	for text, want := range map[string]string{
		tokens("{role: admin, token: s3cret}"):                                            "entry 1: name: it is missing",
		tokens("{name: a, token: s3cret}"):                                                "viewer, submitter, admin",
		tokens("{name: a, role: admin}"):                                                  "token: it is missing",
		tokens("{name: a, role: admin, token: 's3cret x'}"):                               "no spaces",
		tokens("{name: a, role: admin, token: s3cret, token_file: f}"):                    "keep one",
		tokens("{name: a, role: admin, token_file: /none}"):                               "/none",
		tokens("{name: a, role: admin, token: s3cret0}"):                                  "same token",
		tokens("{name: a, role: submitter, token: s3cret}"):                               "needs a tenant",
		tokens("{name: a, role: viewer, tenant: t, token: s3cret}"):                       "only a submitter",
		tokens("{name: a, role: submitter, tennant: t, token: s3cret}"):                   "not one of the keys",
		tokens(`{name: "a\nb", role: admin, token: s3cret}`):                              "one line",
		tokens("{name: a, role: admin, token: s3cret}, {name: a, role: admin, token: x}"): "entry 2: the name",
		keys("", bound):                                         "not in clients.curve_keys",
		keys(listed, bound+", "+bound):                          "twice",
		keys(listed, "{name: a, key: "+key+"}"):                 "tenant: it is missing",
		keys(listed+"\nevents: {curve_keys: ["+key+"]}", bound): "every tenant's jobs",
	} {
		if _, _, err := Load(write(t, text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
