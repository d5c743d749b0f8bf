package admission

import (
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

// Implied returns the options that a job gets without asking: from its parent, from the
// config, and from its burst. The first to set an option wins. They are stored with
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
		if applies(rule, id, headers) {
			offer(asHeaders(rule.Options)...)
		}
	}
	if long := a.Config.Scheduling.WaitForWorker; long > 0 {
		offer(protocol.Options{WaitForWorker: long}.Headers()...)
	}
	const tenant = "meta.tenant="
	if a.Config.Scheduling.BurstGap > 0 && !specs.Sets(headers, tenant) && !specs.Sets(implied, tenant) {
		offer(a.joinBurst(id)...)
	}
	return implied
}

func applies(rule config.Rule, id string, headers []string) bool {
	return sched.MatchPattern(rule.ID, id) && specs.ContainsAll(headers, rule.Headers)
}

// A Past is what must be known of finished jobs before a new one can be admitted.
type Past struct {
	After []string // the IDs of the jobs that it comes after
	Batch bool     // it may take the place of an earlier run of its ID in a batch
	Once  bool     // it is not run if its ID has finished
}

// PastOf returns that for a job. A plain job needs nothing, and so never waits for the archive.
func (a *Admission) PastOf(id string, headers []string) (past Past) {
	onceIsSet := false
	read := func(headers []string) {
		for _, header := range headers {
			switch option, value := protocol.FindOption(header); {
			case option == nil:
			case option.Name == "after", option.Name == "after_any":
				past.After = append(past.After, value)
			case option.Name == "batch":
				past.Batch = true
			case option.Name == "once" && !onceIsSet:
				past.Once, _ = strconv.ParseBool(value)
				onceIsSet = true
			}
		}
	}
	read(headers)
	for _, rule := range a.Config.Scheduling.Rules {
		if applies(rule, id, headers) {
			read(asHeaders(rule.Options))
		}
	}
	return past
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
