package protocol

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"
)

// Ping shows that a worker is alive. The answer is [Pong], or [Intro].
type Ping struct {
	Load float64 // a native worker's load average, or 0
}

// Progress is one step of a job, such as STARTED or TASK, name, COMPLETED.
type Progress struct {
	ID   string
	Step []string
}

// A Status is how an attempt ended.
type Status string

// The statuses of [Done].
const (
	StatusOK            Status = "OK"
	StatusFailed        Status = "FAILED"         // the job's own fault, and final
	StatusInternalError Status = "INTERNAL_ERROR" // the worker's fault: the job is tried again
)

// Done ends an attempt. A native worker gives its Token, and repeats the message
// until the answer is [Recorded].
type Done struct {
	ID      string
	Status  Status
	Message string
	Token   Token
	Result  string
	Output  Output // zero if the job left no files
	// Returned goes with [StatusInternalError]. The worker's surroundings kept the job from
	// running, so the attempt does not count against the job.
	Returned bool
	Cut      bool // the result is only the start of what the job gave
	Usage    Usage
	Log      Log
	Took     time.Duration // from its start on the worker, in whole microseconds; see [FeatureAhead]
}

// Bye says that a native worker has left. What it still held costs no attempt.
type Bye struct{}

// Frames implements [Message].
func (m Ping) Frames() []string { return appendField([]string{"ping"}, "load", m.Load) }

// Frames implements [Message].
func (m Progress) Frames() []string { return append([]string{"progress", m.ID}, m.Step...) }

// Frames implements [Message].
func (m Done) Frames() []string {
	frames := append(make([]string, 0, 12), "done", m.ID, string(m.Status), m.Message)
	frames = appendField(appendField(frames, "token", m.Token), "took_us", m.Took.Microseconds())
	frames = appendField(frames, "result", m.Result)
	frames = appendField(frames, "output", m.Output)
	frames = appendField(appendField(frames, "returned", m.Returned), "cut", m.Cut)
	return m.Log.appendFields(m.Usage.appendFields(frames), m.Result)
}

// Frames implements [Message].
func (Bye) Frames() []string { return []string{"bye"} }

// ParseFromWorker reads an [Init], [Ping], [Progress], [Done], [Unstarted], [Bye], [Have],
// [Lack], [Locate], [Replicate] or an empty [Handover].
//
// A done that names its job but is otherwise unreadable gives both an error and
// a [Done] with [StatusInternalError], since its worker has stopped all the same.
func ParseFromWorker(frames []string) (Message, error) {
	if len(frames) == 0 {
		return nil, errEmpty
	}
	switch frames[0] {
	case "done":
		return parseDone(frames)
	case "ping":
		return parsePing(frames), nil
	case "progress":
		if frame(frames, 1) == "" || frame(frames, 2) == "" {
			return nil, errors.New("progress needs a job ID and a state")
		}
		return Progress{frames[1], frames[2:]}, nil
	case "init":
		return parseInit(frames)
	case "unstarted":
		return parseUnstarted(frames)
	case "bye":
		return Bye{}, nil
	case "have":
		return parseSums(frames, func(sums []string) Message { return Have{sums} })
	case "lack":
		return parseSums(frames, func(sums []string) Message { return Lack{sums} })
	case "handover":
		return Handover{}, nil
	case "locate":
		return parseLocate(frames)
	case "replicate":
		return parseReplicate(frames)
	}
	return nil, unknown(frames[0])
}

// parsePing cannot fail: an unreadable load must not cost a worker its life.
func parsePing(frames []string) (m Ping) {
	_ = eachField(frames[1:], func(key, value string) error {
		if load, err := strconv.ParseFloat(value, 64); key == "load" && err == nil && load > 0 && !math.IsInf(load, 0) {
			m.Load = load
		}
		return nil
	})
	return m
}

func parseDone(frames []string) (Message, error) {
	m := Done{ID: frame(frames, 1), Status: Status(frame(frames, 2)), Message: frame(frames, 3)}
	if m.ID == "" {
		return nil, errors.New("done has no job ID")
	}
	var err error
	for i := 4; i < len(frames); i++ { // A bad field must not hide the token.
		err = cmp.Or(err, eachField(frames[i:i+1], m.read))
	}
	if m.Status != StatusOK && m.Status != StatusFailed && m.Status != StatusInternalError {
		err = fmt.Errorf("status %s is not OK, FAILED or INTERNAL_ERROR", quote(string(m.Status)))
	}
	if err != nil {
		err = fmt.Errorf("unreadable done: %w", err)
		return Done{ID: m.ID, Status: StatusInternalError, Message: err.Error(), Token: m.Token}, err
	}
	return m, nil
}

func (m *Done) read(key, value string) (err error) {
	switch key {
	case "token":
		m.Token, err = parseToken(value)
	case "took_us":
		var microseconds int64
		microseconds, err = parseCount[int64](value)
		m.Took = time.Duration(min(microseconds, math.MaxInt64/1000)) * time.Microsecond
	case "returned":
		m.Returned = value == "true"
	case "result":
		m.Result = value
	case "output":
		m.Output, err = parseOutput(value)
	case "cut":
		m.Cut = value == "true"
	default:
		m.Log.read(key, value, m.Result)
		err = m.Usage.read(key, value)
	}
	return err
}
