package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/protocol"
)

// implied returns the options that a job gets without asking: from its parent, from
// the config's rules, and from its burst, where the first to set an option wins.
// They are stored with the job, so a later config changes nothing for it.
func (c *Core) implied(eval protocol.Eval, parent *task) []string {
	var implied []string
	offer := func(headers ...string) {
		earlier := implied
		for _, header := range headers {
			if !setsOption(eval.Headers, header) && !setsOption(earlier, header) {
				implied = append(implied, header)
			}
		}
	}
	if parent != nil {
		// A child goes ahead of its parent's peers, or each would start and wait too.
		offer(fmt.Sprint("meta.priority=", min(parent.priority()+1, protocol.MaxPriority)))
		offer(protocol.Options{Tenant: parent.kind.Tenant}.Headers()...)
	}
	for _, rule := range c.cfg.Scheduling.Rules {
		if matches(rule.ID, eval.ID) && containsAll(eval.Headers, rule.Headers) {
			offer(asHeaders(rule.Options)...)
		}
	}
	const tenant = "meta.tenant="
	if c.cfg.Scheduling.BurstGap > 0 && !setsOption(eval.Headers, tenant) && !setsOption(implied, tenant) {
		offer(c.joinBurst(eval.ID)...)
	}
	return implied
}

func asHeaders(options []string) []string {
	headers := make([]string, len(options))
	for i, option := range options {
		headers[i] = protocol.MetaPrefix + option
	}
	return headers
}

// optionIn returns the option that a header sets, such as priority=1, without either
// prefix. For a requirement or a label it returns the empty string.
func optionIn(header string) string {
	if option, reserved := strings.CutPrefix(header, protocol.OptionPrefix); reserved {
		return option
	}
	if option, isMeta := strings.CutPrefix(header, protocol.MetaPrefix); isMeta && shared(header) {
		return option
	}
	return ""
}

// setsOption says whether one of the headers sets the same option as another.
func setsOption(headers []string, header string) bool {
	name, _, _ := strings.Cut(optionIn(header), "=")
	return slices.ContainsFunc(headers, func(h string) bool {
		other, _, _ := strings.Cut(optionIn(h), "=")
		return other == name
	})
}

// containsAll takes an option to be the same under either prefix.
func containsAll(headers, wanted []string) bool {
	for _, want := range wanted {
		option := optionIn(want)
		if !slices.ContainsFunc(headers, func(h string) bool { return h == want || option != "" && optionIn(h) == option }) {
			return false
		}
	}
	return true
}

// matches tests a job ID against a pattern in which * is any text.
func matches(pattern, id string) bool { return sched.MatchPattern(pattern, id) }
