package config

import (
	"errors"
	"fmt"
	"slices"
)

// A problem is something to say about one key.
type problem struct{ key, reason string }

func (p problem) Error() string { return p.key + ": " + p.reason }

// Validate checks each setting, and the settings against one another. The error
// has a line for each fault, with its key and the reason.
func (c Config) Validate() error {
	var errs []error
	for _, p := range c.problems() {
		errs = append(errs, p)
	}
	return errors.Join(errs...)
}

func (c *Config) problems() (problems []problem) {
	refuse := func(wrong bool, key, reason string) {
		if wrong {
			problems = append(problems, problem{key, reason})
		}
	}
	for _, s := range c.settings() {
		if err := s.check(); err != nil {
			problems = append(problems, problem{s.key, err.Error()})
		}
	}
	refuse(c.Store.Engine == EngineDisk && c.Store.Path == "",
		"store.path", "the disk engine needs a directory; set this, or HOME for the default")
	refuse(c.Store.Engine == EnginePostgres && c.Store.URL == "",
		"store.url", "the postgres engine needs one, such as postgres://evalbroker@db.example/evalbroker")
	refuse(!isLoopback(c.HTTP.Address) && len(c.HTTP.AllTokens()) == 0,
		"http.address", fmt.Sprintf("%q is not a loopback address, so it needs http.token or http.token_file, or http.tokens", c.HTTP.Address))
	refuse(c.HTTP.TLSCert != "" && c.HTTP.TLSKey == "", "http.tls_cert", "it needs http.tls_key")
	refuse(c.HTTP.TLSCert == "" && c.HTTP.TLSKey != "", "http.tls_key", "it needs http.tls_cert")
	refuse(c.Files.AccessKey != "" && c.Files.SecretKey == "", "files.access_key", "it needs files.secret_key")
	refuse(c.Files.AccessKey == "" && c.Files.SecretKey != "", "files.secret_key", "it needs files.access_key")
	for _, l := range c.listeners() {
		refuse(len(l.CurveKeys) > 0 && c.Curve.SecretKey == "",
			l.section+".curve_keys", "CURVE needs the broker's own key in curve.secret_key_file; evalbroker keygen makes one")
		refuse(len(l.CurveKeys) == 0 && l.CurvePort != 0,
			l.section+".curve_port", "no peer could use it; list their public keys in "+l.section+".curve_keys")
	}
	return slices.Concat(problems, c.portClashes(), c.unknownCallbacks())
}

type namedListener struct {
	section string
	Listener
}

func (c *Config) listeners() []namedListener {
	return []namedListener{{"clients", c.Clients}, {"workers", c.Workers.Listener}, {"events", c.Events}}
}

func (c *Config) portClashes() (problems []problem) {
	type binding struct {
		key, address string
		port         int
	}
	var bound []binding
	bind := func(key, address string, port int) {
		if port == 0 || address == "" {
			return
		}
		for _, other := range bound {
			if other.port == port && overlap(other.address, address) {
				problems = append(problems, problem{key, fmt.Sprintf("%d is also %s; give each a port of its own", port, other.key)})
				return
			}
		}
		bound = append(bound, binding{key, address, port})
	}
	for _, l := range c.listeners() {
		bind(l.section+".port", l.Address, l.Port)
		bind(l.section+".curve_port", l.Address, l.CurvePort)
	}
	bind("files.port", c.Clients.Address, c.Files.Port)
	if !overlap(c.Clients.Address, c.Workers.Address) {
		bind("files.port", c.Workers.Address, c.Files.Port)
	}
	bind("http.port", c.HTTP.Address, c.HTTP.Port)
	bind("websocket.port", c.WebSocket.Address, c.WebSocket.Port)
	return problems
}

// risks lists what is valid, but may not be what was meant.
func (c *Config) risks() (risks []problem) {
	for _, l := range c.listeners() {
		plain := len(l.CurveKeys) == 0 || l.CurvePort != 0
		if plain && len(l.Allow) == 0 && !isLoopback(l.Address) {
			risks = append(risks, problem{l.section + ".address", fmt.Sprintf(
				"port %d is open to anyone who can reach it; restrict it with %[2]s.allow or %[2]s.curve_keys", l.Port, l.section)})
		}
	}
	if len(c.TenantKeys) > 0 && len(c.HTTP.AllTokens()) == 0 {
		risks = append(risks, problem{"curve.tenants", "with no http.token or http.tokens, anyone on this machine can read every tenant's jobs over HTTP"})
	}
	if c.Store.URL != "" && c.Store.Engine != EnginePostgres {
		risks = append(risks, problem{"store.url", "ignored, because store.engine is " + c.Store.Engine + " and not postgres"})
	}
	return risks
}
