package submit

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// A jobSpec is a job as flags or a line of a file give it.
type jobSpec struct {
	ID          string                `json:"id"`
	Headers     []string              `json:"headers"`
	Payload     []string              `json:"payload"`
	Priority    *wholeNumber          `json:"priority"`
	Tenant      string                `json:"tenant"`
	Timeout     string                `json:"timeout"`
	Delay       string                `json:"delay"`
	Needs       map[string]specAmount `json:"needs"`
	Avoid       []string              `json:"avoid"`
	Prefer      []string              `json:"prefer"`
	Reservation string                `json:"reservation"`
	After       []string              `json:"after"`
	Copies      wholeNumber           `json:"copies"`
}

func (s *jobSpec) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&s.ID, "id", "", "the job's `ID` (default a random one)")
	flags.StringArrayVar(&s.Headers, "header", nil, "`key=value` that the worker must have; repeatable")
	flags.Int("priority", 0, "higher goes first")
	flags.StringVar(&s.Tenant, "tenant", "", "`name` of the tenant whose fair share the job uses")
	flags.StringVar(&s.Timeout, "timeout", "", "fail the job if it runs longer than this `duration`")
	flags.StringVar(&s.Delay, "delay", "", "start no sooner than this `duration` from now")
	flags.StringSlice("needs", nil, "`resource=amount`, such as cpu=2 or memory=4GiB; repeatable")
	flags.StringArrayVar(&s.Avoid, "avoid", nil, "never use a worker with this `key=value`; repeatable")
	flags.StringArrayVar(&s.Prefer, "prefer", nil, "use a free worker with this `key=value` if there is one; repeatable")
	flags.StringVar(&s.Reservation, "reservation", "", "`name` of the reservation to run in")
	flags.StringArrayVar(&s.After, "after", nil, "`ID` of a job that must succeed first; repeatable")
	flags.IntVar((*int)(&s.Copies), "copies", 0, "workers that must hold the output before the job is done")
}

// fromFlags completes the spec with what the flags could not put in it directly.
func (s jobSpec) fromFlags(cmd *cobra.Command, payload []string) (jobSpec, error) {
	needs, err := cmd.Flags().GetStringSlice("needs")
	if err != nil {
		return s, err
	}
	if cmd.Flags().Changed("priority") {
		priority, err := cmd.Flags().GetInt("priority")
		if err != nil {
			return s, err
		}
		s.Priority = new(wholeNumber(priority))
	}
	for i, need := range needs {
		needs[i] = protocol.MetaPrefix + "needs." + strings.TrimSpace(need)
	}
	options, err := protocol.ParseOptions(needs)
	if err != nil {
		return s, fmt.Errorf("--needs: %w", err)
	}
	s.Needs, s.Payload = convertAmounts[specAmount](options.Needs), payload
	return s, nil
}

func (s jobSpec) job() (client.Job, error) {
	// Durations are read as the broker reads them, for the same errors.
	var durations []string
	for name, value := range map[string]string{"timeout": s.Timeout, "delay": s.Delay} {
		if value != "" {
			durations = append(durations, protocol.MetaPrefix+name+"="+value)
		}
	}
	slices.Sort(durations)
	o, err := protocol.ParseOptions(durations)
	if err != nil {
		return client.Job{}, err
	}
	if s.Priority != nil {
		o.Priority = int(*s.Priority)
		if o.Priority == 0 {
			o.Zero = append(o.Zero, "priority")
		}
	}
	o.Tenant, o.Needs, o.Avoid, o.Prefer = s.Tenant, convertAmounts[protocol.Amount](s.Needs), s.Avoid, s.Prefer
	o.Reservation, o.After, o.Copies = s.Reservation, s.After, int(s.Copies)
	for name := range s.Needs {
		if strings.Contains(name, "=") {
			return client.Job{}, errors.New(strconv.Quote(name) + " is not a resource's name")
		}
	}
	job := client.Job{ID: s.ID, Headers: s.Headers, Payload: s.Payload, Options: o}
	return job, job.Validate()
}

// overlay returns a copy of the defaults that read has filled in. Single values
// replace the defaults, and lists and needs add to them.
func (s jobSpec) overlay(read func(*jobSpec) error) (jobSpec, error) {
	line := s
	// JSON is decoded into the memory that a pointer, a map or a slice has, which lines must not share.
	line.Priority, line.Needs = nil, maps.Clone(s.Needs)
	line.Headers, line.Payload, line.Avoid, line.Prefer, line.After = nil, nil, nil, nil, nil
	err := read(&line)
	line.Priority = cmp.Or(line.Priority, s.Priority)
	line.Headers, line.After = slices.Concat(s.Headers, line.Headers), slices.Concat(s.After, line.After)
	line.Avoid, line.Prefer = slices.Concat(s.Avoid, line.Avoid), slices.Concat(s.Prefer, line.Prefer)
	return line, err
}

// A wholeNumber is read from any JSON number that is one, since exporters write 5 as 5.0 or 5e0.
type wholeNumber int

func (n *wholeNumber) UnmarshalJSON(data []byte) error {
	return json.Unmarshal(plainNumber(data), (*int)(n))
}

// A specAmount is an amount that JSON may give with an exponent.
type specAmount protocol.Amount

func (a *specAmount) UnmarshalJSON(data []byte) error {
	return (*protocol.Amount)(a).UnmarshalJSON(plainNumber(data))
}

// plainNumber spells a number with no exponent or spare zeros, and leaves other values alone.
func plainNumber(data []byte) []byte {
	if n, err := strconv.ParseFloat(string(data), 64); err == nil {
		return strconv.AppendFloat(nil, n, 'f', -1, 64)
	}
	return data
}

func convertAmounts[To, From ~int64](amounts map[string]From) (converted map[string]To) {
	if len(amounts) > 0 {
		converted = make(map[string]To, len(amounts))
	}
	for name, amount := range amounts {
		converted[name] = To(amount)
	}
	return converted
}
