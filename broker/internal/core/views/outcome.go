package views

import (
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// Outcome returns a run that has just ended as it will be shown once that is stored, less its payload.
func Outcome(r *jobs.Run) api.Job {
	view := details(jobs.FromArchive(r.Seq(), r.Request(), r.Status(), r.Spec()))
	view.Payload = nil
	return view
}
