package registry

import (
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
)

func newWorker() *Worker {
	init := protocol.Init{Instance: "i", Slots: 3, Resources: amounts{"cpu": 4000, "memory": 8000}, Units: map[string][]string{"gpu": {"a", "b", "c"}}}
	return new(Registry).Join("peer", init, NewProfile(init), 0)
}

func room(slots int, cpu, gpu, memory protocol.Amount) Room {
	return Room{slots, []protocol.Amount{cpu, gpu, memory}}
}

func TestAllocationsAreReturnedExactly(t *testing.T) {
	w := newWorker()
	var held []*Allocation
	for range 3 {
		held = append(held, w.Allocate(amounts{"cpu": 1333}, nil, nil))
	}
	expect(t, "with three jobs", w.Free(nil), room(0, 1, 3000, 8000))
	expect(t, "a job with no needs fits", w.Free(nil).Fits(nil), false)
	for _, a := range held {
		a.Release()
	}
	expect(t, "with none", w.Free(nil), room(3, 4000, 3000, 8000))
	expect(t, "the entries left", len(w.used)+w.allocations, 0)
}

func TestAUnitGoesToOneJobAtATime(t *testing.T) {
	w := newWorker()
	claimed := w.Allocate(amounts{"gpu": 1000}, map[string][]string{"gpu": {"b"}}, nil)
	expect(t, "for 1.5", w.Allocate(amounts{"gpu": 1500}, nil, nil).Units, map[string][]string{"gpu": {"a", "c"}})
	expect(t, "used", w.Used("gpu"), 3000)
	claimed.Release()
	expect(t, "for 0", w.Allocate(amounts{"gpu": 0}, nil, nil).Units, nil)
	expect(t, "for 1", w.Allocate(amounts{"gpu": 1000}, nil, nil).Units["gpu"], []string{"b"})
}

func TestLendingFreesOnlyTheSlotAndTheCPU(t *testing.T) {
	w := newWorker()
	parent := w.Allocate(amounts{"cpu": 3000, "gpu": 1000, "memory": 2000}, nil, nil)
	parent.Lend(true)
	expect(t, "while lent", w.Free(nil), room(3, 4000, 2000, 6000))
	expect(t, "lends", w.Lends(), true)
	w.Allocate(amounts{"cpu": 4000}, nil, nil)
	parent.Lend(false)
	expect(t, "overcommitted", w.Free(nil), room(1, -3000, 2000, 6000))
	expect(t, "a job that needs no CPU fits", w.Free(nil).Fits([]protocol.Amount{0, 0, 1}), true)
	parent.Lend(true)
	parent.Release()
	expect(t, "released while lent", w.Free(nil), room(2, 0, 3000, 8000))
	expect(t, "lends", w.Lends(), false)
}

func TestCPUsThatAreUnitsAreNotLent(t *testing.T) {
	init := protocol.Init{Instance: "i", Units: map[string][]string{"cpu": {"0"}}}
	w := new(Registry).Join("peer", init, NewProfile(init), 0)
	w.Allocate(amounts{"cpu": 1000}, nil, nil).Lend(true)
	expect(t, "while lent", w.Free(nil), Room{1, []protocol.Amount{0}})
}

func TestAReservationOfAWholeWorker(t *testing.T) {
	w, r := newWorker(), &Reservation{Name: "r"}
	earlier := w.Allocate(nil, nil, nil)
	w.Reserve(r)
	expect(t, "its job fits beside an earlier one", w.Free(r).Fits(nil), false)
	earlier.Release()
	expect(t, "for its job", w.Free(r), room(3, 4000, 3000, 8000))
	expect(t, "for others", w.Free(nil), room(0, 0, 0, 0))

	own := w.Allocate(amounts{"cpu": 1000}, nil, r)
	expect(t, "its second job fits", w.Free(r).Fits(nil), false)
	own.Lend(true)
	expect(t, "its nested job, and another, fit", []bool{w.Free(r).Fits(nil), w.Free(nil).Fits(nil)}, []bool{true, false})
	own.Lend(false)
	w.Unreserve(r)
	expect(t, "once it has ended", w.Free(nil), room(2, 3000, 3000, 8000))
}

func TestAReservationOfAPart(t *testing.T) {
	w, r := newWorker(), &Reservation{Name: "r", Needs: amounts{"cpu": 3000, "gpu": 500}}
	w.Reserve(r)
	rest := room(2, 1000, 2000, 8000)
	expect(t, "unreserved", w.Unreserved(), rest)
	expect(t, "for its job", w.Free(r), room(3, 3000, 1000, 0))
	w.Allocate(amounts{"cpu": 1000}, nil, r)
	expect(t, "for others, while its job runs", w.Free(nil), rest)
	expect(t, "its second job fits", w.Free(r).Fits(nil), false)
	expect(t, "the list", w.Reservations(), []*Reservation{r})
}

func TestUnitsFollowAChangeOfTheirList(t *testing.T) {
	w, one := newWorker(), amounts{"gpu": 1000}
	a, b := w.Allocate(one, nil, nil), w.Allocate(one, nil, nil)
	w.SetUnits(map[string][]string{"gpu": {"b", "d", "e"}})
	expect(t, "while b is held", w.Allocate(one, nil, nil).Units["gpu"], []string{"d"})
	a.Release()
	b.Release()
	expect(t, "once a and b are back", w.Allocate(amounts{"gpu": 3000}, nil, nil).Units["gpu"], []string{"b", "e"})
}

func TestReservationsFollowAChangeOfProfile(t *testing.T) {
	w, part, whole := newWorker(), &Reservation{Needs: amounts{"cpu": 3000}}, new(Reservation)
	w.Reserve(part)
	job := w.Allocate(amounts{"cpu": 1000}, nil, part)
	w.Profile = NewProfile(protocol.Init{Instance: "i", Slots: 5, Resources: amounts{"cpu": 8000}})
	job.Release()
	expect(t, "beside the part", w.Free(nil), Room{4, []protocol.Amount{5000}})
	w.Unreserve(part)
	w.Reserve(whole)
	w.Profile = newWorker().Profile
	expect(t, "beside the whole", w.Unreserved(), room(0, 0, 0, 0))
	w.Unreserve(whole)
	w.Reserve(part)
	expect(t, "beside the part again", w.Free(nil), room(2, 1000, 3000, 8000))
	expect(t, "the lists left", len(w.within), 0)
}
