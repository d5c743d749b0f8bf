package protocol

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Init registers a worker. It states all that the broker knows of the worker,
// so a native one sends it again whenever any of that changes.
type Init struct {
	HWGroup     string
	Headers     []string // key=value
	Description string
	CurrentJob  string

	// Instance marks a native worker, and is new at each start of its process.
	// The fields below count only with it. The ReCodEx broker ignores them all.
	Instance  string
	Name      string // stable across restarts, and unique in the fleet
	Slots     int    // jobs at once; 0 means 1
	Leaving   bool   // it finishes what it holds, and takes no more
	Resources map[string]Amount
	Units     map[string][]string // see [ParseUnits]
	Running   []Attempt           // every attempt that is not yet [Recorded]
	Transfer  Transfer            // zero if it serves no outputs
	Features  []string            // what it can do that not every such worker can, such as [FeatureAnswers]
	Answers   uint64              // the Ask of the latest [Intro] that it has read
	Trouble   string              // with Leaving: the fault in its surroundings that keeps it from taking jobs
}

// FeatureAnswers says that a worker repeats the Ask of an [Intro] in every later [Init].
// The broker can then tell whether an init was written before a job reached the worker.
const FeatureAnswers = "answers"

// A Token names one attempt at one job. Zero is none.
type Token uint64

// An Attempt is a job that a native worker holds.
type Attempt struct {
	Token Token
	ID    string
}

// String returns the attempt as TOKEN:ID.
func (a Attempt) String() string { return fmt.Sprintf("%d:%s", a.Token, a.ID) }

// Frames implements [Message].
func (m Init) Frames() []string {
	frames := append(append([]string{"init", m.HWGroup}, m.Headers...), "")
	bare := len(frames) - 1
	frames = appendField(frames, "description", m.Description)
	frames = appendField(frames, "current_job", m.CurrentJob)
	frames = appendField(frames, "instance", m.Instance)
	frames = appendField(frames, "name", m.Name)
	frames = appendField(frames, "slots", m.Slots)
	frames = appendField(frames, "leaving", m.Leaving)
	frames = appendAmounts(frames, "resource.", m.Resources)
	frames = appendUnits(frames, m.Units)
	frames = appendEach(frames, "running", m.Running)
	frames = appendField(frames, "transfer.address", m.Transfer.Address)
	frames = appendField(frames, "transfer.pin", m.Transfer.Pin)
	frames = appendField(frames, "transfer.secret", m.Transfer.Secret)
	frames = appendEach(frames, "feature", m.Features)
	frames = appendField(frames, "answers", m.Answers)
	frames = appendField(frames, "trouble", m.Trouble)
	if len(frames) == bare+1 {
		return frames[:bare]
	}
	return frames
}

func appendAmounts(frames []string, prefix string, amounts map[string]Amount) []string {
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		frames = append(frames, prefix+name+"="+amounts[name].String())
	}
	return frames
}

func appendUnits(frames []string, units map[string][]string) []string {
	for _, name := range slices.Sorted(maps.Keys(units)) {
		frames = append(frames, "units."+name+"="+strings.Join(units[name], ","))
	}
	return frames
}

func parseInit(frames []string) (Message, error) {
	if len(frames) < 2 {
		return nil, errors.New("init has no hardware group")
	}
	headers, fields, _ := section(frames[2:])
	m := Init{HWGroup: frames[1], Headers: headers}
	if err := errors.Join(checkHeaders(headers), eachField(fields, m.read)); err != nil {
		return nil, fmt.Errorf("init: %w", err)
	}
	for name := range m.Units {
		if _, both := m.Resources[name]; both {
			return nil, fmt.Errorf("init: %s is both a counted resource and a list of units", name)
		}
	}
	if m.Instance != "" && m.Name == "" {
		return nil, errors.New("init has an instance but no name")
	}
	return m, nil
}

func (m *Init) read(key, value string) (err error) {
	switch key {
	case "description":
		m.Description = value
	case "current_job":
		m.CurrentJob = value
	case "instance":
		m.Instance = value
	case "name":
		m.Name = value
	case "slots":
		m.Slots, err = parseCount[int](value)
	case "leaving":
		m.Leaving = value == "true"
	case "running":
		token, id, _ := strings.Cut(value, ":")
		var a Attempt
		a, err = parseAttempt(id, token)
		m.Running = append(m.Running, a)
	case "feature":
		m.Features = append(m.Features, value)
	case "answers":
		m.Answers, err = parseCount[uint64](value)
	case "trouble":
		m.Trouble = value
	case "transfer.address":
		m.Transfer.Address = value
	case "transfer.pin":
		m.Transfer.Pin = value
	case "transfer.secret":
		m.Transfer.Secret = value
	default:
		if name, ok := strings.CutPrefix(key, "resource."); ok {
			return readResource(&m.Resources, name, value, ParseAmount)
		}
		if name, ok := strings.CutPrefix(key, "units."); ok {
			return readResource(&m.Units, name, value, ParseUnits)
		}
	}
	return err
}

func parseToken(text string) (Token, error) {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil || n == 0 {
		return 0, errors.New("want a token, which is a number above 0")
	}
	return Token(n), nil
}

func parseAttempt(id, token string) (Attempt, error) {
	if id == "" {
		return Attempt{}, errors.New("want a job ID")
	}
	t, err := parseToken(token)
	return Attempt{t, id}, err
}
