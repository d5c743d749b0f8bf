package outputs

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/fleet"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
)

// mostGrants bounds the holders or targets in one answer.
const mostGrants = 16

// Locate grants a fetch from the holders of an output. A client names a job, and its asker
// is nil. A worker names a checksum, and is not sent to itself. Host is the IP address of either.
func (d *Outputs) Locate(m protocol.Locate, asker *fleet.Worker, host string) protocol.Located {
	answer, o := protocol.Located{Locate: m}, d.bySum[m.Sum]
	if m.Sum == "" {
		r, err := d.history.Get(m.ID)
		rebuilt := err == nil && d.rebuilds.askIfLost(r)
		switch {
		case err != nil:
			answer.Reason = err.Error()
		case r.Shown() != records.Succeeded && !(r.Shown().Final() && r.Spec().KeepOutput):
			answer.Reason = fmt.Sprintf("The job is %s, and only one that has succeeded has an output.", r.Shown().Name())
		case r.Status().Output.Sum == "" && r.Shown() != records.Succeeded && d.stopping(r):
			answer.Reason, answer.Later = "The job's worker is still stopping it. Try again when it has.", true
		case r.Status().Output.Sum == "":
			answer.Reason = "The job left no files."
		case rebuilt:
			answer.Reason = "The job's output is lost, and the job " + clip.Quote(rebuildID(r)) + " rebuilds it. Try again when that has finished."
		case d.of(r) == nil:
			answer.Reason = "The job's output has expired (outputs.retention)."
		default:
			answer.Output, o = r.Status().Output, d.of(r)
		}
	}
	if o != nil {
		holders := slices.DeleteFunc(slices.Clone(o.holders), func(w *fleet.Worker) bool { return w == asker })
		slices.SortStableFunc(holders, func(a, b *fleet.Worker) int { return cmp.Compare(b.Heard(), a.Heard()) })
		for _, w := range holders[:min(len(holders), mostGrants)] {
			answer.Holders = append(answer.Holders, grant(w.Transfer(), "GET", o.sum))
		}
		if o.inStore {
			answer.Holders = append(answer.Holders, grant(d.Files.Transfer(asker != nil, host), "GET", o.sum))
		}
	}
	if len(answer.Holders) == 0 && answer.Reason == "" {
		answer.Reason = "No connected worker holds the output."
	}
	return answer
}

// Targets grants a push of a copy to other workers, those heard from last coming first.
func (d *Outputs) Targets(sum string, asker *fleet.Worker) protocol.Targets {
	answer := protocol.Targets{Sum: sum}
	for w := range d.fleet.All() {
		if w != asker && w.Transfer().Address != "" && w.TakesJobs() {
			answer.Workers = append(answer.Workers, grant(w.Transfer(), "PUT", sum))
		}
		if len(answer.Workers) == mostGrants {
			break
		}
	}
	return answer
}

func grant(t protocol.Transfer, method, sum string) protocol.Grant {
	return protocol.Grant{Address: t.Address, Pin: t.Pin, Ticket: t.Ticket(method, sum)}
}
