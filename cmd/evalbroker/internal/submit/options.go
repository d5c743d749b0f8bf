package submit

import (
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/evalbroker/evalbroker/protocol"
)

// An option is a job option as submit offers it: a flag, and a key in job files.
// Both give values as text, in the form that [protocol.Option.Header] takes.
type option struct {
	protocol.Option

	// addFlag adds the flag, and returns a function that gives its values after parsing.
	addFlag func(flags *pflag.FlagSet, name string) (values func() []string)
	// readKey reads the key's JSON value, which is not null.
	readKey func(value []byte) ([]string, error)
	// form describes that JSON value, for the error about a value of another type.
	form string
	// convert, if set, turns what the user gave into what is sent. It runs once for the
	// flag, and once for each line that has the key.
	convert func(values []string) ([]string, error)
}

// options has a flag and a key for every option that the protocol knows.
var options = newOptions(protocol.KnownOptions(), overrides)

// overrides change what is generated for the named options. An option that needs work on
// the client, such as reading a file, sets convert here, or replaces addFlag and readKey.
// With nil, the option has no flag and no key.
var overrides = map[string]func(*option){
	"parent": nil, // The client takes it from the job that it runs in.
	"needs":  func(o *option) { o.readKey, o.form = keyedReader("resource"), `an object such as {"cpu": 2}` },
	"limit":  func(o *option) { o.form = `an object such as {"memory": "64MiB", "cpu": "1s"}` },
	"copies": func(o *option) { // 0 means the broker's default, which no header can say.
		o.convert = func(values []string) ([]string, error) { return without("0", values), nil }
	},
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

// generate chooses an option's flag and key by its shape and by how its value is written.
func generate(declared protocol.Option) option {
	o := option{Option: declared}
	switch {
	case o.Shape == protocol.Switch:
		o.addFlag, o.readKey, o.form = o.switchFlag, readSwitch, "true or false"
	case o.Shape == protocol.Keyed:
		name, value, _ := strings.Cut(o.Value, "=")
		o.addFlag, o.readKey, o.form = o.keyedFlag, keyedReader(o.Name), `an object such as {"`+name+`": "`+value+`"}`
	case o.Shape == protocol.List && o.Value == "KEY=VALUE":
		o.addFlag, o.readKey, o.form = o.listFlag, readList, formHeaders
	case o.Shape == protocol.List:
		o.addFlag, o.readKey, o.form = o.listFlag, readList, formList
	case o.Value == "N":
		o.addFlag, o.readKey, o.form = o.numberFlag, readNumber, "a whole number"
	case o.Value == "DURATION":
		o.addFlag, o.readKey, o.form = o.textFlag, readText, `a duration such as "30s"`
	default:
		o.addFlag, o.readKey, o.form = o.textFlag, readText, formText
	}
	return o
}

func (o option) flagName() string { return strings.ReplaceAll(o.Name, "_", "-") }

func (o option) converted(values []string) ([]string, error) {
	if o.convert == nil {
		return values, nil
	}
	return o.convert(values)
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
