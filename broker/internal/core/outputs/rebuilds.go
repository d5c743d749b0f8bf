package outputs

import (
	"slices"
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// rebuildsLabel names, in a rebuild's request, the job whose output it replaces.
const rebuildsLabel = protocol.MetaPrefix + "rebuilds="

// Rebuilds is the lost outputs that are being made again. Only a job with the option rebuild
// has one, and only when something asks for its output.
type Rebuilds struct {
	outputs *Outputs
	start   func(lost *jobs.Run)
	lost    map[string]*jobs.Run // by the ID of the run that rebuilds each
}

// Rebuilds returns them.
func (d *Outputs) Rebuilds() *Rebuilds { return d.rebuilds }

func rebuildID(lost *jobs.Run) string { return "rebuild-" + strconv.FormatUint(lost.Seq(), 10) }

// RebuildOf returns the job that makes a run's output again. It lacks the options that were
// about the first run's place and time.
func RebuildOf(lost *jobs.Run) protocol.Eval {
	headers := slices.DeleteFunc(lost.Request().Meant(nil), func(header string) bool {
		option, _ := protocol.FindOption(header)
		return option != nil && slices.Contains([]string{"batch", "once", "at", "delay", "parent", "reservation", "rebuild"}, option.Name)
	})
	return protocol.Eval{ID: rebuildID(lost), Headers: append(headers, rebuildsLabel+lost.ID()), Payload: lost.Request().Payload(nil)}
}

// Original returns the ID of the job whose output a run rebuilds, or "" for any other run.
func Original(r *jobs.Run) string {
	if r.Request().Origin() != records.Rebuild {
		return ""
	}
	headers := r.Request().Headers(nil)
	return strings.TrimPrefix(headers[len(headers)-1], rebuildsLabel)
}

func rebuildable(r *jobs.Run) bool {
	return r.Spec().Rebuild && r.State() == records.Succeeded && r.Status().Output.Sum != ""
}

// revive retains an output that has expired, so that it can be rebuilt. It says whether it can.
func (rb *Rebuilds) revive(r *jobs.Run) bool {
	if !rebuildable(r) {
		return false
	}
	if rb.outputs.of(r) == nil {
		rb.outputs.Retain(r, 0)
	}
	rb.outputs.retained[r].failure = "" // whoever asks now gets another try
	return true
}

// ask has a retained output with no holder rebuilt, and says whether that is under way. After
// a restart it first gives the holders their grace.
func (rb *Rebuilds) ask(lost *jobs.Run) bool {
	d := rb.outputs
	if !rebuildable(lost) || d.retained[lost].failure != "" || d.Clock.InFirstGrace() && !d.Mode.NewStore() {
		return false
	}
	if id := rebuildID(lost); rb.lost[id] == nil {
		rb.lost[id] = lost
		d.history.Hold(lost)
		d.Log.Warn().Str("job", lost.ID()).Str("as", id).Msg("a lost output is rebuilt")
		d.Clock.After(0, func() { rb.start(lost) })
	}
	return true
}

// askIfLost is [Rebuilds.ask] for a client that wants to fetch an output.
func (rb *Rebuilds) askIfLost(r *jobs.Run) bool {
	if o := rb.outputs.of(r); r.Phase() != jobs.Finished || o != nil && o.available() {
		return false
	}
	return rb.revive(r) && rb.ask(r)
}

// Ended takes a rebuild whose outcome is stored, and gives its output to the job that had lost its own.
func (rb *Rebuilds) Ended(r *jobs.Run) {
	d, lost, s := rb.outputs, rb.lost[r.ID()], r.Status()
	switch {
	case lost == nil: // nothing has asked for it since a restart
	case s.State != records.Succeeded:
		rb.Fail(r.ID(), clip.Noted(s.Message, 1<<10, "here"))
	case s.Output.Sum == "":
		rb.Fail(r.ID(), "It left no files.")
	case lost.Phase() == jobs.Gone:
		rb.end(r.ID())
	default:
		old := d.of(lost)
		d.release(lost)
		lost.Status().Output = s.Output
		d.Retain(lost, d.Config.Outputs.Retention)
		d.history.Amend(lost)
		rb.end(r.ID())
		if old != nil {
			d.inputs.resume(old)
		}
	}
}

// Fail ends a rebuild with no output. The runs that wait for it fail once the holders' grace is over too.
func (rb *Rebuilds) Fail(id, why string) {
	if kept := rb.outputs.retained[rb.lost[id]]; kept != nil {
		kept.failure = " Its rebuild " + clip.Quote(id) + " failed: " + why
		rb.outputs.inputs.resume(kept.output)
	}
	rb.end(id)
}

func (rb *Rebuilds) end(id string) {
	rb.outputs.history.Release(rb.lost[id])
	delete(rb.lost, id)
}
