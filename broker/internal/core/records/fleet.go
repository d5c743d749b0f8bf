package records

import (
	"maps"
	"slices"
	"time"

	"github.com/evalbroker/evalbroker/broker/internal/codec"
	"github.com/evalbroker/evalbroker/broker/internal/store"
	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

// A Profile is a kind of worker that was seen lately.
type Profile registry.Profile

func (*Profile) kind() store.Kind { return store.Profile }

func (p *Profile) encode(w *codec.Writer) {
	w.Text(p.HWGroup)
	w.List(p.Headers)
	w.Int(int64(p.Slots))
	w.Uint(uint64(len(p.Resources)))
	for _, r := range p.Resources {
		w.Text(r.Name)
		w.Int(int64(r.Amount))
		w.Bool(r.Units)
	}
}

// DecodeProfile reads a stored [Profile].
func DecodeProfile(value string) (*registry.Profile, error) {
	r := codec.Read(value)
	p := &registry.Profile{HWGroup: r.Text(), Headers: r.List(nil), Slots: int(r.Int())}
	for range r.Count() {
		p.Resources = append(p.Resources, registry.Resource{Name: r.Text(), Amount: protocol.Amount(r.Int()), Units: r.Bool()})
	}
	return p, r.Err()
}

// A Cordon keeps new jobs from a worker: it is a drain, a quarantine, or both.
type Cordon struct {
	Worker   string // "name:" and a name, or "peer:" and a connection
	Drained  bool
	Until    time.Time // the end of the quarantine, or zero
	Reason   string    // for the quarantine
	Profiles []uint64  // the keys of the drained workers' profiles; jobs for those wait while the workers are away
	Evidence Evidence  // for the quarantine; format 1 has none, and it is stored only if it is set
}

// Evidence is what a quarantine rests on.
type Evidence struct {
	Since    time.Time
	Failures int      // the worker's attempts in a row that ended in an internal error
	Error    string   // the latest of those
	Jobs     []string // some that failed on it, and then succeeded elsewhere
}

func (*Cordon) kind() store.Kind { return store.Cordon }

func (c *Cordon) encode(w *codec.Writer) {
	w.Text(c.Worker)
	w.Bool(c.Drained)
	w.Time(c.Until)
	w.Text(c.Reason)
	w.Uint(uint64(len(c.Profiles)))
	for _, key := range c.Profiles {
		w.Uint(key)
	}
	if e := &c.Evidence; !e.Since.IsZero() {
		w.Time(e.Since)
		w.Int(int64(e.Failures))
		w.Text(e.Error)
		w.List(e.Jobs)
	}
}

// DecodeCordon reads a stored [Cordon].
func DecodeCordon(value string) (Cordon, error) {
	r := codec.Read(value)
	c := Cordon{Worker: r.Text(), Drained: r.Bool(), Until: r.Time(), Reason: r.Text()}
	for range r.Count() {
		c.Profiles = append(c.Profiles, r.Uint())
	}
	if r.Rest() != "" {
		c.Evidence = Evidence{Since: r.Time(), Failures: int(r.Int()), Error: r.Text(), Jobs: r.List(nil)}
	}
	return c, r.Err()
}

// A Worker is kept only so that lists of workers outlast a restart. No job depends on it.
type Worker struct {
	Name      string
	Instance  string // empty for a ReCodEx worker
	Profile   string // in its stored form
	Joined    time.Time
	Seen      time.Time          // when it was last heard, if it has departed
	Departure registry.Departure // its Time is zero while the worker is connected
}

func (*Worker) kind() store.Kind { return store.Worker }

func (v *Worker) encode(w *codec.Writer) {
	w.Text(v.Name)
	w.Text(v.Instance)
	w.Text(v.Profile)
	w.Time(v.Joined)
	w.Time(v.Seen)
	w.Time(v.Departure.Time)
	w.Text(v.Departure.Reason)
	w.Bool(v.Departure.Left)
}

// DecodeWorker reads a stored [Worker].
func DecodeWorker(value string) (Worker, error) {
	r := codec.Read(value)
	v := Worker{
		Name: r.Text(), Instance: r.Text(), Profile: r.Text(), Joined: r.Time(), Seen: r.Time(),
		Departure: registry.Departure{Time: r.Time(), Reason: r.Text(), Left: r.Bool()},
	}
	return v, r.Err()
}

// A Reservation sets aside a worker, or a part of one.
type Reservation struct {
	Name   string
	Worker string // its name
	Token  string
	TTL    time.Duration
	Needs  map[string]protocol.Amount
}

func (*Reservation) kind() store.Kind { return store.Reservation }

func (v *Reservation) encode(w *codec.Writer) {
	w.Text(v.Name)
	w.Text(v.Worker)
	w.Text(v.Token)
	w.Int(int64(v.TTL))
	w.Uint(uint64(len(v.Needs)))
	for _, name := range slices.Sorted(maps.Keys(v.Needs)) {
		w.Text(name)
		w.Int(int64(v.Needs[name]))
	}
}

// DecodeReservation reads a stored [Reservation].
func DecodeReservation(value string) (Reservation, error) {
	r := codec.Read(value)
	v := Reservation{Name: r.Text(), Worker: r.Text(), Token: r.Text(), TTL: time.Duration(r.Int()), Needs: map[string]protocol.Amount{}}
	for range r.Count() {
		name := r.Text()
		v.Needs[name] = protocol.Amount(r.Int())
	}
	return v, r.Err()
}
