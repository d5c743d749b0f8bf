package config

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/viper"
)

const (
	envPrefix  = "EVALBROKER_"
	fileSuffix = "_file"

	monitorWebSocketPort = 4567 // the ReCodEx monitor's
)

// UnknownKey ends each warning of [Load] about a key of the file that is no setting.
const UnknownKey = "unknown key, ignored"

// Load reads the YAML file at path, lays the EVALBROKER_ variables over it, and
// validates the result. With an empty path it starts from [Default]. With a file
// it starts as the ReCodEx broker does: clients and workers on every IPv4 address,
// and the log at debug.
//
// The error has a line for each wrong value, with its file or variable, its key
// and the reason. The warnings name unknown keys and unprotected listeners, and
// come with an error too, which a misspelt key may explain.
func Load(path string) (cfg Config, warnings []string, err error) {
	cfg = Default()
	l := &loader{viper: viper.NewWithOptions(viper.WithDecoderRegistry(textYAML{})), path: path, env: environment()}
	if path != "" {
		cfg.Clients.Address, cfg.Workers.Address, cfg.Logger.Level = everyInterface, everyInterface, "debug"
		if err := l.readFile(); err != nil {
			return Config{}, nil, err
		}
	}
	problems := l.apply(&cfg)
	unknown, misplaced := l.strayKeys()
	// A value that could not be read would only bring on errors that mislead.
	if problems = append(problems, misplaced...); len(problems) == 0 {
		problems = append(cfg.problems(), checkCertificate(cfg.HTTP)...)
	}
	warnings = append(l.describe(unknown), l.strayVariables()...)
	if path != "" && len(l.inFile) == 0 {
		warnings = append(warnings, path+": the file has no settings")
	}
	if len(problems) > 0 {
		return Config{}, warnings, errors.New(strings.Join(l.describe(problems), "\n"))
	}
	return cfg, append(warnings, l.describe(cfg.risks())...), nil
}

// A loader knows where each key's value came from.
type loader struct {
	viper  *viper.Viper
	path   string
	env    map[string]string
	inFile []string // its keys, sorted
	known  []string // canonical keys
}

func (l *loader) readFile() error {
	text, err := readText(l.path)
	if err != nil {
		return fmt.Errorf("config file: %w", err)
	}
	l.viper.SetConfigType("yaml")
	if err := l.viper.ReadConfig(strings.NewReader(text)); err != nil {
		if parseErr, ok := errors.AsType[viper.ConfigParseError](err); ok {
			err = parseErr.Unwrap()
		}
		return fmt.Errorf("%s: %w", l.path, err)
	}
	l.inFile = slices.Sorted(slices.Values(l.viper.AllKeys()))
	return nil
}

// recodexKeys are the ReCodEx keys that have no field of their own.
type recodexKeys struct {
	notifierPort int
	queueManager string // either one is served by the same queue
}

func (r *recodexKeys) settings() []setting {
	return []setting{
		{"notifier.port", port(&r.notifierPort)},
		{"queue_manager", choice(&r.queueManager, nil, "single", "multi")},
	}
}

func (l *loader) apply(cfg *Config) (problems []problem) {
	recodex := recodexKeys{queueManager: "single"}
	for _, s := range append(cfg.settings(), recodex.settings()...) {
		key, raw, err := l.find(s)
		if err == nil && raw != nil {
			if err = s.read(raw); err == nil {
				err = s.check()
			}
		}
		if err != nil {
			problems = append(problems, problem{key, err.Error()})
		}
	}
	cfg.Notifier.Address = withPort(cfg.Notifier.Address, recodex.notifierPort)
	// Either key turns the WebSocket on.
	switch address, port := l.viper.IsSet("websocket.address"), l.viper.IsSet("websocket.port"); {
	case port && !address:
		cfg.WebSocket.Address = loopback
	case !port && cfg.WebSocket.Address != "":
		cfg.WebSocket.Port = monitorWebSocketPort
	}
	return problems
}

// find returns a setting's value, or nil, and the key that gave it.
func (l *loader) find(s setting) (key string, raw any, err error) {
	raw = l.get(s.key)
	if !s.fromFile {
		return s.key, raw, nil
	}
	key = s.key + fileSuffix
	name := l.get(key)
	switch {
	case name == nil, l.inEnvironment(s.key) && !l.inEnvironment(key):
		return s.key, raw, nil
	case raw != nil && l.inEnvironment(s.key) == l.inEnvironment(key):
		return key, nil, fmt.Errorf("%s is set too; keep one of them", s.key)
	}
	raw, err = readNamedSecret(name)
	return key, raw, err
}

func (l *loader) get(key string) any {
	key = canonical(key)
	l.known = append(l.known, key)
	// With AutomaticEnv, a stray EVALBROKER_STORE would hide the file's whole section.
	if l.inEnvironment(key) {
		l.viper.MustBindEnv(key, variable(key))
	}
	return l.viper.Get(key)
}

func variable(key string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(canonical(key), ".", "_"))
}

func (l *loader) inEnvironment(key string) bool { return l.env[variable(key)] != "" }

// strayKeys finds the file's keys that no setting read, and the sections that hold a value in place of keys.
func (l *loader) strayKeys() (unknown, misplaced []problem) {
	for _, key := range l.inFile {
		isSection := slices.ContainsFunc(l.known, func(known string) bool { return strings.HasPrefix(known, key+".") })
		isRead := slices.ContainsFunc(l.known, func(known string) bool { return strings.HasPrefix(key+".", known+".") })
		switch {
		case isSection && l.viper.Get(key) != nil:
			misplaced = append(misplaced, problem{key, `want a section: indented lines of "key: value", with a space after the colon`})
		case !isSection && !isRead:
			unknown = append(unknown, problem{key, UnknownKey})
		}
	}
	return unknown, misplaced
}

// strayVariables looks only under the sections' prefixes: jobs and the other
// commands have EVALBROKER_ variables of their own.
func (l *loader) strayVariables() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(l.env)) {
		var inSection, known bool
		for _, key := range l.known {
			section, _, _ := strings.Cut(key, ".")
			inSection = inSection || strings.HasPrefix(name, variable(section)+"_")
			known = known || name == variable(key)
		}
		if inSection && !known {
			warnings = append(warnings, name+": unknown variable, ignored")
		}
	}
	return warnings
}

func (l *loader) describe(problems []problem) (lines []string) {
	for _, p := range problems {
		switch {
		case slices.Contains(l.known, canonical(p.key)) && l.inEnvironment(p.key):
			lines = append(lines, variable(p.key)+": "+p.Error())
		case l.path != "":
			lines = append(lines, l.path+": "+p.Error())
		default:
			lines = append(lines, p.Error())
		}
	}
	return lines
}

func checkCertificate(h HTTP) []problem {
	if h.TLSCert == "" || h.TLSKey == "" {
		return nil
	}
	if _, err := tls.LoadX509KeyPair(h.TLSCert, h.TLSKey); err != nil {
		return []problem{{"http.tls_cert", "cannot be used with http.tls_key: " + err.Error()}}
	}
	return nil
}
