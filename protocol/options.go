package protocol

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// MetaPrefix starts the headers that take no part in matching.
const MetaPrefix = "meta."

// OptionPrefix starts the headers that are options and never labels, so an unknown name
// under it is an error. The options that also work under [MetaPrefix] are a closed list.
const OptionPrefix = MetaPrefix + "eb."

// MaxPriority is the highest priority, and its negative is the lowest.
const MaxPriority = 1_000_000

// Options say how a job is scheduled. They travel as meta. headers, which the
// ReCodEx broker tolerates. The zero value is a job with no options.
type Options struct {
	Priority    int // higher goes first
	Tenant      string
	Timeout     time.Duration // of one attempt; passing it fails the job
	Delay       time.Duration
	Needs       map[string]Amount
	Avoid       []string // key=value: never a worker with that header
	Prefer      []string // key=value: a free worker with that header, if there is one
	Reservation string
	After       []string // jobs that must succeed first
	Copies      int      // workers that must hold its output before it is done
	Parent      string   // the running job that submitted it

	// Zero names those of "priority", "timeout" and "delay" that are sent even when they
	// are 0. A rule in the broker's config sets only the options that a job leaves out.
	Zero []string
}

// Headers returns the options that are set, as headers.
func (o Options) Headers() []string {
	headers := appendField(nil, "meta.priority", o.Priority)
	headers = appendField(headers, "meta.tenant", o.Tenant)
	headers = appendField(headers, "meta.timeout", o.Timeout)
	headers = appendField(headers, "meta.delay", o.Delay)
	headers = o.appendZero(headers, "priority", o.Priority == 0, "0")
	headers = o.appendZero(headers, "timeout", o.Timeout == 0, "0s")
	headers = o.appendZero(headers, "delay", o.Delay == 0, "0s")
	headers = appendAmounts(headers, "meta.needs.", o.Needs)
	headers = appendEach(headers, "meta.avoid", o.Avoid)
	headers = appendEach(headers, "meta.prefer", o.Prefer)
	headers = appendField(headers, "meta.reservation", o.Reservation)
	headers = appendEach(headers, "meta.after", o.After)
	headers = appendField(headers, "meta.copies", o.Copies)
	return appendField(headers, "meta.parent", o.Parent)
}

func (o Options) appendZero(headers []string, name string, isZero bool, zero string) []string {
	if isZero && slices.Contains(o.Zero, name) {
		return append(headers, MetaPrefix+name+"="+zero)
	}
	return headers
}

func (o *Options) noteZero(name string, isZero bool) {
	if isZero {
		o.Zero = append(o.Zero, name)
	}
}

// errNoSuchOption is no error under MetaPrefix, where the header is then a label.
var errNoSuchOption = errors.New("this version has no such option, and a label may not start with " + OptionPrefix)

// ParseOptions reads the options among a job's headers, and ignores the rest.
// An error names the option and the form that it takes.
func ParseOptions(headers []string) (Options, error) {
	var o Options
	var seen []string
	for _, header := range headers {
		option, ok := strings.CutPrefix(header, MetaPrefix)
		if !ok {
			continue
		}
		option, reserved := strings.CutPrefix(option, OptionPrefix[len(MetaPrefix):])
		name, value, _ := strings.Cut(option, "=")
		single, err := o.read(name, value)
		if errors.Is(err, errNoSuchOption) && !reserved {
			continue
		}
		if single {
			if slices.Contains(seen, name) {
				err = errors.New("it is given twice")
			}
			seen = append(seen, name)
		}
		if err != nil {
			return Options{}, fmt.Errorf("option %s: %w", quote(header), err)
		}
	}
	return o, nil
}

// read sets one option, and says whether it is one that may not be repeated.
func (o *Options) read(name, value string) (single bool, err error) {
	switch name {
	case "priority":
		o.Priority, err = parseBetween(value, -MaxPriority, MaxPriority)
		o.noteZero(name, o.Priority == 0)
	case "copies":
		o.Copies, err = parseBetween(value, 1, 8)
	case "timeout":
		o.Timeout, err = parseDuration(value)
		o.noteZero(name, o.Timeout == 0)
	case "delay":
		o.Delay, err = parseDuration(value)
		o.noteZero(name, o.Delay == 0)
	case "tenant":
		o.Tenant, err = value, checkName(value, "a tenant's name")
	case "reservation":
		o.Reservation, err = value, checkName(value, "a reservation's name")
	case "parent":
		o.Parent, err = value, checkName(value, "a job ID")
	case "after":
		o.After = append(o.After, value)
		return false, checkName(value, "a job ID")
	case "avoid":
		o.Avoid = append(o.Avoid, value)
		return false, checkHeader(value)
	case "prefer":
		o.Prefer = append(o.Prefer, value)
		return false, checkHeader(value)
	case "needs":
		return false, errors.New("want meta.needs.<resource>=AMOUNT")
	default:
		if resource, ok := strings.CutPrefix(name, "needs."); ok {
			return false, readResource(&o.Needs, resource, value, ParseAmount)
		}
		return false, errNoSuchOption
	}
	return true, err
}

func checkName(name, what string) error {
	if name == "" {
		return errors.New("want " + what)
	}
	return nil
}

func parseBetween(text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("want a whole number from %d to %d", least, most)
	}
	return n, nil
}

func parseDuration(text string) (time.Duration, error) {
	const year = 8760 * time.Hour
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > year {
		return 0, errors.New("want a duration from 0s to 8760h, such as 30s or 1h30m")
	}
	return d, nil
}
