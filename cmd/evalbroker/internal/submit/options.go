package submit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/protocol"
)

// An option is a job option as submit offers it: a flag, and a key in job files.
// Both give values as text, in the form that [protocol.Option.Header] takes.
type option struct {
	protocol.Option

	// addFlag adds the flag, and returns a function that gives its values after parsing.
	addFlag func(flags *pflag.FlagSet, name string) (values func() []string)
	// convert, if set, turns a value that the user gave into the one that is sent. An empty
	// result leaves the value out.
	convert func(from origin, value string) (string, error)
}

// options has a flag and a key for every option that the protocol knows.
var options = newOptions(protocol.KnownOptions(), overrides)

// overrides change what is generated for the named options. With nil, the option has no
// flag and no key.
var overrides = map[string]func(*option){
	"parent": nil, // The client takes it from the job that it runs in.
	"index":  nil, // --array and --each set these two.
	"row":    nil,
	"at": func(o *option) {
		o.convert = exactTime
		o.Usage += `: 2h, 22:00, "tomorrow 09:00" or "2030-06-01 09:00"`
		o.addFlag = o.textFlag
	},
	"copies": func(o *option) { o.convert = omitZero },
	"file": func(o *option) {
		o.Value, o.convert = "[NAME=]PATH", origin.namedFile
		o.Usage += ", or NAME=sha256:HEX from put"
		o.addFlag = o.listFlag
	},
	"stdin": func(o *option) {
		o.Value, o.convert = "PATH", origin.standardInput
		o.Usage += ": a file, sha256:HEX from put, or - for this command's own"
		o.addFlag = o.stringFlag
	},
}

// exactTime turns a time as people write it into the one form that the broker takes.
func exactTime(_ origin, value string) (string, error) {
	var at time.Time
	if err := cli.At(&at).Set(value); err != nil {
		return "", fmt.Errorf("%w, not %q", err, value)
	}
	return at.Format(time.RFC3339Nano), nil
}

// omitZero is for an option whose 0 means the broker's default, which no header can say.
func omitZero(_ origin, value string) (string, error) {
	if value == "0" {
		return "", nil
	}
	return value, nil
}

func newOptions(known []protocol.Option, overrides map[string]func(*option)) (all []option) {
	for _, declared := range known {
		o := generate(declared)
		if override, found := overrides[o.Name]; found {
			if override == nil {
				continue
			}
			override(&o)
		}
		all = append(all, o)
	}
	return all
}

// generate chooses an option's flag by its shape and by how its value is written.
func generate(declared protocol.Option) option {
	o := option{Option: declared}
	switch {
	case o.Shape == protocol.Switch:
		o.addFlag = o.switchFlag
	case o.Shape == protocol.Keyed:
		o.addFlag = o.keyedFlag
	case o.Shape == protocol.List:
		o.addFlag = o.listFlag
	case o.Value == "N":
		o.addFlag = o.numberFlag
	default:
		o.addFlag = o.textFlag
	}
	return o
}

func (o option) flagName() string { return strings.ReplaceAll(o.Name, "_", "-") }

func (o option) converted(from origin, given []string) (values []string, err error) {
	if o.convert == nil {
		return given, nil
	}
	for _, value := range given {
		if value, err = o.convert(from, value); err != nil {
			return nil, err
		}
		values = append(values, value)
	}
	return without("", values), nil
}

// merge combines the flag's values with a line's. A list adds to the flag's, a keyed
// option replaces them name by name, and any other replaces the flag's value.
func (o option) merge(defaults, line []string) []string {
	switch o.Shape {
	case protocol.List:
		return slices.Concat(defaults, line)
	case protocol.Keyed:
		kept := slices.DeleteFunc(slices.Clone(defaults), func(pair string) bool {
			name, _, _ := strings.Cut(pair, "=")
			return slices.ContainsFunc(line, func(own string) bool { return strings.HasPrefix(own, name+"=") })
		})
		return append(kept, line...)
	}
	return line
}

func (o option) headers(values []string) (headers []string) {
	for _, value := range values {
		headers = append(headers, o.Header(value))
	}
	return headers
}

func without(unwanted string, values []string) []string {
	return slices.DeleteFunc(values, func(value string) bool { return value == unwanted })
}
