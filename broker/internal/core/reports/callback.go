package reports

import (
	"encoding/json"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol/api"
)

// CallBack puts the report for a run's callback in the open batch. Its body is written now
// and stored, so that every try posts the same, also when the history has forgotten the job.
func (rs *Reports) CallBack(run *jobs.Run, job api.Job) {
	if run.Request().Origin() == records.Rebuild {
		return
	}
	d := rs.named(run.Spec().Callback)
	if rs.tooLarge(d.pendingBytes) { // jobs that were accepted earlier still end
		shorten(&job)
	}
	var body strings.Builder
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(api.Callback{Type: "job." + string(job.State), Timestamp: job.FinishedAt, Data: job}); err != nil {
		rs.Log.Error().Err(err).Str("job", job.ID).Msg("the outcome cannot be written for its callback")
		return
	}
	// The ID is copied, or else the report would keep the whole request in memory.
	r := &report{Report: records.Report{JobID: strings.Clone(run.ID()), OK: run.State() == records.Succeeded}, about: run}
	if !r.OK { // for lists only, and short enough that they do not cut it again
		r.Message = clip.Noted(job.Message, shortMessage/2, "in this list")
	}
	r.Callback = &records.Callback{Name: d.callback, Body: body.String()}
	rs.add(r)
}

func shorten(job *api.Job) {
	const cause = "by limits.report_bytes"
	job.Message = clip.Noted(job.Message, shortMessage, cause)
	for i := range job.Attempts {
		job.Attempts[i].Message = clip.Noted(job.Attempts[i].Message, shortMessage, cause)
	}
	if len(job.Result) > shortMessage {
		job.Result, job.ResultCut = clip.To(job.Result, shortMessage), true
	}
}
