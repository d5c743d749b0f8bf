package protocol

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An Option describes one job option. Its header, its flag, its key in job files and HTTP
// bodies, and its validation all follow from this one description.
type Option struct {
	Name  string // its key; the flag has - in place of _
	Shape Shape
	Value string // how its value is written, such as DURATION
	Usage string // one line of help
	// PerJob says that the value belongs to one job, as the ID of another job does. No rule
	// can set such an option.
	PerJob bool

	released bool // it also works under MetaPrefix; no further option ever will
	read     func(o *Options, value string) error
	write    func(o *Options) (values []string)
}

// A Shape says how many values an [Option] takes.
type Shape uint8

// The shapes.
const (
	Single Shape = iota
	List         // any number
	Keyed        // one for each name, written NAME=VALUE
	Switch       // "true" or "false"
)

// Header returns the header that gives the option a value.
func (o *Option) Header(value string) string {
	prefix, separator := OptionPrefix, "="
	if o.released {
		prefix = MetaPrefix // which an older broker understands too
	}
	if o.Shape == Keyed {
		separator = "."
	}
	return prefix + o.Name + separator + value
}

// KnownOptions returns every option of this version.
func KnownOptions() []Option { return slices.Clone(options) }

// To add an option, give it a field in [Options] and an entry here.
var options = slices.Concat(basicOptions, policyOptions)

var basicOptions = []Option{
	{
		Name: "priority", Value: "N", Usage: "higher goes first", released: true,
		read: func(o *Options, value string) (err error) {
			o.Priority, err = parseBetween(value, -MaxPriority, MaxPriority)
			o.noteZero("priority", o.Priority == 0)
			return err
		},
		write: func(o *Options) []string { return valueOf(o.Priority, slices.Contains(o.Zero, "priority")) },
	},
	textOption(Option{Name: "tenant", Value: "NAME", Usage: "whose share of the workers the job uses", released: true},
		"a tenant's name", func(o *Options) *string { return &o.Tenant }),
	durationOption(Option{Name: "timeout", Usage: "fail the job when an attempt runs longer", released: true},
		func(o *Options) *time.Duration { return &o.Timeout }),
	durationOption(Option{Name: "delay", Usage: "start no sooner than this after the job's arrival", released: true},
		func(o *Options) *time.Duration { return &o.Delay }),
	{
		Name: "needs", Shape: Keyed, Value: "NAME=AMOUNT", Usage: "a resource that the job takes, such as cpu=2", released: true,
		read: func(o *Options, value string) error {
			name, amount, _ := strings.Cut(value, "=")
			return readResource(&o.Needs, name, amount, ParseAmount)
		},
		write: func(o *Options) (values []string) {
			for _, name := range slices.Sorted(maps.Keys(o.Needs)) {
				values = append(values, name+"="+o.Needs[name].String())
			}
			return values
		},
	},
	listOption(Option{Name: "avoid", Value: "KEY=VALUE", Usage: "never a worker with this header", released: true},
		checkHeader, func(o *Options) *[]string { return &o.Avoid }),
	listOption(Option{Name: "prefer", Value: "KEY=VALUE", Usage: "a worker with this header, if one is free", released: true},
		checkHeader, func(o *Options) *[]string { return &o.Prefer }),
	textOption(Option{Name: "reservation", Value: "NAME", Usage: "run in this reservation", released: true},
		"a reservation's name", func(o *Options) *string { return &o.Reservation }),
	listOption(Option{Name: "after", Value: "ID", Usage: "wait until this job has succeeded", PerJob: true, released: true},
		checkID, func(o *Options) *[]string { return &o.After }),
	{
		Name: "copies", Value: "N", Usage: "how many workers must hold the job's output", released: true,
		read: func(o *Options, value string) (err error) {
			o.Copies, err = parseBetween(value, 1, 8)
			return err
		},
		write: func(o *Options) []string { return valueOf(o.Copies, false) },
	},
	textOption(Option{Name: "parent", Value: "ID", Usage: "the running job that submits this one", PerJob: true, released: true},
		"a job ID", func(o *Options) *string { return &o.Parent }),
	{
		Name: "file", Shape: List, Value: "NAME=sha256:HEX", Usage: "a file or folder for the job's working directory", PerJob: true,
		read: func(o *Options, value string) error { return addFile(&o.Files, value) },
		write: func(o *Options) (values []string) {
			for _, f := range o.Files {
				values = append(values, f.String())
			}
			return values
		},
	},
	{
		Name: "stdin", Value: "sha256:HEX", Usage: "the job's standard input", PerJob: true,
		read: func(o *Options, value string) (err error) {
			o.Stdin, err = ParseSum(value)
			return err
		},
		write: func(o *Options) []string {
			if o.Stdin == "" {
				return nil
			}
			return []string{SumPrefix + o.Stdin}
		},
	},
	{
		Name: "limit", Shape: Keyed, Value: "NAME=VALUE", Usage: "end the job past memory=64MiB, cpu=1s, processes=8 or disk=1GiB",
		read: func(o *Options, value string) error {
			had := len(o.Limits.Values())
			err := o.Limits.Set(value)
			if err == nil && len(o.Limits.Values()) == had {
				return errors.New("it is given twice")
			}
			return err
		},
		write: func(o *Options) []string { return o.Limits.Values() },
	},
	durationOption(Option{Name: "kill_grace", Usage: "the time from SIGTERM to SIGKILL at a cancel or a timeout (default 5s)"},
		func(o *Options) *time.Duration { return &o.KillGrace }),
	switchOption(Option{Name: "keep_output", Usage: "keep the job's output files even if it fails"},
		func(o *Options) *bool { return &o.KeepOutput }),
}

var optionNamed = func() map[string]*Option {
	byName := map[string]*Option{}
	for i := range options {
		byName[options[i].Name] = &options[i]
	}
	return byName
}()

func checkID(id string) error { return checkName(id, "a job ID") }

// valueOf returns a value as text, or nothing if it is zero and that is not to be sent.
func valueOf[T comparable](value T, evenZero bool) []string {
	var zero T
	if value == zero && !evenZero {
		return nil
	}
	return []string{fmt.Sprint(value)}
}

func (o *Options) noteZero(name string, isZero bool) {
	if isZero {
		o.Zero = append(o.Zero, name)
	}
}

func textOption(option Option, what string, field func(*Options) *string) Option {
	option.read = func(o *Options, value string) error {
		*field(o) = value
		return checkName(value, what)
	}
	option.write = func(o *Options) []string { return valueOf(*field(o), false) }
	return option
}

func durationOption(option Option, field func(*Options) *time.Duration) Option {
	option.Value = "DURATION"
	option.read = func(o *Options, value string) (err error) {
		*field(o), err = parseDuration(value)
		o.noteZero(option.Name, *field(o) == 0)
		return err
	}
	option.write = func(o *Options) []string { return valueOf(*field(o), slices.Contains(o.Zero, option.Name)) }
	return option
}

func switchOption(option Option, field func(*Options) *bool) Option {
	option.Shape = Switch
	option.read = func(o *Options, value string) (err error) {
		if *field(o), err = strconv.ParseBool(value); err != nil {
			return errors.New("want true or false")
		}
		o.noteZero(option.Name, !*field(o))
		return nil
	}
	option.write = func(o *Options) []string { return valueOf(*field(o), slices.Contains(o.Zero, option.Name)) }
	return option
}

func listOption(option Option, check func(string) error, field func(*Options) *[]string) Option {
	option.Shape = List
	option.read = func(o *Options, value string) error {
		*field(o) = append(*field(o), value)
		return check(value)
	}
	option.write = func(o *Options) []string { return *field(o) }
	return option
}
