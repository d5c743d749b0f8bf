package protocol

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The causes that [Options.RetryOn] takes, beside exit codes.
const (
	RetryOnFailed  = "failed"  // any FAILED from the job itself
	RetryOnTimeout = "timeout" // the option timeout
)

// maxRetries bounds [Options.Retries].
const maxRetries = 1000

// A Concurrency lets at most so many jobs with one key run at once. The zero value is no bound.
type Concurrency struct {
	Key  string
	Most int
}

// String returns it as KEY=N.
func (c Concurrency) String() string { return c.Key + "=" + strconv.Itoa(c.Most) }

func parseConcurrency(text string) (Concurrency, error) {
	const most = 1_000_000
	end := strings.LastIndexByte(text, '=')
	n, err := parseBetween(text[end+1:], 1, most)
	if end < 1 || err != nil {
		return Concurrency{}, errors.New("want a key and a number above 0, such as deploy=1")
	}
	return Concurrency{text[:end], n}, nil
}

// addRetryCauses reads a list such as timeout,75.
func addRetryCauses(causes *[]string, list string) error {
	for cause := range strings.SplitSeq(strings.ToLower(list), ",") {
		cause = strings.TrimSpace(cause)
		if code, err := parseBetween(cause, 1, 255); err == nil {
			cause = strconv.Itoa(code)
		} else if cause != RetryOnFailed && cause != RetryOnTimeout {
			return errors.New("want failed, timeout or exit codes from 1 to 255, with commas between")
		}
		if !slices.Contains(*causes, cause) {
			*causes = append(*causes, cause)
		}
	}
	return nil
}

func parseTime(text string) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil || at.Year() < 1970 || at.Year() > 2200 {
		return time.Time{}, errors.New("want a time with its zone, such as 2030-06-01T09:00:00+02:00")
	}
	return at.UTC(), nil
}

// The options that put a job in a batch, say when and how often it runs, and say who is told.
var policyOptions = []Option{
	textOption(Option{Name: "batch", Value: "NAME", Usage: "the batch that the job belongs to"},
		"a batch's name", func(o *Options) *string { return &o.Batch }),
	textOption(Option{Name: "index", Value: "N", Usage: "the job's number in an array or a table", PerJob: true},
		"a number", func(o *Options) *string { return &o.Index }),
	textOption(Option{Name: "row", Value: "JSON", Usage: "the job's row of a table, as a JSON object", PerJob: true},
		"a JSON object", func(o *Options) *string { return &o.Row }),
	{
		Name: "retries", Value: "N", Usage: "run the job again up to this many times when it fails",
		read: func(o *Options, value string) (err error) {
			o.Retries, err = parseBetween(value, 0, maxRetries)
			o.noteZero("retries", o.Retries == 0)
			return err
		},
		write: func(o *Options) []string { return valueOf(o.Retries, slices.Contains(o.Zero, "retries")) },
	},
	durationOption(Option{Name: "backoff", Usage: "wait this long before the first retry, and twice as long before each next one"},
		func(o *Options) *time.Duration { return &o.Backoff }),
	{
		Name: "retry_on", Shape: List, Value: "LIST", Usage: "what is retried: failed, timeout or exit codes (default failed,timeout)",
		read:  func(o *Options, value string) error { return addRetryCauses(&o.RetryOn, value) },
		write: func(o *Options) []string { return o.RetryOn },
	},
	listOption(Option{Name: "after_any", Value: "ID", Usage: "wait until this job has any outcome", PerJob: true},
		checkID, func(o *Options) *[]string { return &o.AfterAny }),
	durationOption(Option{Name: "wait_for_worker", Usage: "wait this long for a capable worker, in place of a rejection"},
		func(o *Options) *time.Duration { return &o.WaitForWorker }),
	{
		Name: "concurrency", Value: "KEY=N", Usage: "at most N jobs with this key run at once",
		read: func(o *Options, value string) (err error) {
			o.Concurrency, err = parseConcurrency(value)
			return err
		},
		write: func(o *Options) []string { return valueOf(o.Concurrency, false) },
	},
	{
		Name: "at", Value: "TIME", Usage: "start no sooner than this", PerJob: true,
		read: func(o *Options, value string) (err error) {
			o.At, err = parseTime(value)
			return err
		},
		write: func(o *Options) []string {
			if o.At.IsZero() {
				return nil
			}
			return []string{o.At.UTC().Format(time.RFC3339Nano)}
		},
	},
	switchOption(Option{Name: "once", Usage: "if the ID has finished, run nothing and keep that outcome"},
		func(o *Options) *bool { return &o.Once }),
	switchOption(Option{Name: "rebuild", Usage: "the job may run again to replace its output if that is lost"},
		func(o *Options) *bool { return &o.Rebuild }),
	textOption(Option{Name: "callback", Value: "NAME", Usage: "post the job's outcome to this entry of the broker's callbacks"},
		"a callback's name", func(o *Options) *string { return &o.Callback }),
}
