package records

import (
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/protocol"
)

// resultForgotten is in a slim status, and is read only if the archive has forgotten the run.
const resultForgotten = "The history no longer has the result."

// Rebuildable says whether the job may have to run again, and so needs its payload in the slim form too.
func (q Request) Rebuildable() bool {
	options, _ := protocol.ParseOptions(q.Meant(nil))
	return options.Rebuild
}

// Slimmed returns the slim form of a finished run, whose decoded status is given. The archive
// may have left the result out of that already.
func (f Finished) Slimmed(status *Status) Finished {
	slim := status.Slimmed()
	if status.Slim {
		slim.Dropped = resultForgotten
	}
	f.Status, f.Progress = slim.Encoded(), ""
	if !f.Request.Rebuildable() {
		f.Request = new(Encoder).Slimmed(f.Request)
	}
	return f
}

// Slimmed returns a request without its payload and its row.
func (e *Encoder) Slimmed(q Request) Request {
	_, origin, at, id := q.open()
	meant := slices.DeleteFunc(q.Meant(nil), func(h string) bool { return strings.HasPrefix(h, protocol.OptionPrefix+"row=") })
	return e.Request(origin, at, protocol.Eval{ID: id}, meant, false)
}

// Slimmed returns a copy of a status without its long texts. It shares no memory with the original.
func (s *Status) Slimmed() *Status {
	const shortMessage = 200
	slim := *s
	slim.Slim, slim.Result, slim.Message = true, "", clip.Noted(s.Message, shortMessage, "by the history")
	if s.Result != "" {
		slim.Dropped = resultForgotten
	}
	slim.Attempts = slices.Clone(s.Attempts)
	for i := range slim.Attempts {
		a := &slim.Attempts[i]
		a.Message, a.Process = "", &Process{Usage: a.Usage(), Log: protocol.Log{Uploaded: a.Log().Uploaded}}
	}
	copied, _ := DecodeStatus(slim.Encoded())
	return copied
}
