package config

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
)

func (t *Tenant) settings() []setting {
	return []setting{
		{"name", text(&t.Name, func(name string) error {
			if name == "" {
				return errors.New(`a tenant needs one, or "*" for each tenant that is not listed`)
			}
			return nil
		})},
		{"weight", weight(&t.Weight)},
		{"max_running", number(&t.MaxRunning, 0, many)},
		{"max_queued", number(&t.MaxQueued, 0, many)},
	}
}

func weight(field *float64) value {
	const want = "is not a number from 0.001 to 1000000"
	return scalar(field, func(s string) (float64, error) {
		w, err := strconv.ParseFloat(strings.TrimSpace(s), 64)
		if err != nil || w == 0 { // a 0 in a file would be taken for "no share"
			return 0, fmt.Errorf("%.60q %s", s, want)
		}
		return w, nil
	}, func(w float64) error {
		if w == 0 || w >= 0.001 && w <= 1e6 {
			return nil
		}
		return fmt.Errorf("%v %s", w, want)
	})
}

func checkTenants(tenants []Tenant) error {
	seen := map[string]bool{}
	return each(tenants, func(_ int, t *Tenant) error {
		if seen[t.Name] {
			return fmt.Errorf("tenant %.60q is listed twice", t.Name)
		}
		seen[t.Name] = true
		return nil
	})
}

func (r *Rule) settings() []setting {
	whole := func(s string) []string { return []string{s} } // a header may hold commas
	options := list(&r.Options, whole, func(option *string) value {
		return scalar(option, func(s string) (string, error) { return strings.TrimPrefix(s, protocol.MetaPrefix), nil }, nil)
	})
	options.check = func() error { return checkOptions(r.Options) }
	return []setting{
		{"id", text(&r.ID, nil)},
		{"headers", list(&r.Headers, whole, func(header *string) value { return text(header, checkHeader) })},
		{"options", options},
	}
}

func checkHeader(header string) error {
	if key, _, ok := strings.Cut(header, "="); !ok || key == "" || strings.TrimSpace(key) != key {
		return fmt.Errorf("%.60q is not key=value", header)
	}
	return nil
}

func checkOptions(options []string) error {
	if len(options) == 0 {
		return errors.New("a rule needs at least one, such as priority=-10")
	}
	headers := make([]string, len(options))
	for i, option := range options {
		if err := checkHeader(option); err != nil {
			return err
		}
		headers[i] = protocol.MetaPrefix + option
		if released, _ := protocol.FindOption(headers[i]); released == nil {
			if later, _ := protocol.FindOption(protocol.OptionPrefix + option); later != nil { // it needs no eb. here
				headers[i] = protocol.OptionPrefix + option
			}
		}
		switch known, _ := protocol.FindOption(headers[i]); {
		case known == nil && strings.HasPrefix(headers[i], protocol.OptionPrefix):
			// ParseOptions refuses it below.
		case known == nil:
			name, _, _ := strings.Cut(option, "=")
			return fmt.Errorf("%.60q is not a job option, such as priority, tenant, timeout or needs.cpu", name)
		case known.PerJob:
			return fmt.Errorf("%s belongs to one job, so only the job itself can set it", known.Name)
		}
	}
	_, err := protocol.ParseOptions(headers)
	return err
}

// entries is a list of sections. As text, from the environment, it is YAML.
func entries[T any](field *[]T, settings func(*T) []setting, checkAll func([]T) error) value {
	v := list(field, nil, func(entry *T) value { return section(settings(entry)) })
	read, check := v.read, v.check
	v.read = func(raw any) (err error) {
		if s, ok := raw.(string); ok {
			if raw, err = parseYAML(s); err != nil {
				return err
			}
		}
		if _, ok := raw.([]any); !ok {
			return errors.New("want a list, with - before each entry")
		}
		return read(raw)
	}
	v.check = func() error {
		if err := check(); err != nil || checkAll == nil {
			return err
		}
		return checkAll(*field)
	}
	return v
}

// section is one entry of a list. An unknown key is an error here, because a
// rule with a misspelt condition would match every job.
func section(settings []setting) value {
	var keys []string
	for _, s := range settings {
		if keys = append(keys, s.key); s.fromFile {
			keys = append(keys, s.key+fileSuffix)
		}
	}
	all := func(do func(setting) error) error {
		for _, s := range settings {
			if err := do(s); err != nil {
				return fmt.Errorf("%s: %w", s.key, err)
			}
		}
		return nil
	}
	return value{
		read: func(raw any) error {
			given, ok := raw.(map[string]any)
			if !ok {
				return fmt.Errorf("want a section with the keys %s", strings.Join(keys, ", "))
			}
			for _, key := range slices.Sorted(maps.Keys(given)) {
				if !slices.Contains(keys, key) {
					return fmt.Errorf("%.60q is not one of the keys %s", key, strings.Join(keys, ", "))
				}
			}
			return all(func(s setting) error { return s.readFrom(given) })
		},
		check: func() error { return all(func(s setting) error { return s.check() }) },
		show: func() string {
			var shown []string
			for _, s := range settings {
				if text := s.show(); text != "" && text != "0" && text != "[]" {
					shown = append(shown, s.key+": "+text)
				}
			}
			return "{" + strings.Join(shown, ", ") + "}"
		},
	}
}

// readFrom reads a setting of a list's entry, from its key or from the file that its _file key names.
func (s setting) readFrom(entry map[string]any) (err error) {
	raw, name := entry[s.key], entry[s.key+fileSuffix]
	switch {
	case name != nil && raw != nil:
		return fmt.Errorf("%s is set too; keep one of them", s.key+fileSuffix)
	case name != nil:
		if raw, err = readNamedSecret(name); err != nil {
			return err
		}
	case raw == nil:
		return nil
	}
	return s.read(raw)
}
