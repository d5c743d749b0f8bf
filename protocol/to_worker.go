package protocol

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Pong answers the [Ping] of a registered worker.
type Pong struct{}

// Intro asks a worker for its [Init].
type Intro struct {
	Ask uint64 // a number for the init to repeat, or 0; see [FeatureAnswers]
}

// Welcome answers each [Init] of a native worker.
type Welcome struct {
	PingInterval time.Duration
	MaxLiveness  int
	Grace        time.Duration
	ResultBytes  int64 // the longest result or message that the broker keeps
	OutputBytes  int64 // the largest output that a job may leave
	ClientsPort  int   // where jobs can submit jobs without CURVE, or 0
	Files        FileStore
}

// Run hands a job to a worker. With no Token it is the ReCodEx eval, which
// carries only the ID and the payload.
type Run struct {
	ID      string
	Payload []string
	Token   Token
	Units   map[string][]string // the job's alone while it runs
	Inputs  []Input
	Copies  int // workers that must hold the output before the job is done; 0 means 1
	Setting Setting
	Ahead   bool // it is to wait for a free slot; see [FeatureAhead]
}

// Cancel tells a native worker to kill an attempt. It still ends with [Done].
type Cancel struct{ Attempt }

// Recorded tells a native worker that its [Done] is stored, or of no more use.
type Recorded struct{ Attempt }

// Frames implements [Message].
func (Pong) Frames() []string { return []string{"pong"} }

// Frames implements [Message].
func (m Intro) Frames() []string { return appendField([]string{"intro"}, "ask", m.Ask) }

// Frames implements [Message].
func (m Welcome) Frames() []string {
	frames := appendField([]string{"welcome"}, "ping_interval", m.PingInterval)
	frames = appendField(frames, "max_liveness", m.MaxLiveness)
	frames = appendField(frames, "grace", m.Grace)
	frames = appendField(frames, "result_bytes", m.ResultBytes)
	frames = appendField(frames, "output_bytes", m.OutputBytes)
	return m.Files.appendFields(appendField(frames, "clients_port", m.ClientsPort))
}

// Frames implements [Message].
func (m Run) Frames() []string {
	frames := make([]string, 0, 6+len(m.Payload))
	if m.Token == 0 {
		return append(append(frames, "eval", m.ID), m.Payload...)
	}
	frames = appendUnits(Attempt{m.Token, m.ID}.append(frames, "run"), m.Units)
	frames = appendField(appendEach(frames, "input", m.Inputs), "copies", m.Copies)
	frames = appendField(frames, "ahead", m.Ahead)
	return append(append(m.Setting.appendFields(frames), ""), m.Payload...)
}

// Frames implements [Message].
func (m Cancel) Frames() []string { return m.append(nil, "cancel") }

// Frames implements [Message].
func (m Recorded) Frames() []string { return m.append(nil, "recorded") }

func (a Attempt) append(frames []string, command string) []string {
	return append(frames, command, a.ID, strconv.FormatUint(uint64(a.Token), 10))
}

// ParseToWorker reads a [Pong], [Intro], [Run], [Welcome], [Cancel], [Recorded], [Recall],
// [Located], [Targets], [Drop], [Handover], [Reservations], or a [Reject] of the worker's [Init].
func ParseToWorker(frames []string) (Message, error) {
	if len(frames) == 0 {
		return nil, errEmpty
	}
	switch frames[0] {
	case "pong":
		return Pong{}, nil
	case "intro":
		return parseIntro(frames), nil
	case "eval":
		if frame(frames, 1) == "" {
			return nil, errors.New("eval has no job ID")
		}
		return Run{ID: frames[1], Payload: from(frames, 2)}, nil
	case "run", "cancel", "recorded":
		return parseAboutAttempt(frames)
	case "recall":
		return Recall{}, nil
	case "welcome":
		return parseWelcome(frames)
	case "reject":
		return Reject{Reason: frame(frames, 1)}, nil
	case "located":
		return parseLocated(frames)
	case "targets":
		return parseTargets(frames)
	case "handover":
		return parseSums(frames, func(sums []string) Message { return Handover{sums} })
	case "reservations":
		return Reservations{from(frames, 1)}, nil
	case "drop":
		return parseSums(frames, func(sums []string) Message { return Drop{sums} })
	}
	return nil, unknown(frames[0])
}

// parseIntro cannot fail: whatever follows the command, the broker wants an init.
func parseIntro(frames []string) (m Intro) {
	_ = eachField(frames[1:], func(key, value string) error {
		if key == "ask" {
			m.Ask, _ = parseCount[uint64](value)
		}
		return nil
	})
	return m
}

func parseAboutAttempt(frames []string) (Message, error) {
	a, err := parseAttempt(frame(frames, 1), frame(frames, 2))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", frames[0], err)
	case frames[0] == "cancel":
		return Cancel{a}, nil
	case frames[0] == "recorded":
		return Recorded{a}, nil
	}
	fields, payload, found := section(frames[3:])
	if !found {
		return nil, errors.New("run has no empty frame before its payload")
	}
	m := Run{ID: a.ID, Token: a.Token, Payload: payload}
	if err := eachField(fields, m.read); err != nil {
		return nil, fmt.Errorf("run: %w", err)
	}
	return m, nil
}

func (m *Run) read(key, value string) (err error) {
	switch name, isUnits := strings.CutPrefix(key, "units."); {
	case isUnits:
		err = readResource(&m.Units, name, value, ParseUnits)
	case key == "ahead":
		m.Ahead = value == "true"
	case key == "copies":
		m.Copies, err = parseCount[int](value)
	case key == "input":
		var in Input
		in, err = parseInput(value)
		m.Inputs = append(m.Inputs, in)
	default:
		err = m.Setting.read(key, value)
	}
	return err
}

func parseWelcome(frames []string) (Message, error) {
	var m Welcome
	err := eachField(frames[1:], func(key, value string) (err error) {
		switch key {
		case "ping_interval":
			m.PingInterval, err = parseDuration(value)
		case "max_liveness":
			m.MaxLiveness, err = parseCount[int](value)
		case "grace":
			m.Grace, err = parseDuration(value)
		case "result_bytes":
			m.ResultBytes, err = parseCount[int64](value)
		case "output_bytes":
			m.OutputBytes, err = parseCount[int64](value)
		case "clients_port":
			m.ClientsPort, err = parseCount[int](value)
		default:
			err = m.Files.read(key, value)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("welcome: %w", err)
	}
	return m, nil
}
