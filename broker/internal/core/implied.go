package core

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

// A burst is the latest run of jobs that arrived close together.
type burst struct {
	header string
	last   time.Duration
}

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
		if c.now-c.burst.last >= c.cfg.Scheduling.BurstGap {
			c.burst.header = fmt.Sprint(tenant, "burst-", c.next())
		}
		c.burst.last = c.now
		implied = append(implied, c.burst.header)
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

// setsOption says whether one of the headers has the key of another.
func setsOption(headers []string, header string) bool {
	key := header[:strings.IndexByte(header, '=')+1]
	return slices.ContainsFunc(headers, func(h string) bool { return strings.HasPrefix(h, key) })
}

func containsAll(headers, wanted []string) bool {
	return !slices.ContainsFunc(wanted, func(h string) bool { return !slices.Contains(headers, h) })
}

// matches tests a job ID against a pattern in which * is any text, even with a
// slash, and nothing else is special. The empty pattern matches all.
func matches(pattern, id string) bool {
	start, pattern, starred := strings.Cut(pattern, "*")
	if !starred {
		return start == "" || start == id
	}
	id, ok := strings.CutPrefix(id, start)
	for ok {
		var part string
		if part, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(id, part)
		}
		_, id, ok = strings.Cut(id, part)
	}
	return false
}
