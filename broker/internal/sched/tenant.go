package sched

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/evalbroker/evalbroker/config"
)

// A Tenant is a party among which worker time is shared.
type Tenant struct {
	config.Tenant
	// Queued is the caller's count of the tenant's waiting jobs, ready or not.
	Queued int

	meter   meter
	lent    int
	typical time.Duration // the recent running time of its jobs
	queues  int

	missed   []*lane // they were set aside, and a free worker may have gone without their jobs
	uncapped bool    // it is in Scheduler.uncapped
}

// tenantSettings is the config's entries: those for one name, and the patterns in the
// order in which they are tried.
type tenantSettings struct {
	named    map[string]config.Tenant
	patterns []config.Tenant
}

func newTenantSettings(entries []config.Tenant) tenantSettings {
	settings := tenantSettings{named: map[string]config.Tenant{}}
	for _, entry := range entries {
		settings.named[entry.Name] = entry
		if entry.Name != "*" && strings.Contains(entry.Name, "*") {
			settings.patterns = append(settings.patterns, entry)
		}
	}
	return settings
}

func (settings tenantSettings) of(name string) config.Tenant {
	if entry, listed := settings.named[name]; listed {
		return entry
	}
	for _, entry := range settings.patterns {
		if MatchPattern(entry.Name, name) {
			return entry
		}
	}
	return settings.named["*"]
}

func (settings tenantSettings) filledIn(name string) config.Tenant {
	entry := settings.of(name)
	entry.Name, entry.Weight = name, cmp.Or(entry.Weight, 1)
	return entry
}

// SetTenants replaces the tenants' weights and caps. The time that they have had so far keeps
// its old weight, and a lower cap stops no job.
func (s *Scheduler) SetTenants(entries []config.Tenant) {
	for _, a := range s.working {
		a.charge(s.now)
	}
	s.settings = newTenantSettings(entries)
	for _, name := range slices.Sorted(maps.Keys(s.tenants)) {
		t := s.tenants[name]
		wasCapped := t.Capped()
		t.Tenant = s.settings.filledIn(name)
		if wasCapped && !t.Capped() {
			s.uncap(t)
		}
	}
	s.freshenHeld()
}

// MatchPattern tests a name against a pattern in which * is any text, even with a
// slash, and nothing else is special. The empty pattern matches all.
func MatchPattern(pattern, name string) bool {
	start, pattern, starred := strings.Cut(pattern, "*")
	if !starred {
		return start == "" || start == name
	}
	name, ok := strings.CutPrefix(name, start)
	for ok {
		var part string
		if part, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(name, part)
		}
		_, name, ok = strings.Cut(name, part)
	}
	return false
}

func (s *Scheduler) tenant(name string) *Tenant {
	t := s.tenants[name]
	if t == nil {
		t = &Tenant{Tenant: s.settings.filledIn(name), typical: s.typical}
		s.tenants[name] = t
	}
	return t
}

func (s *Scheduler) freeIfUnused(t *Tenant) {
	if t.queues+t.meter.running+t.lent == 0 {
		delete(s.tenants, t.Name)
	}
}

// Tenants yields the tenants that are in use, in no order.
func (s *Scheduler) Tenants() iter.Seq[*Tenant] { return maps.Values(s.tenants) }

// Capped says whether the tenant runs as many jobs as it may.
func (t *Tenant) Capped() bool { return t.MaxRunning > 0 && t.meter.running >= t.MaxRunning }

// Usage returns the tenant's running jobs, and its worker time so far.
func (t *Tenant) Usage() (running int, used time.Duration) {
	return t.meter.running + t.lent, t.meter.used
}

// uncap puts a tenant's lanes back in order, once it is below its cap.
func (s *Scheduler) uncap(t *Tenant) {
	t.missed = slices.DeleteFunc(t.missed, func(l *lane) bool { return l.users == 0 })
	for _, l := range t.missed {
		if l.capped {
			l.capped = false
			l.relist()
		}
	}
	if len(t.missed) > 0 && !t.uncapped {
		t.uncapped, s.uncapped = true, append(s.uncapped, t)
	}
	s.freshenHeld()
}
