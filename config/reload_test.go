package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestReloaded(t *testing.T) {
	isolate(t)
	a, b := strings.Repeat("a", 40), strings.Repeat("b", 40)
	curve := func(keys, tenants string) string {
		return fmt.Sprintf("curve: {secret_key: %s, tenants: [%s]}\nclients: {curve_keys: [%s]}", a, tenants, keys)
	}
	bond := "{name: n, tenant: t, key: " + a + "}"
	for _, c := range []struct{ old, next, want string }{
		{"logger: {level: info}", "logger: {level: INFO}\nclients: {allow: []}", "[] []"},
		{"http: {token: a}\nnotifier: {password: a}", "http: {token: b}\nnotifier: {password: b}", "[http.token] [notifier.password]"},
		{"", "workers: {port: 7, allow: [127.0.0.1]}\nscheduling: {tenants: [{name: a}], burst_gap: 9s}",
			"[workers.allow scheduling.tenants] [workers.port scheduling.burst_gap]"},
		{curve(a, bond), curve(b, ""), "[clients.curve_keys curve.tenants] []"},
		{curve(a, bond), curve("", ""), "[] [clients.curve_keys curve.tenants]"},
		{"", curve(a, ""), "[] [clients.curve_keys curve.secret_key]"},
		{"http: {address: '*', token: a}", "", "http.address can change only at a restart"},
		{"http: {token: a}", "", "anyone would be an admin"},
		{"http: {tokens: [{name: n, role: viewer, token: a}]}", "", "anyone would be an admin"},
		{"http: {token: a}", "http: {tokens: [{name: n, role: admin, token: a}]}", "[http.token http.tokens] []"},
	} {
		old := load(t, write(t, c.old))
		before := old.String()
		merged, applied, needRestart, err := old.Reloaded(load(t, write(t, c.next)))
		if got := fmt.Sprint(applied, needRestart, err); !strings.Contains(got, c.want) || old.String() != before {
			t.Errorf("%s to %s: got %s, want %s", c.old, c.next, got, c.want)
		}
		if _, again, still, _ := merged.Reloaded(load(t, write(t, c.next))); err == nil && fmt.Sprint(again, still) != fmt.Sprint([]string{}, needRestart) {
			t.Errorf("%s to %s: a second time gave %v and %v", c.old, c.next, again, still)
		}
	}
}

func TestARuleNamesAKnownCallback(t *testing.T) {
	isolate(t)
	for _, option := range []string{"callback=app", "meta.eb.callback=app"} {
		if _, _, err := Load(write(t, "scheduling: {rules: [{options: ["+option+"]}]}")); err == nil || !strings.Contains(err.Error(), `no entry "app"`) {
			t.Errorf("%s: got %v", option, err)
		}
	}
}
