package records

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/protocol"
)

// A Process is what a worker has told of the command that it ran for an attempt.
type Process struct {
	Usage protocol.Usage
	Log   protocol.Log
}

// Note keeps what a done says of the attempt's process. It says whether there was anything.
func (a *Attempt) Note(m protocol.Done) bool {
	if !m.Usage.Measured && m.Log == (protocol.Log{}) {
		return false
	}
	a.Process = &Process{m.Usage, m.Log}
	a.Process.Usage.Limit = clip.To(m.Usage.Limit, 32)
	a.Process.Log.Stdout = clip.To(m.Log.Stdout, protocol.InlineLogBytes)
	a.Process.Log.Stderr = clip.To(m.Log.Stderr, protocol.InlineLogBytes)
	return true
}

// Usage returns how the attempt's process ended, if its worker has said so.
func (a *Attempt) Usage() protocol.Usage {
	if a.Process == nil {
		return protocol.Usage{}
	}
	return a.Process.Usage
}

// Log returns what the attempt printed, or where that is, if its worker has said so.
func (a *Attempt) Log() protocol.Log {
	if a.Process == nil {
		return protocol.Log{}
	}
	return a.Process.Log
}

// EndedBy returns the name of the limit that ended the attempt, or "".
func (a *Attempt) EndedBy() string {
	if a.End == EndTimedOut {
		return protocol.LimitTimeout
	}
	return a.Usage().Limit
}
