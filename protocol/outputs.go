package protocol

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

// An Output is the archive of the files that a job left on its worker.
type Output struct {
	Sum  string `json:"sha256"` // in lower-case hex
	Size int64  `json:"size"`
}

// String returns the output as SUM:SIZE.
func (o Output) String() string { return fmt.Sprintf("%s:%d", o.Sum, o.Size) }

// An Input is the output of a job that another comes after.
type Input struct {
	ID     string
	Output Output
}

// String returns the input as SUM:SIZE:ID.
func (in Input) String() string { return in.Output.String() + ":" + in.ID }

// Transfer is where a worker serves outputs, over TLS.
type Transfer struct {
	Address string // host:port
	Pin     string // the SHA-256 of its certificate, in hex
	Secret  string // known only to the worker and the broker, which signs tickets with it
}

// Ticket returns the proof that the broker allows an HTTP method, GET or PUT, on one output.
func (t Transfer) Ticket(method, sum string) string {
	mac := hmac.New(sha256.New, []byte(t.Secret))
	mac.Write([]byte(method + " " + sum))
	return hex.EncodeToString(mac.Sum(nil))
}

// A Grant lets its bearer move one output from or to one worker.
type Grant struct{ Address, Pin, Ticket string }

// Have tells the broker that a worker holds outputs. A worker lists all of them
// after each [Welcome] on a new connection, and adds each one that it receives.
// The output of its own [Done] needs no Have.
type Have struct{ Sums []string }

// Lack takes back a [Have], as for a copy that turned out to be damaged.
type Lack struct{ Sums []string }

// Drop tells a worker to delete outputs that nothing needs any more.
type Drop struct{ Sums []string }

// Locate asks who holds the output of the job with this ID or, from a worker,
// the output with this checksum. The answer is [Located].
type Locate struct{ ID, Sum string }

// Located answers [Locate]. With no Holders, Reason says why.
type Located struct {
	Locate
	Output  Output
	Reason  string
	Holders []Grant
	Later   bool // the job is still being stopped and may leave an output, so ask again
}

// Replicate asks for other workers that would take a copy. The answer is [Targets].
type Replicate struct{ Output Output }

// Targets answers [Replicate].
type Targets struct {
	Sum     string
	Workers []Grant
}

// Frames implements [Message].
func (m Have) Frames() []string { return append([]string{"have"}, m.Sums...) }

// Frames implements [Message].
func (m Lack) Frames() []string { return append([]string{"lack"}, m.Sums...) }

// Frames implements [Message].
func (m Drop) Frames() []string { return append([]string{"drop"}, m.Sums...) }

// Frames implements [Message].
func (m Locate) Frames() []string { return []string{"locate", m.ID, m.Sum} }

// Frames implements [Message].
func (m Located) Frames() []string {
	var output string
	if m.Output != (Output{}) {
		output = m.Output.String()
	}
	return appendField(appendGrants([]string{"located", m.ID, m.Sum, output, m.Reason}, m.Holders), "later", m.Later)
}

// Frames implements [Message].
func (m Replicate) Frames() []string { return []string{"replicate", m.Output.String()} }

// Frames implements [Message].
func (m Targets) Frames() []string { return appendGrants([]string{"targets", m.Sum}, m.Workers) }

func appendGrants(frames []string, grants []Grant) []string {
	for _, g := range grants {
		frames = append(frames, g.Address, g.Pin, g.Ticket)
	}
	return frames
}

func parseGrants(frames []string) (grants []Grant) {
	for ; len(frames) >= 3; frames = frames[3:] {
		grants = append(grants, Grant{frames[0], frames[1], frames[2]})
	}
	return grants
}

// checkSum makes a checksum safe to use as a file name.
func checkSum(sum string) error {
	if len(sum) != 2*sha256.Size || strings.Trim(sum, "0123456789abcdef") != "" {
		return fmt.Errorf("%s is not a SHA-256 in lower-case hex", quote(sum))
	}
	return nil
}

func parseSums(frames []string, message func([]string) Message) (Message, error) {
	for _, sum := range frames[1:] {
		if err := checkSum(sum); err != nil {
			return nil, fmt.Errorf("%s: %w", frames[0], err)
		}
	}
	return message(from(frames, 1)), nil
}

func parseOutput(text string) (Output, error) {
	sum, digits, _ := strings.Cut(text, ":")
	if err := checkSum(sum); err != nil {
		return Output{}, err
	}
	size, err := parseCount[int64](digits)
	return Output{sum, size}, err
}

func parseInput(text string) (Input, error) {
	parts := strings.SplitN(text, ":", 3)
	if frame(parts, 2) == "" {
		return Input{}, errors.New("want SUM:SIZE:ID")
	}
	output, err := parseOutput(parts[0] + ":" + parts[1])
	return Input{parts[2], output}, err
}

func parseLocate(frames []string) (Message, error) {
	m := Locate{frame(frames, 1), frame(frames, 2)}
	if m == (Locate{}) {
		return nil, errors.New("locate has neither a job ID nor a checksum")
	}
	return m, nil
}

func parseLocated(frames []string) (Message, error) {
	m := Located{Locate: Locate{frame(frames, 1), frame(frames, 2)}, Reason: frame(frames, 4), Holders: parseGrants(from(frames, 5))}
	m.Later = frame(frames, 5+3*len(m.Holders)) == "later=true"
	if text := frame(frames, 3); text != "" {
		var err error
		if m.Output, err = parseOutput(text); err != nil {
			return nil, fmt.Errorf("located: %w", err)
		}
	}
	return m, nil
}

func parseReplicate(frames []string) (Message, error) {
	output, err := parseOutput(frame(frames, 1))
	if err != nil {
		return nil, fmt.Errorf("replicate: %w", err)
	}
	return Replicate{output}, nil
}

func parseTargets(frames []string) (Message, error) {
	if err := checkSum(frame(frames, 1)); err != nil {
		return nil, fmt.Errorf("targets: %w", err)
	}
	return Targets{frames[1], parseGrants(frames[2:])}, nil
}
