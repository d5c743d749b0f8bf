package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/evalbroker/evalbroker/protocol"
)

// A value reads, checks and shows one field. Reading and checking are apart so
// that a Config built in Go is held to the same rules as a file.
type value struct {
	read     func(raw any) error // raw is a string, or lists and maps of them
	check    func() error
	show     func() string
	field    any  // points to the field
	fromFile bool // <key>_file may name a file that holds it
}

// scalar is a value written as one piece of text. A nil check allows any.
func scalar[T any](field *T, parse func(string) (T, error), check func(T) error) value {
	return value{
		field: field,
		read: func(raw any) error {
			text, ok := raw.(string)
			if !ok {
				return errors.New("want one value, not a list or a section; quote a value that starts with [ or {")
			}
			parsed, err := parse(text)
			if err == nil {
				*field = parsed
			}
			return err
		},
		check: func() error {
			if check == nil {
				return nil
			}
			return check(*field)
		},
		show: func() string { return fmt.Sprint(*field) },
	}
}

func text(field *string, check func(string) error) value {
	return scalar(field, func(s string) (string, error) { return s, nil }, check)
}

func optional(check func(string) error) func(string) error {
	return func(s string) error {
		if s == "" {
			return nil
		}
		return check(s)
	}
}

// secret hides a value, whose errors must not quote it either.
func secret(v value) value {
	show := v.show
	v.fromFile = true
	v.show = func() string {
		if show() == "" {
			return ""
		}
		return "(hidden)"
	}
	return v
}

// orOff lets a value whose zero turns something off be written as off.
func orOff(v value) value {
	read, show := v.read, v.show
	v.read = func(raw any) error {
		if s, ok := raw.(string); ok && isOff(s) {
			raw = "0"
		}
		return read(raw)
	}
	v.show = func() string {
		if shown := show(); shown != "0" && shown != "0s" {
			return shown
		}
		return "off"
	}
	return v
}

func isOff(s string) bool { return strings.EqualFold(strings.TrimSpace(s), "off") }

func choice(field *string, aliases map[string]string, choices ...string) value {
	return scalar(field, func(s string) (string, error) {
		s = strings.ToLower(strings.TrimSpace(s))
		if name, ok := aliases[s]; ok {
			return name, nil
		}
		return s, nil
	}, func(s string) error {
		if !slices.Contains(choices, s) {
			return fmt.Errorf("%+.60q is not one of %s", s, strings.Join(choices, ", "))
		}
		return nil
	})
}

// path reads a path that may start with ~/, less a suffix that the broker adds itself.
func path(field *string, suffix string) value {
	return scalar(field, func(s string) (string, error) { return expandHome(strings.TrimSuffix(s, suffix)) }, nil)
}

func expandHome(path string) (string, error) {
	rest, ok := strings.CutPrefix(path, "~/")
	if !ok {
		return path, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, rest), err
}

func number(field *int, least, most int) value {
	return bounded(field, least, most, fmt.Sprintf("a whole number from %d to %d", least, most))
}

func port(field *int) value { return bounded(field, 0, 65535, "a port (1-65535)") }

func bounded(field *int, least, most int, want string) value {
	return scalar(field, func(s string) (int, error) {
		n, err := strconv.Atoi(digits(s))
		if err != nil {
			return 0, fmt.Errorf("%.60q is not %s", s, want)
		}
		return n, nil
	}, func(n int) error {
		if n < least || n > most {
			return fmt.Errorf("%d is not %s", n, want)
		}
		return nil
	})
}

// digits drops the underscores with which YAML groups a number's digits.
func digits(s string) string {
	s = strings.Join(strings.Fields(s), " ") // Text that was pasted may have a no-break space before its unit.
	return strings.ReplaceAll(s, "_", "")
}

// size reads bytes in the form that a job's needs take.
func size[T int | int64](field *T, least T) value {
	v := scalar(field, func(s string) (T, error) {
		amount, err := protocol.ParseAmount(digits(s))
		if err != nil || amount%protocol.One != 0 {
			return 0, fmt.Errorf("%.60q is not a size up to 1024TiB; write bytes, or a unit as in 512KiB, 10MB or 4GiB", s)
		}
		return T(amount / protocol.One), nil
	}, func(n T) error {
		if n < least {
			return fmt.Errorf("%d is too small; the least is %d", n, least)
		}
		return nil
	})
	v.show = func() string { return (protocol.Amount(*field) * protocol.One).String() }
	return v
}

const day = 24 * time.Hour

func duration(field *time.Duration, least time.Duration) value {
	return between(field, protocol.ParseDuration, least, 10*year)
}

// milliseconds is a ReCodEx duration, in which a bare number has a unit.
func milliseconds(field *time.Duration) value {
	return between(field, func(s string) (time.Duration, error) {
		if _, err := strconv.Atoi(digits(s)); err == nil {
			s = digits(s) + "ms"
		}
		return protocol.ParseDuration(s)
	}, time.Millisecond, time.Hour)
}

func between(field *time.Duration, parse func(string) (time.Duration, error), least, most time.Duration) value {
	v := scalar(field, parse, func(d time.Duration) error {
		if d < least || d > most {
			return fmt.Errorf("%s is not a duration from %s to %s", showDuration(d), showDuration(least), showDuration(most))
		}
		return nil
	})
	v.show = func() string { return showDuration(*field) }
	return v
}

func showDuration(d time.Duration) string {
	switch {
	case d == 0:
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	case d%time.Hour == 0:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d%time.Minute == 0:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return d.String()
}

// list is a value written as a YAML list, or as text that split takes apart.
func list[T any](field *[]T, split func(string) []string, item func(*T) value) value {
	return value{
		field: field,
		read: func(raw any) error {
			var items []any
			switch raw := raw.(type) {
			case []any:
				items = raw
			case string:
				for _, s := range split(raw) {
					items = append(items, s)
				}
				if len(items) == 0 { // a template's empty variable must not lift an allow-list
					return errors.New("it is empty; write [] for a list with no entries")
				}
			default:
				return errors.New("want a list, with - before each entry")
			}
			*field = slices.Grow([]T(nil), len(items))[:len(items)]
			return each(*field, func(i int, t *T) error {
				if items[i] == nil {
					return errors.New("it is empty; quote a value that starts with #")
				}
				return item(t).read(items[i])
			})
		},
		check: func() error {
			return each(*field, func(_ int, t *T) error { return item(t).check() })
		},
		show: func() string {
			shown := make([]string, len(*field))
			for i := range *field {
				shown[i] = item(&(*field)[i]).show()
			}
			return "[" + strings.Join(shown, ", ") + "]"
		},
	}
}

func each[T any](items []T, do func(int, *T) error) error {
	for i := range items {
		if err := do(i, &items[i]); err != nil {
			return fmt.Errorf("entry %d: %w", i+1, err)
		}
	}
	return nil
}

// words is a list whose entries hold no comma or space, so text may hold several.
func words(field *[]string, check func(string) error) value {
	return list(field, splitWords, func(s *string) value { return text(s, check) })
}

func splitWords(s string) []string {
	return strings.FieldsFunc(s, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
