package config

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// reloadable are the keys that a running broker can take new values of.
var reloadable = []string{
	"clients.allow", "clients.curve_keys", "workers.allow", "workers.curve_keys", "events.allow", "events.curve_keys",
	"curve.tenants", "callbacks", "logger.level", "http.token", "http.tokens", "scheduling.tenants", "scheduling.rules",
}

// Reloaded returns the settings of a broker that runs on c and is given next. Of the keys that
// differ, those in applied have their new values, and those in needRestart keep their old ones.
// It fails if next is wrong, if the mixture of the two is, or if next would open the HTTP port to all.
func (c Config) Reloaded(next Config) (merged Config, applied, needRestart []string, err error) {
	if err := next.Validate(); err != nil {
		return Config{}, nil, nil, err
	}
	hadTokens := len(c.HTTP.AllTokens()) > 0
	fixed, wanted := c.fixedKeys(&next), next.settings()
	for i, s := range c.settings() {
		old, fresh := reflect.ValueOf(s.field).Elem(), reflect.ValueOf(wanted[i].field).Elem()
		switch {
		case reflect.DeepEqual(old.Interface(), fresh.Interface()):
		case slices.Contains(reloadable, s.key) && !slices.Contains(fixed, s.key):
			old.Set(fresh)
			applied = append(applied, s.key)
		default:
			needRestart = append(needRestart, s.key)
		}
	}
	if err := c.Validate(); err != nil {
		return Config{}, nil, nil, fmt.Errorf("%s can change only at a restart, and until then:\n%w", strings.Join(needRestart, ", "), err)
	}
	if hadTokens && len(c.HTTP.AllTokens()) == 0 {
		return Config{}, nil, nil, errors.New("http: with no token left, anyone would be an admin; keep or replace one, or restart the broker to run without")
	}
	return c, applied, needRestart, nil
}

// fixedKeys returns the keys that cannot be reloaded this time. A listener's first CURVE key
// turns its port into another kind of socket, and so does the loss of its last.
func (c *Config) fixedKeys(next *Config) (keys []string) {
	for i, l := range next.listeners() {
		if (len(l.CurveKeys) == 0) != (len(c.listeners()[i].CurveKeys) == 0) {
			keys = append(keys, l.section+".curve_keys")
		}
	}
	if slices.Contains(keys, "clients.curve_keys") { // a key that stays must not lose its bond to a tenant
		keys = append(keys, "curve.tenants")
	}
	return keys
}
