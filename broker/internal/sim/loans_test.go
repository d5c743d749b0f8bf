package sim

import (
	"slices"
	"time"
)

// waitLife is how long the protocol lets a wait last unless its client repeats it.
const waitLife = 10 * time.Second

// A loan is a time in which a job waits for another, and so lends its slot and its CPU.
// It ends when the broker answers the wait, when the wait lapses, or with the broker.
type loan struct {
	parent      string
	conn        *conn // that carried the wait
	from, until time.Time
}

type loans []*loan

// hearWait starts a loan. A repeated wait starts another.
func (l *ledger) hearWait(c *conn, parent string) {
	now := l.wall()
	if n := len(l.loans); n > 0 && l.loans[n-1].conn == c && l.loans[n-1].until.After(now) {
		l.loans[n-1].until = now.Add(waitLife + ms)
		return
	}
	l.loans = append(l.loans, &loan{parent, c, now, now.Add(waitLife + ms)})
}

// end ends the loans of one connection, or with nil, all of them.
func (all loans) end(c *conn, now time.Time) {
	for _, l := range all {
		if (c == nil || l.conn == c) && l.until.After(now) {
			l.until = now
		}
	}
}

// prolong allows for a pause of the broker, in which no wait lapses.
func (all loans) prolong(from time.Time, pause time.Duration) {
	for _, l := range all {
		if l.until.After(from) {
			l.until = l.until.Add(pause)
		}
	}
}

func (all loans) lentAt(parent string, then time.Time) bool {
	return slices.ContainsFunc(all, func(l *loan) bool { return l.parent == parent && !then.Before(l.from) && !then.After(l.until) })
}

func (all loans) endedBefore(parent string, then time.Time) bool {
	return slices.ContainsFunc(all, func(l *loan) bool { return l.parent == parent && l.until.Before(then) })
}
