package specs

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/evalbroker/evalbroker/broker/internal/core/clip"
	"github.com/evalbroker/evalbroker/protocol"
)

// longestList bounds the headers that a reject repeats, since limits.send_queue rejects
// are kept for a client that does not read.
const longestList = 1 << 10

// WhyInfeasible says why no known profile can run a spec's jobs. It names the resource that
// no matching worker has enough of, or else the headers, in the words of the ReCodEx broker.
func (ss *Specs) WhyInfeasible(s *Spec) string {
	if why := cmp.Or(ss.whyTooOld(s), ss.whyTooLarge(s)); why != "" {
		return why
	}
	var text strings.Builder
	text.WriteString("No worker available for given headers: ")
	for _, header := range slices.Concat(s.Headers, protocol.Options{Avoid: s.Avoid}.Headers()) {
		if text.Len() > longestList {
			return text.String() + "and more"
		}
		text.WriteString(header + "; ")
	}
	return text.String()
}

// whyTooLarge is empty if no worker matches the headers, or the job needs nothing.
func (ss *Specs) whyTooLarge(s *Spec) string {
	if len(s.Needs) == 0 {
		return ""
	}
	matched, met := false, map[string]bool{}
	for _, pool := range ss.sched.Pools() {
		if pool.Profile.Mismatch(s.Headers, s.Avoid) == "" && s.lacks(pool.Profile) == "" {
			matched = true
			for _, r := range pool.Profile.Resources {
				met[r.Name] = met[r.Name] || r.Amount >= s.Needs[r.Name]
			}
		}
	}
	if !matched {
		return ""
	}
	var all []string
	for _, name := range slices.Sorted(maps.Keys(s.Needs)) {
		if need := s.Needs[name]; need > 0 && !met[name] {
			return fmt.Sprintf("No worker for these headers has enough %s: the job needs %v.", name, need)
		}
		all = append(all, fmt.Sprint(name, "=", s.Needs[name]))
	}
	return "No single worker for these headers has all that the job needs: " + clip.To(strings.Join(all, ", "), longestList) + "."
}
