package protocol

import "time"

// FeatureAhead says that a worker can hold jobs beyond its slots, so that a slot which comes free
// does not wait for the broker. Such a worker gives Took in each [Done], and reads [Recall].
//
// It starts the runs that have Ahead in order, whenever it runs fewer jobs than it has slots.
// When one has waited for [AheadLimit], it gives them all back, each with [Unstarted].
const FeatureAhead = "ahead"

// AheadLimit is the longest that a worker holds a job without starting it.
const AheadLimit = 100 * time.Millisecond

// Recall asks a worker to give back the jobs that it holds ahead.
type Recall struct{}

// Unstarted gives back a job that was held ahead. It gets no answer, and the worker forgets the attempt.
type Unstarted struct{ Attempt }

// Frames implements [Message].
func (Recall) Frames() []string { return []string{"recall"} }

// Frames implements [Message].
func (m Unstarted) Frames() []string { return m.append(nil, "unstarted") }

func parseUnstarted(frames []string) (Message, error) {
	a, err := parseAttempt(frame(frames, 1), frame(frames, 2))
	if err != nil {
		return nil, err
	}
	return Unstarted{a}, nil
}
