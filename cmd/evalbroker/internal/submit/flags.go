package submit

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// specFlags are the flags that describe a job.
type specFlags struct {
	id      string
	headers []string
	options []option
	values  map[string]func() []string // by the option's name
}

func (f *specFlags) register(flags *pflag.FlagSet, options []option) {
	flags.StringVar(&f.id, "id", "", "the job's `ID` (default a random one)")
	flags.StringArrayVar(&f.headers, "header", nil, "`key=value` that the worker must have; repeatable")
	f.options, f.values = options, map[string]func() []string{}
	for _, o := range options {
		f.values[o.Name] = o.addFlag(flags, o.flagName())
	}
}

// typed returns the values of the options that were given, by name, as the user wrote them.
func (f *specFlags) typed(flags *pflag.FlagSet) map[string][]string {
	typed := map[string][]string{}
	for _, o := range f.options {
		if flags.Changed(o.flagName()) {
			typed[o.Name] = f.values[o.Name]()
		}
	}
	return typed
}

// specOf returns the job that the flags describe.
func (f *specFlags) specOf(typed map[string][]string, payload []string, local *localFiles) (jobSpec, error) {
	spec := jobSpec{from: origin{files: local}, id: f.id, headers: f.headers, payload: payload, values: map[string][]string{}}
	for _, o := range f.options {
		values, err := o.converted(spec.from, typed[o.Name])
		if err != nil {
			return spec, fmt.Errorf("--%s: %w", o.flagName(), err)
		}
		spec.values[o.Name] = values
	}
	return spec, nil
}

// jobOf is [jobSpec.job] that names the first flag whose value a broker would refuse.
func (f *specFlags) jobOf(spec jobSpec) (client.Job, error) {
	for _, o := range f.options {
		if _, err := protocol.ParseOptions(o.headers(spec.values[o.Name])); err != nil {
			return client.Job{}, fmt.Errorf("--%s: %w", o.flagName(), withoutStandIns(err))
		}
	}
	return spec.job()
}

func (o option) switchFlag(flags *pflag.FlagSet, name string) func() []string {
	on := flags.Bool(name, false, o.Usage)
	return func() []string { return []string{strconv.FormatBool(*on)} }
}

func (o option) numberFlag(flags *pflag.FlagSet, name string) func() []string {
	n := flags.Int(name, 0, o.Usage)
	return func() []string { return []string{strconv.Itoa(*n)} }
}

func (o option) stringFlag(flags *pflag.FlagSet, name string) func() []string {
	text := flags.String(name, "", o.Usage)
	showAs(flags.Lookup(name), o.Value)
	return func() []string { return []string{*text} }
}

// textFlag leaves the option out if its value is empty.
func (o option) textFlag(flags *pflag.FlagSet, name string) func() []string {
	values := o.stringFlag(flags, name)
	return func() []string { return without("", values()) }
}

// listFlag does not split at commas, which an ID or a header may contain.
func (o option) listFlag(flags *pflag.FlagSet, name string) func() []string {
	list := flags.StringArray(name, nil, o.Usage+"; repeatable")
	showAs(flags.Lookup(name), o.Value)
	return func() []string { return *list }
}

// keyedFlag also takes several pairs at once, as in "cpu=2, memory=4GiB".
func (o option) keyedFlag(flags *pflag.FlagSet, name string) func() []string {
	pairs := flags.StringSlice(name, nil, o.Usage+"; repeatable")
	showAs(flags.Lookup(name), o.Value)
	return func() (trimmed []string) {
		for _, pair := range *pairs {
			trimmed = append(trimmed, strings.TrimSpace(pair))
		}
		return trimmed
	}
}

// showAs makes the help show a placeholder such as DURATION in place of the flag's Go type.
func showAs(flag *pflag.Flag, placeholder string) {
	shown := shownValue{flag.Value, placeholder}
	if list, repeatable := flag.Value.(pflag.SliceValue); repeatable {
		flag.Value, flag.DefValue = shownList{shown, list}, ""
	} else {
		flag.Value = shown
	}
}

type shownValue struct {
	pflag.Value
	placeholder string
}

func (v shownValue) Type() string { return v.placeholder }

// A shownList is still a [pflag.SliceValue], so that shell completion offers its flag again.
type shownList struct {
	shownValue
	pflag.SliceValue
}

// String is empty for an empty list, which the help would otherwise show as a default of [].
func (l shownList) String() string { return strings.Join(l.GetSlice(), ",") }
