package config

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// A Callback is a place to which outcomes are posted. A job asks for that by its name.
type Callback struct {
	Name   string
	URL    string
	Secret string // signs each request: whsec_ and then base64, as Standard Webhooks has it
}

func (c *Callback) settings() []setting {
	address := scalar(&c.URL, trimmed, checkCallbackURL)
	address.show = func() string { return withoutCredentials(c.URL) }
	return []setting{
		{"name", text(&c.Name, checkCallbackName)},
		{"url", address},
		{"secret", secret(scalar(&c.Secret, trimmed, checkCallbackSecret))},
	}
}

func trimmed(s string) (string, error) { return strings.TrimSpace(s), nil }

func checkCallbacks(callbacks []Callback) error {
	seen := map[string]bool{}
	return each(callbacks, func(_ int, c *Callback) error {
		if seen[c.Name] {
			return fmt.Errorf("callback %q is listed twice", c.Name)
		}
		seen[c.Name] = true
		return nil
	})
}

var callbackName = regexp.MustCompile(`^[\pL\pN_.-]{1,64}$`)

// checkCallbackName does not quote the name, in case that is the URL.
func checkCallbackName(name string) error {
	if !callbackName.MatchString(name) {
		return errors.New("want up to 64 letters, digits, dots, hyphens or underscores")
	}
	return nil
}

// checkCallbackURL never quotes the URL, which may hold a password or a key.
func checkCallbackURL(s string) error {
	u, err := url.Parse(s)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		return errors.New("want an http or https URL, such as https://app.example/graded")
	case u.Port() != "" && !isPort(u.Port()):
		return errors.New("its port must be from 1 to 65535")
	}
	return nil
}

// withoutCredentials leaves out the two parts of a URL that often hold one.
func withoutCredentials(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "(hidden)"
	}
	if u.User = nil; u.RawQuery != "" {
		u.RawQuery = "(hidden)"
	}
	return u.String()
}

func checkCallbackSecret(secret string) error {
	const leastBytes = 24 // by Standard Webhooks
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) < leastBytes {
		return fmt.Errorf("want whsec_ and then at least %d bytes in base64; this makes one: echo whsec_$(head -c 32 /dev/urandom | base64)", leastBytes)
	}
	return nil
}

// unknownCallbacks finds the rules that would have every job that they match rejected.
func (c *Config) unknownCallbacks() (problems []problem) {
	for i, rule := range c.Scheduling.Rules {
		for _, option := range rule.Options {
			name, sets := strings.CutPrefix(strings.TrimPrefix(option, "eb."), "callback=")
			if sets && !slices.ContainsFunc(c.Callbacks, func(known Callback) bool { return known.Name == name }) {
				problems = append(problems, problem{"scheduling.rules", fmt.Sprintf("entry %d: callbacks has no entry %.60q", i+1, name)})
			}
		}
	}
	return problems
}
