package specs

import (
	"cmp"

	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// lacking says what it means that a worker does not have a feature.
var lacking = map[string]string{records.FilesFeature: "takes no files", records.LimitsFeature: "enforces no limits"}

// neededFeatures returns the features that a worker must have for a spec's jobs.
func (s *Spec) neededFeatures() (features []string) {
	if s.BringsFiles || s.KeepOutput {
		features = append(features, records.FilesFeature)
	}
	if s.Limits != (protocol.Limits{}) || s.KillGrace > 0 {
		features = append(features, records.LimitsFeature)
	}
	return features
}

// Unfit says in a few words why workers with a profile could never run the spec's jobs, or is empty.
func (s *Spec) Unfit(p *registry.Profile) string {
	if why := cmp.Or(p.Mismatch(s.Headers, s.Avoid), s.lacks(p)); why != "" {
		return why
	}
	if _, short := p.Amounts(s.Needs); short != "" {
		return "has too little " + short
	}
	return ""
}

func (s *Spec) lacks(p *registry.Profile) string {
	for _, feature := range s.features {
		if !p.Meets(feature) {
			return lacking[feature]
		}
	}
	return ""
}

// whyTooOld is empty unless some workers match the headers, and none of those has the features.
func (ss *Specs) whyTooOld(s *Spec) (why string) {
	for _, pool := range ss.sched.Pools() {
		if pool.Profile.Mismatch(s.Headers, s.Avoid) != "" {
			continue
		}
		lack := s.lacks(pool.Profile)
		if lack == "" {
			return ""
		}
		why = "Each worker for these headers " + lack + ": it is a ReCodEx worker, or an evalbroker worker of an earlier version."
	}
	return why
}
