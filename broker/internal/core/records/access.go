package records

import (
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/store"
)

// A Change is something that a named caller did to a run.
type Change struct {
	Time     time.Time
	By       string
	Action   Action
	Priority int // that it set
}

// An Action is what a change did. The numbers are part of the store's format.
type Action uint8

// The actions.
const (
	ActionSubmit Action = iota
	ActionRetry
	ActionCancel
	ActionPriority
)

var actions = [...]string{"submit", "retry", "cancel", "priority"}

func (a Action) String() string { return actions[a] }

// AddChange keeps a run's first change, which is most often its submission, and its latest ones.
func (s *Status) AddChange(c Change) {
	const kept = 20
	if len(s.Changes) >= kept {
		s.Changes = append(s.Changes[:1:1], s.Changes[2:]...)
		s.ChangesCut = true
	}
	s.Changes = append(s.Changes, c)
}

func (c Change) encode(w *codec.Writer) {
	w.Time(c.Time)
	w.Text(c.By)
	w.Uint(uint64(c.Action))
	w.Int(int64(c.Priority))
}

func decodeChange(r *codec.Reader) (c Change, known bool) {
	c = Change{Time: r.Time(), By: r.Text(), Action: Action(r.Uint()), Priority: int(r.Int())}
	return c, int(c.Action) < len(actions)
}

// An Owner says that a tenant has uploaded a file, and so may read it.
type Owner struct{ Tenant, Sum string }

func (*Owner) kind() store.Kind { return store.Owner }

func (o *Owner) encode(w *codec.Writer) {
	w.Text(o.Tenant)
	w.Text(o.Sum)
}

// DecodeOwner reads a stored [Owner].
func DecodeOwner(value string) (Owner, error) {
	r := codec.Read(value)
	o := Owner{Tenant: r.Text(), Sum: r.Text()}
	return o, r.Err()
}

// A SignOut is a session of the dashboard that has ended before its cookie expires.
type SignOut struct {
	Session string
	Until   time.Time
}

func (*SignOut) kind() store.Kind { return store.SignOut }

func (s *SignOut) encode(w *codec.Writer) {
	w.Text(s.Session)
	w.Time(s.Until)
}

// DecodeSignOut reads a stored [SignOut].
func DecodeSignOut(value string) (SignOut, error) {
	r := codec.Read(value)
	s := SignOut{Session: r.Text(), Until: r.Time()}
	return s, r.Err()
}
