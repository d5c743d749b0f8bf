package sched

// Isolation keeps a job that is suspected of killing its worker away from others.
// A job that has lent its slot does not count, so a parent never blocks its child.
type Isolation uint8

const (
	// Together is for ordinary jobs.
	Together Isolation = iota
	// Apart jobs run beside ordinary ones, but not beside one that is Apart or Alone.
	Apart
	// Alone jobs have their worker to themselves.
	Alone
)

// Isolate sets the isolation of a use that did not come from [Scheduler.Next].
func (s *Scheduler) Isolate(u *Use, i Isolation) {
	u.count(-1)
	u.isolation = i
	u.count(1)
	s.Update(u.Member)
}

// count adds the use to its member's running jobs, or with -1 takes it out.
func (u *Use) count(change int) {
	if !u.lent {
		u.Member.running[u.isolation] += change
	}
}

// Allows says whether the member's running jobs let one with this isolation start.
func (m *Member) Allows(i Isolation) bool {
	switch {
	case m.running[Alone] > 0:
		return false
	case i == Alone:
		return m.running[Together]+m.running[Apart] == 0
	case i == Apart:
		return m.running[Apart] == 0
	}
	return true
}

// strictest returns the strictest isolation that a new job on the member could have.
func (m *Member) strictest() Isolation {
	i := Alone
	for i > Together && !m.Allows(i) {
		i--
	}
	return i
}
