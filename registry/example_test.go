package registry_test

import (
	"fmt"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/registry"
)

func Example() {
	init := protocol.Init{Name: "w1", Instance: "1", Headers: []string{"env=c"}, Slots: 4, Units: map[string][]string{"gpu": {"0"}}}
	var fleet registry.Registry
	w := fleet.Join("connection", init, registry.NewProfile(init), 0)
	fmt.Println(w.Name, w.Profile.Mismatch([]string{"env=java"}, nil))

	needs := map[string]protocol.Amount{"gpu": protocol.One}
	amounts, _ := w.Profile.Amounts(needs)
	job := w.Allocate(needs, nil, nil)
	fmt.Println(job.Units, w.Free(nil).Fits(amounts))
	job.Release()
	fmt.Println(w.Free(nil).Fits(amounts))
	// Output:
	// w1 lacks env=java
	// map[gpu:[0]] false
	// true
}
