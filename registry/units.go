package registry

import "github.com/tidwall/btree"

type unit struct{ resource, name string }

// A stock is one resource's named units.
type stock struct {
	names []string
	// These two are made when a job first needs a unit.
	index map[string]int
	free  btree.Set[int]
}

// SetUnits replaces the worker's named units. One that a job holds stays taken.
func (w *Worker) SetUnits(units map[string][]string) {
	w.stocks = make(map[string]*stock, len(units))
	for resource, names := range units {
		w.stocks[resource] = &stock{names: names}
	}
}

// freeUnits returns up to n units that no job holds, in the worker's own order.
func (w *Worker) freeUnits(resource string, n int) []string {
	s := w.stocks[resource]
	if s.index == nil {
		s.index = make(map[string]int, len(s.names))
		for i, name := range s.names {
			if s.index[name] = i; w.taken[unit{resource, name}] == 0 {
				s.free.Load(i)
			}
		}
	}
	free := make([]string, 0, min(n, s.free.Len()))
	s.free.Scan(func(i int) bool {
		free = append(free, s.names[i])
		return len(free) < n
	})
	return free
}

// take counts one more holder of a unit, or with -1 one fewer. A worker that returns
// may bring a second holder, or the holder of a unit that it no longer has.
func (w *Worker) take(u unit, sign int) {
	tally(w.taken, u, sign)
	s := w.stocks[u.resource]
	if s == nil {
		return
	}
	switch i, listed := s.index[u.name]; {
	case !listed:
	case w.taken[u] == 0:
		s.free.Insert(i)
	default:
		s.free.Delete(i)
	}
}
