package protocol

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// Eval submits a job. The broker answers [Ack], and then [Accept] or [Reject].
type Eval struct {
	ID      string
	Headers []string // key=value; those that start with meta. are [Options] and labels
	Payload []string // opaque to the broker
}

// Freeze makes the broker reject new jobs. The answer is [Ack].
type Freeze struct{}

// Unfreeze undoes [Freeze]. The answer is [Ack].
type Unfreeze struct{}

// GetStats asks for [Stats].
type GetStats struct{}

// Hello is a [GetStats] whose answer also has the limits that a client must keep to, under
// the names of their settings, and the [FileStore]. From then on, the broker sends this connection a [Pong] about
// once a second while its bytes arrive. An older broker takes it as a plain GetStats.
type Hello struct{}

// Wait asks for a job's [Outcome], which comes when the job has one. The broker
// forgets a Wait after ten seconds and at a restart, so a client repeats it.
type Wait struct {
	ID     string
	Parent string // the running job that waits, and lends its slot meanwhile
}

// Renewal repeats a [Wait]. If the job has finished, the answer is [Ended], since a large
// [Outcome] may be on its way already. An older broker takes it as a plain Wait.
type Renewal struct {
	Wait   Wait
	Number int // the client's own, above 0
}

// Ended answers a [Renewal]. A client that has not got the job's [Outcome]
// before this asks for it with a new Wait.
type Ended struct {
	ID     string
	Number int // of the Renewal
}

// GetState asks where a job stands. The answer is a [JobState], at once.
type GetState struct{ ID string }

// Ack says that a request has arrived.
type Ack struct{}

// Accept says that a job is stored, and will get exactly one outcome.
type Accept struct{}

// Reject says that a request was refused.
type Reject struct {
	Reason string
	Code   RejectCode // only on a connection that has sent [Hello]
}

// NoDatabase starts the reason of the [Reject] with which a former leader answers every
// request while it is cut off from its database. Another broker may lead by then.
const NoDatabase = "The broker cannot reach its database: "

// A Stat is one of the broker's counters.
type Stat struct{ Name, Value string }

// Stats answers [GetStats].
type Stats []Stat

// A State is where a job stands.
type State string

// The states of a job. Succeeded, Failed and Cancelled are outcomes.
const (
	Queued    State = "queued"
	Running   State = "running"
	Succeeded State = "succeeded"
	Failed    State = "failed"
	Cancelled State = "cancelled"
	// Unknown appears only in a [JobState], and in an [Outcome], whose Message then
	// says why the broker cannot tell.
	Unknown State = "unknown"
)

// JobState answers [GetState].
type JobState struct {
	ID    string
	State State
}

// Outcome answers [Wait].
type Outcome struct {
	ID      string
	State   State
	Message string
	Result  string
	Cut     bool       // the result was longer than limits.result_bytes, and this is its start
	Code    RejectCode // [RejectLimit] if the broker has too many waiters, so that a later wait may succeed
}

// Frames implements [Message].
func (m Eval) Frames() []string {
	frames := make([]string, 0, 3+len(m.Headers)+len(m.Payload))
	frames = append(append(frames, "eval", m.ID), m.Headers...)
	return append(append(frames, ""), m.Payload...)
}

// Frames implements [Message].
func (Freeze) Frames() []string { return []string{"freeze"} }

// Frames implements [Message].
func (Unfreeze) Frames() []string { return []string{"unfreeze"} }

// Frames implements [Message].
func (GetStats) Frames() []string { return []string{"get-runtime-stats"} }

// Frames implements [Message].
func (Hello) Frames() []string { return []string{"get-runtime-stats", "hello"} }

// Frames implements [Message].
func (m Wait) Frames() []string { return appendField([]string{"wait", m.ID}, "parent", m.Parent) }

// Frames implements [Message].
func (m Renewal) Frames() []string { return appendField(m.Wait.Frames(), "renewal", m.Number) }

// Frames implements [Message].
func (m Ended) Frames() []string { return []string{"ended", m.ID, strconv.Itoa(m.Number)} }

// Frames implements [Message].
func (m GetState) Frames() []string { return []string{"get-state", m.ID} }

// Frames implements [Message].
func (Ack) Frames() []string { return []string{"ack"} }

// Frames implements [Message].
func (Accept) Frames() []string { return []string{"accept"} }

// Frames implements [Message].
func (m Reject) Frames() []string { return appendField([]string{"reject", m.Reason}, "code", m.Code) }

// Frames implements [Message].
func (m Stats) Frames() []string {
	frames := make([]string, 0, 2*len(m))
	for _, s := range m {
		frames = append(frames, s.Name, s.Value)
	}
	return frames
}

// Frames implements [Message].
func (m JobState) Frames() []string { return []string{"state", m.ID, string(m.State)} }

// Frames implements [Message].
func (m Outcome) Frames() []string {
	frames := appendField([]string{"outcome", m.ID, string(m.State), m.Message, m.Result}, "cut", m.Cut)
	return appendField(frames, "code", m.Code)
}

// ParseFromClient reads an [Eval], [Freeze], [Unfreeze], [GetStats], [Hello], [GetState],
// [Wait], [Renewal] or [Locate].
func ParseFromClient(frames []string) (Message, error) {
	if len(frames) == 0 {
		return nil, errEmpty
	}
	switch frames[0] {
	case "eval":
		return parseEval(frames)
	case "freeze":
		return Freeze{}, nil
	case "unfreeze":
		return Unfreeze{}, nil
	case "get-runtime-stats":
		if frame(frames, 1) == "hello" {
			return Hello{}, nil
		}
		return GetStats{}, nil
	case "get-state":
		if frame(frames, 1) == "" {
			return nil, errors.New("get-state has no job ID")
		}
		return GetState{frames[1]}, nil
	case "wait":
		return parseWait(frames)
	case "locate":
		return parseLocate(frames)
	}
	return nil, unknown(frames[0])
}

// ParseToClient reads an [Ack], [Accept], [Reject], [Stats], [JobState], [Outcome], [Ended],
// [Pong] or [Located].
func ParseToClient(frames []string) (Message, error) {
	if len(frames) == 0 {
		return nil, errEmpty
	}
	switch frames[0] {
	case "ack":
		return Ack{}, nil
	case "accept":
		return Accept{}, nil
	case "reject":
		return Reject{frame(frames, 1), RejectCode(strings.TrimPrefix(frame(frames, 2), "code="))}, nil
	case "state":
		return JobState{frame(frames, 1), State(frame(frames, 2))}, nil
	case "outcome":
		return parseOutcome(frames), nil
	case "ended":
		renewal, err := strconv.Atoi(frame(frames, 2))
		if err != nil {
			return nil, errors.New("ended has no renewal number")
		}
		return Ended{frames[1], renewal}, nil
	case "pong":
		return Pong{}, nil
	case "located":
		return parseLocated(frames)
	case "evaluated-jobs": // Stats has no command, but always starts with this counter.
		return parseStats(frames)
	}
	return nil, unknown(frames[0])
}

func parseOutcome(frames []string) Outcome {
	m := Outcome{ID: frame(frames, 1), State: State(frame(frames, 2)), Message: frame(frames, 3), Result: frame(frames, 4)}
	for _, field := range frames[min(5, len(frames)):] {
		if code, ok := strings.CutPrefix(field, "code="); ok {
			m.Code = RejectCode(code)
		}
		m.Cut = m.Cut || field == "cut=true"
	}
	if m.State == Unknown && m.Code == "" && strings.HasSuffix(m.Message, " clients wait for outcomes already (limits.waiters)") {
		m.Code = RejectLimit // An older broker sends these words, and no code.
	}
	return m
}

func parseEval(frames []string) (Message, error) {
	if frame(frames, 1) == "" {
		return nil, errors.New("eval has no job ID")
	}
	headers, payload, found := section(frames[2:])
	if !found {
		return nil, errors.New("eval has no empty frame after its headers")
	}
	m := Eval{ID: frames[1], Headers: headers, Payload: payload}
	if err := m.Validate(); err != nil {
		return nil, err
	}
	return m, nil
}

// Validate says why a broker would find the job malformed. It leaves the job's
// options to [ParseOptions].
func (m Eval) Validate() error {
	if m.ID == "" {
		return errors.New("the job has no ID")
	}
	for _, h := range m.Headers {
		if err := checkHeader(h); err != nil {
			return err
		}
		if n, ok := strings.CutPrefix(h, "threads="); ok {
			if _, err := strconv.ParseUint(n, 10, 64); err != nil {
				return fmt.Errorf("header %s: want a whole number, such as threads=2", quote(h))
			}
		}
	}
	return nil
}

func parseWait(frames []string) (Message, error) {
	m := Wait{ID: frame(frames, 1)}
	if m.ID == "" {
		return nil, errors.New("wait has no job ID")
	}
	renewal := 0
	for _, f := range frames[2:] {
		if parent, ok := strings.CutPrefix(f, "parent="); ok {
			m.Parent = parent
		}
		if number, ok := strings.CutPrefix(f, "renewal="); ok {
			renewal, _ = strconv.Atoi(number) // With no number, it is a plain Wait.
		}
	}
	if renewal > 0 {
		return Renewal{m, renewal}, nil
	}
	return m, nil
}

func parseStats(frames []string) (Message, error) {
	if len(frames)%2 != 0 {
		return nil, errors.New("the statistics have a name with no value")
	}
	var m Stats
	for i := 0; i < len(frames); i += 2 {
		m = append(m, Stat{frames[i], frames[i+1]})
	}
	return m, nil
}
