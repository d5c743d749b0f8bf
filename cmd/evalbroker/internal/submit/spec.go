package submit

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/jsonobject"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// A jobSpec is a job as the flags or a line of a file give it, before it is checked.
type jobSpec struct {
	id      string
	headers []string
	payload []string
	values  map[string][]string // of each option, by its name
	from    origin
}

// job checks the spec. It reads the options as the broker does, so the errors are the same.
func (s jobSpec) job() (client.Job, error) {
	parsed, err := protocol.ParseOptions(s.optionHeaders(options))
	if err != nil {
		return client.Job{ID: s.id}, withoutStandIns(err)
	}
	job := client.Job{ID: s.id, Headers: s.headers, Payload: s.payload, Options: parsed}
	return job, job.Validate()
}

func (s jobSpec) optionHeaders(options []option) (headers []string) {
	for _, o := range options {
		headers = append(headers, o.headers(s.values[o.Name])...)
	}
	return headers
}

// withLine returns a copy of the defaults s, with the keys of one JSON object applied.
// A key's letter case does not matter, and a key whose value is null counts as left out.
func (s jobSpec) withLine(object []byte, options []option) (jobSpec, error) {
	all, err := jsonobject.Members(object, strings.ToLower)
	if err != nil {
		return jobSpec{}, err
	}
	line := jobSpec{from: s.from, headers: slices.Clone(s.headers), values: map[string][]string{}}
	maps.Copy(line.values, s.values)
	for _, m := range all {
		if err := line.set(m, options); err != nil {
			return jobSpec{}, err
		}
	}
	return line, nil
}

func (s *jobSpec) set(m jsonobject.Member, options []option) error {
	key := strings.ToLower(m.Key)
	switch key {
	case "id":
		return readMember(m, "a string", &s.id)
	case "payload":
		return readMember(m, "a list of strings", &s.payload)
	case "headers":
		var headers []string
		err := readMember(m, `a list such as ["env=c"]`, &headers)
		s.headers = append(s.headers, headers...)
		return err
	}
	i := slices.IndexFunc(options, func(o option) bool { return o.Name == key })
	if i < 0 {
		return unknownKey(m.Key, options)
	}
	if string(m.Value) == "null" {
		return nil
	}
	o := options[i]
	values, err := o.ReadJSON(m.Value)
	if err == nil {
		values, err = o.converted(s.from, values)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	s.values[key] = o.merge(s.values[key], values)
	return nil
}

// readMember decodes a value. The form describes it, for the error about a value of another type.
func readMember(m jsonobject.Member, form string, into any) error {
	err := json.Unmarshal(m.Value, into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s: want %s, not this %s", strings.ToLower(m.Key), form, wrong.Value)
	}
	return err
}
