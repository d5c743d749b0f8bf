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

	Files      []File // for its working directory; each must be in the file store
	Stdin      string // the checksum of its standard input, in the file store too
	Limits     Limits
	KillGrace  time.Duration // from SIGTERM to SIGKILL, at a cancel or a timeout
	KeepOutput bool          // keep its output even if it fails

	Batch string
	Index string // its number in an array or a table
	Row   string // its row of a table, as a JSON object

	Retries       int           // attempts after the first; it replaces workers.max_request_failures
	Backoff       time.Duration // before the first retry; it doubles for each next one
	RetryOn       []string      // [RetryOnFailed], [RetryOnTimeout] or exit codes; none means the first two
	AfterAny      []string      // jobs that must first have an outcome, whichever it is
	WaitForWorker time.Duration // for a capable worker to connect
	Concurrency   Concurrency
	At            time.Time // it starts no sooner
	Once          bool      // if the ID has finished, nothing runs and that outcome stands
	Rebuild       bool      // it may run again to replace its lost output

	Callback string // the entry of the broker's callbacks to which its outcome is posted

	// Zero names the options, such as "priority" or "timeout", that are sent even when they
	// are 0. A rule in the broker's config sets only the options that a job leaves out.
	Zero []string
}

// Headers returns the options that are set, as headers.
func (o Options) Headers() []string {
	var headers []string
	for _, option := range options {
		for _, value := range option.write(&o) {
			headers = append(headers, option.Header(value))
		}
	}
	return headers
}

// ParseOptions reads the options among a job's headers, and ignores the rest.
// An error names the option and the form that it takes.
func ParseOptions(headers []string) (Options, error) {
	var o Options
	var seen []*Option
	for _, header := range headers {
		option, value, err := lookUp(header)
		switch {
		case err != nil:
		case option == nil:
			continue
		case option.Shape != Single && option.Shape != Switch:
			err = option.read(&o, value)
		case slices.Contains(seen, option):
			err = errors.New("it is given twice")
		default:
			seen, err = append(seen, option), option.read(&o, value)
		}
		if err != nil {
			return Options{}, fmt.Errorf("option %s: %w", quote(header), err)
		}
	}
	return o, nil
}

// FindOption returns the option that a header sets, and its value as [Option.Header] takes
// it. For a requirement or a label, the option is nil.
func FindOption(header string) (option *Option, value string) {
	option, value, _ = lookUp(header)
	return option, value
}

func lookUp(header string) (option *Option, value string, err error) {
	rest, isMeta := strings.CutPrefix(header, MetaPrefix)
	if !isMeta {
		return nil, "", nil
	}
	rest, reserved := strings.CutPrefix(rest, OptionPrefix[len(MetaPrefix):])
	name, separator := rest, byte('=')
	if end := strings.IndexAny(rest, ".="); end >= 0 {
		name, separator, value = rest[:end], rest[end], rest[end+1:]
	}
	if reserved {
		name = strings.ReplaceAll(name, "-", "_")
	}
	option = optionNamed[name]
	switch known := option != nil && (reserved || option.released) && (separator == '=' || option.Shape == Keyed); {
	case !known && reserved:
		return nil, "", fmt.Errorf("this version has no such option, and %s is only for options", OptionPrefix)
	case !known:
		return nil, "", nil
	case option.Shape == Keyed && separator == '=':
		return option, value, errors.New("want " + option.Header(option.Value))
	}
	return option, value, nil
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
	d, err := ParseDuration(text)
	if err != nil || d < 0 || d > year {
		return 0, errors.New("want a duration from 0s to 8760h, such as 30s or 1h30m")
	}
	return d, nil
}
