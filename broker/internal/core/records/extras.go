package records

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/protocol"
)

// Extras are the fields that format 1 did not have. They follow a status, and only those that
// are set are stored: each as its tag, the index of its attempt, and its value. An extra of the
// status itself has the index 0. The tags are part of the store's format.
const (
	tagSoleName = 1
	tagAddress  = 2
	tagUsage    = 3
	tagLog      = 4
	tagRetried  = 5
	tagLogged   = 6

	firstOfStatus = 64
	tagResultCut  = 64
	tagOmitted    = 65
	tagSlim       = 66
	tagReplaces   = 67
	tagDropped    = 68
	tagSuperseded = 69
	tagChange     = 80
	tagChangesCut = 81
)

func (s *Status) encodeExtras(w *codec.Writer) {
	begin := func(set bool, tag uint64, index int) bool {
		if set {
			w.Uint(tag)
			w.Uint(uint64(index))
		}
		return set
	}
	for i := range s.Attempts {
		a := &s.Attempts[i]
		begin(a.SoleName, tagSoleName, i)
		begin(a.Retried, tagRetried, i)
		begin(a.Logged, tagLogged, i)
		if begin(a.Address != "", tagAddress, i) {
			w.Text(a.Address)
		}
		if begin(a.Process != nil && a.Process.Usage.Measured, tagUsage, i) {
			encodeUsage(w, a.Process.Usage)
		}
		if begin(a.Process != nil && a.Process.Log != protocol.Log{}, tagLog, i) {
			encodeLog(w, a.Process.Log, s.Result)
		}
	}
	begin(s.ResultCut, tagResultCut, 0)
	begin(s.Slim, tagSlim, 0)
	begin(s.Superseded, tagSuperseded, 0)
	if begin(s.Omitted > 0, tagOmitted, 0) {
		w.Uint(uint64(s.Omitted))
	}
	if begin(s.Replaces.Final(), tagReplaces, 0) {
		w.Uint(uint64(s.Replaces))
	}
	if begin(s.Dropped != "", tagDropped, 0) {
		w.Text(s.Dropped)
	}
	for _, c := range s.Changes {
		begin(true, tagChange, 0)
		c.encode(w)
	}
	begin(s.ChangesCut, tagChangesCut, 0)
}

func encodeUsage(w *codec.Writer, u protocol.Usage) {
	w.Int(int64(u.ExitCode))
	w.Int(int64(u.Signal))
	w.Int(int64(u.CPU))
	w.Int(u.PeakMemory)
	w.Text(u.Limit)
}

// encodeLog does not repeat a standard output that is also the result.
func encodeLog(w *codec.Writer, l protocol.Log, result string) {
	w.Bool(l.Stdout == result)
	if l.Stdout != result {
		w.Text(l.Stdout)
	}
	w.Text(l.Stderr)
	w.Bool(l.Uploaded)
}

func decodeLog(r *codec.Reader, result string) protocol.Log {
	stdout := result
	if isResult := r.Bool(); !isResult {
		stdout = r.Text()
	}
	return protocol.Log{Stdout: stdout, Stderr: r.Text(), Uploaded: r.Bool()}
}

// decodeExtras says whether every extra is a known one, of an attempt that exists.
func (s *Status) decodeExtras(r *codec.Reader) bool {
	for r.Rest() != "" {
		known := false
		switch tag, i := r.Uint(), r.Uint(); {
		case tag >= firstOfStatus:
			known = s.decodeExtra(r, tag)
		case i < uint64(len(s.Attempts)):
			known = s.Attempts[i].decodeExtra(r, tag, s.Result)
		}
		if !known {
			return false
		}
	}
	return true
}

func (s *Status) decodeExtra(r *codec.Reader, tag uint64) (known bool) {
	switch tag {
	case tagResultCut:
		s.ResultCut = true
	case tagSlim:
		s.Slim = true
	case tagSuperseded:
		s.Superseded = true
	case tagOmitted:
		s.Omitted = int(r.Uint())
	case tagReplaces:
		s.Replaces = State(r.Uint())
		return s.Replaces <= Cancelled
	case tagDropped:
		s.Dropped = r.Text()
	case tagChange:
		c, known := decodeChange(r)
		s.Changes = append(s.Changes, c)
		return known
	case tagChangesCut:
		s.ChangesCut = true
	default:
		return false
	}
	return true
}

func (a *Attempt) decodeExtra(r *codec.Reader, tag uint64, result string) (known bool) {
	switch tag {
	case tagSoleName:
		a.SoleName = true
	case tagRetried:
		a.Retried = true
	case tagLogged:
		a.Logged = true
	case tagAddress:
		a.Address = r.Text()
	case tagUsage:
		a.Process = &Process{Log: a.Log(), Usage: protocol.Usage{
			Measured: true, ExitCode: int(r.Int()), Signal: int(r.Int()), CPU: time.Duration(r.Int()), PeakMemory: r.Int(), Limit: r.Text(),
		}}
	case tagLog:
		a.Process = &Process{Usage: a.Usage(), Log: decodeLog(r, result)}
	default:
		return false
	}
	return true
}
