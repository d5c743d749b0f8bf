package registry

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/evalbroker/evalbroker/protocol"
)

// A Profile is all that decides which jobs a worker could ever run. Identical
// workers share one, and it never changes.
type Profile struct {
	HWGroup   string
	Headers   []string // sorted
	Slots     int
	Resources []Resource // sorted by name
}

// A Resource is a part of a worker's capacity.
type Resource struct {
	Name   string
	Amount protocol.Amount
	Units  bool // it is a number of named units, which are not split
}

// NewProfile returns the profile of a worker that registers with init.
func NewProfile(init protocol.Init) *Profile {
	p := &Profile{HWGroup: init.HWGroup, Headers: slices.Compact(slices.Sorted(slices.Values(init.Headers))), Slots: 1}
	if init.Instance == "" {
		return p
	}
	p.Slots = max(init.Slots, 1)
	for name, amount := range init.Resources {
		p.Resources = append(p.Resources, Resource{name, amount, false})
	}
	for name, units := range init.Units {
		p.Resources = append(p.Resources, Resource{name, protocol.Amount(len(units)) * protocol.One, true})
	}
	slices.SortFunc(p.Resources, func(a, b Resource) int { return strings.Compare(a.Name, b.Name) })
	return p
}

// Meets says whether the profile meets one header of a job.
func (p *Profile) Meets(header string) bool {
	if _, equal := slices.BinarySearch(p.Headers, header); equal {
		return true
	}
	switch key, value, _ := strings.Cut(header, "="); key {
	case "hwgroup":
		for group := range strings.SplitSeq(value, "|") {
			if group == p.HWGroup {
				return true
			}
		}
	case "threads":
		return p.hasThreads(value)
	}
	return false
}

func (p *Profile) hasThreads(least string) bool {
	want, err := strconv.ParseUint(least, 10, 64)
	return err == nil && slices.ContainsFunc(p.withKey("threads="), func(header string) bool {
		have, err := strconv.ParseUint(header[len("threads="):], 10, 64)
		return err == nil && have >= want
	})
}

func (p *Profile) withKey(prefix string) []string {
	first, _ := slices.BinarySearch(p.Headers, prefix)
	end := first
	for end < len(p.Headers) && strings.HasPrefix(p.Headers[end], prefix) {
		end++
	}
	return p.Headers[first:end]
}

// Mismatch says why the profile takes no job with these headers, which hold no
// meta. ones. It returns the empty string for a match.
func (p *Profile) Mismatch(headers, avoid []string) string {
	for _, header := range headers {
		if !p.Meets(header) {
			return "lacks " + header
		}
	}
	for _, header := range avoid {
		if p.Meets(header) {
			return "is avoided for " + header
		}
	}
	only := p.withKey("exclusive=")
	if len(only) > 0 && !slices.ContainsFunc(only, func(header string) bool { return slices.Contains(headers, header) }) {
		return "takes only " + only[0]
	}
	return ""
}

// Amounts returns needs in the order of the profile's resources, with units
// rounded up. If they could never fit, it returns the resource that is short.
func (p *Profile) Amounts(needs map[string]protocol.Amount) (amounts []protocol.Amount, short string) {
	if len(needs) == 0 {
		return nil, ""
	}
	amounts = make([]protocol.Amount, len(p.Resources))
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		i := slices.IndexFunc(p.Resources, func(r Resource) bool { return r.Name == name })
		switch {
		case needs[name] == 0:
		case i < 0 || needs[name] > p.Resources[i].Amount:
			return nil, name
		default:
			amounts[i] = p.Resources[i].round(needs[name])
		}
	}
	return amounts, ""
}

func (r Resource) round(need protocol.Amount) protocol.Amount {
	if r.Units {
		return (need + protocol.One - 1) / protocol.One * protocol.One
	}
	return need
}
