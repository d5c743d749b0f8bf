package submit

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/evalbroker/evalbroker/protocol"
)

// parseFlags returns the defaults that a command line gives.
func parseFlags(options []option, args ...string) (jobSpec, error) {
	var f specFlags
	flags := pflag.NewFlagSet("submit", pflag.ContinueOnError)
	f.register(flags, options)
	if err := flags.Parse(args); err != nil {
		return jobSpec{}, err
	}
	return f.specOf(f.typed(flags), nil, newLocalFiles())
}

// headersOf returns the option headers of one line under some flags, or the error.
func headersOf(options []option, flags, line string) string {
	spec, err := parseFlags(options, strings.Fields(flags)...)
	if err == nil {
		spec, err = spec.withLine([]byte(line), options)
	}
	if err != nil {
		return err.Error()
	}
	return strings.Join(spec.optionHeaders(options), " ")
}

type optionCase struct{ flags, line, want string }

func expectHeaders(t *testing.T, options []option, cases []optionCase) {
	t.Helper()
	for _, c := range cases {
		if got := headersOf(options, c.flags, c.line); got != c.want {
			t.Errorf("%s with %s:\n got %s\nwant %s", c.flags, c.line, got, c.want)
		}
	}
}

func TestReleasedFlagsAndKeys(t *testing.T) {
	const all = "meta.priority=-2 meta.tenant=t meta.timeout=90s meta.delay=1h meta.needs.cpu=0.5 meta.needs.gpu=1 " +
		"meta.avoid=a=1,2 meta.prefer=b=1 meta.reservation=r meta.after=j,k meta.copies=2"
	expectHeaders(t, options, []optionCase{
		{"", `{}`, ""},
		{"--priority -2 --tenant t --timeout 90s --delay 1h --needs cpu=0.5,gpu=1 --avoid a=1,2 --prefer b=1 --reservation r --after j,k --copies 2", `{}`, all},
		{"", `{"priority": -2, "tenant": "t", "timeout": "90s", "delay": "1h", "needs": {"cpu": 0.5, "gpu": "1"}, "avoid": ["a=1,2"],
			"prefer": ["b=1"], "reservation": "r", "after": ["j,k"], "copies": 2}`, all},
		{"--priority 0 --timeout 0", `{}`, "meta.priority=0 meta.timeout=0"},
		{"--priority 7", `{"priority": 0}`, "meta.priority=0"},
		{"--priority 1 --priority 2", `{}`, "meta.priority=2"},
		{"--copies 0 --tenant= --timeout= --needs=", `{}`, ""},
		{"--copies 2 --tenant t", `{"copies": 0, "tenant": ""}`, ""},
		{"--priority 7 --needs cpu=1 --after a", `{"priority": null, "needs": null, "after": null}`, "meta.priority=7 meta.needs.cpu=1 meta.after=a"},
		{"--needs cpu=1,cpu2=1 --after a", `{"needs": {"cpu": 2}, "after": ["b"]}`, "meta.needs.cpu2=1 meta.needs.cpu=2 meta.after=a meta.after=b"},
		{"--parent p", `{}`, "unknown flag: --parent"},
		{"", `{"parent": "p"}`, `unknown field "parent"`},
	})
}

var laterOptions = []protocol.Option{
	{Name: "kill_wait", Value: "DURATION"},
	{Name: "tries", Value: "N"},
	{Name: "after_all", Shape: protocol.List, Value: "ID"},
	{Name: "bound", Shape: protocol.Keyed, Value: "NAME=SIZE"},
	{Name: "keep_all", Shape: protocol.Switch},
}

func TestANewOptionGetsAFlagAndAKey(t *testing.T) {
	const all = "meta.eb.kill_wait=5s meta.eb.tries=0 meta.eb.after_all=a meta.eb.after_all=b meta.eb.bound.disk=1GiB meta.eb.keep_all=true"
	expectHeaders(t, newOptions(laterOptions, nil), []optionCase{
		{"", `{}`, ""},
		{"--kill-wait 5s --tries 0 --after-all a --after-all b --bound disk=1GiB --keep-all", `{}`, all},
		{"", `{"kill_wait": "5s", "tries": 0, "after_all": ["a", "b"], "bound": {"disk": "1GiB"}, "Keep_All": true}`, all},
		{"--keep-all", `{"keep_all": false}`, "meta.eb.keep_all=false"},
		{"", `{"keep_all": "yes"}`, "keep_all: want true or false, not this string"},
		{"", `{"bound": ["disk=1"]}`, `bound: want an object such as {"NAME": "SIZE"}, not this array`},
		{"", `{"bound": {"disk": null}}`, `bound: want a number or a string for "disk"`},
	})
}

func TestAnOptionCanOverrideWhatIsGenerated(t *testing.T) {
	custom := newOptions(laterOptions, map[string]func(*option){
		"after_all": func(o *option) {
			o.addFlag = func(flags *pflag.FlagSet, name string) func() []string {
				list := flags.StringSliceP(name, "a", nil, "")
				return func() []string { return *list }
			}
			o.convert = func(_ origin, value string) (string, error) {
				if value == "x" {
					return "", errors.New("not x")
				}
				return value + "!", nil
			}
		},
	})
	expectHeaders(t, custom, []optionCase{
		{"-a a,b", `{"after_all": ["c"]}`, "meta.eb.after_all=a! meta.eb.after_all=b! meta.eb.after_all=c!"},
		{"-a a,x", `{}`, "--after-all: not x"},
		{"", `{"after_all": ["a", "x"]}`, "after_all: not x"},
	})
}

func TestEveryOverrideNamesAnOption(t *testing.T) {
	known := map[string]bool{}
	for _, o := range protocol.KnownOptions() {
		known[o.Name] = true
	}
	for name := range overrides {
		if !known[name] {
			t.Errorf("there is no option %s", name)
		}
	}
}

func TestHelpShowsEveryFlagAndKey(t *testing.T) {
	cmd := submitCommand()
	usage := cmd.UsageString()
	for _, o := range options {
		if !regexp.MustCompile(fmt.Sprintf(`--%s .*%s`, o.flagName(), regexp.QuoteMeta(o.Usage))).MatchString(usage) {
			t.Errorf("--%s is missing from\n%s", o.flagName(), usage)
		}
		if !regexp.MustCompile(`\s` + o.Name + `[,.]`).MatchString(cmd.Long) {
			t.Errorf("the key %s is missing from\n%s", o.Name, cmd.Long)
		}
	}
	if !strings.Contains(usage, "--timeout DURATION") || strings.Contains(usage, "(default [])") {
		t.Errorf("got\n%s", usage)
	}
}
