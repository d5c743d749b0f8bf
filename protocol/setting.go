package protocol

import (
	"errors"
	"strconv"
	"strings"
	"time"
)

// A Setting is what a native worker gives an attempt besides its payload, and how it ends it.
type Setting struct {
	Number     int // of the attempt, from 1; 0 from a broker that does not say
	Files      []File
	Stdin      string // the checksum of its standard input
	Limits     Limits
	KillGrace  time.Duration // from SIGTERM to SIGKILL; 0 is the worker's default, and below 0 is none
	KeepOutput bool          // also if it fails
	Index      string        // its number in an array or a table, if it has one
	Row        string        // its row of a table, as a JSON object
	Endings    []Ending      // of the jobs that it comes after whatever their outcome
	Original   string        // the job whose lost output this one rebuilds; the handler sees that ID

	Reservation string // the one that it runs in; see [FeatureReservations]
}

// An Ending is the outcome of a job that another comes after.
type Ending struct {
	ID    string
	State State
}

// String returns the ending as STATE:ID.
func (e Ending) String() string { return string(e.State) + ":" + e.ID }

func (s Setting) appendFields(frames []string) []string {
	if s.Number != 0 {
		frames = append(frames, "attempt="+strconv.Itoa(s.Number))
	}
	frames = appendField(appendEach(frames, "file", s.Files), "stdin", s.Stdin)
	if s.Limits != (Limits{}) {
		frames = appendEach(frames, "limit", s.Limits.Values())
	}
	frames = appendField(frames, "kill_grace", s.KillGrace)
	frames = appendField(frames, "keep_output", s.KeepOutput)
	frames = appendField(appendField(frames, "index", s.Index), "row", s.Row)
	frames = appendField(frames, "reservation", s.Reservation)
	return appendField(appendEach(frames, "ending", s.Endings), "original", s.Original)
}

func (s *Setting) read(key, value string) (err error) {
	switch key {
	case "attempt":
		s.Number, err = parseCount[int](value)
	case "file":
		err = addFile(&s.Files, value)
	case "stdin":
		s.Stdin, err = value, checkSum(value)
	case "limit":
		err = s.Limits.Set(value)
	case "kill_grace":
		s.KillGrace, err = time.ParseDuration(value)
	case "keep_output":
		s.KeepOutput = value == "true"
	case "index":
		s.Index = value
	case "original":
		s.Original = value
	case "reservation":
		s.Reservation = value
	case "row":
		s.Row = value
	case "ending":
		state, id, _ := strings.Cut(value, ":")
		if id == "" {
			return errors.New("want STATE:ID")
		}
		s.Endings = append(s.Endings, Ending{id, State(state)})
	}
	return err
}
