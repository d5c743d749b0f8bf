package admission

import (
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// Implied returns the options that a job gets without asking: from its parent, from the
// config's rules, and from its burst. The first to set an option wins. They are stored with
// the job, so a later config changes nothing for it.
func (a *Admission) Implied(id string, headers []string, parent *jobs.Run) []string {
	var implied []string
	offer := func(offered ...string) {
		earlier := implied
		for _, header := range offered {
			if !specs.Sets(headers, header) && !specs.Sets(earlier, header) {
				implied = append(implied, header)
			}
		}
	}
	if parent != nil {
		// A child goes ahead of its parent's peers, or each of those would start and wait too.
		priority := min(parent.Priority()+1, protocol.MaxPriority)
		offer(protocol.Options{Priority: priority, Zero: []string{"priority"}, Tenant: parent.Spec().Tenant}.Headers()...)
	}
	for _, rule := range a.Config.Scheduling.Rules {
		if sched.MatchPattern(rule.ID, id) && specs.ContainsAll(headers, rule.Headers) {
			offer(asHeaders(rule.Options)...)
		}
	}
	const tenant = "meta.tenant="
	if a.Config.Scheduling.BurstGap > 0 && !specs.Sets(headers, tenant) && !specs.Sets(implied, tenant) {
		offer(a.joinBurst(id)...)
	}
	return implied
}

// asHeaders turns a rule's options, such as priority=-10, into headers.
func asHeaders(options []string) []string {
	headers := make([]string, 0, len(options))
	for _, text := range options {
		if option, value := protocol.FindOption(protocol.OptionPrefix + strings.TrimPrefix(text, "eb.")); option != nil {
			headers = append(headers, option.Header(value))
		}
	}
	return headers
}
