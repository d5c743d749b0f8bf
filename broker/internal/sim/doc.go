// Package sim is a seeded simulation of faults around the real core and the store's
// contract. It has only tests.
//
// Models of workers, clients, an operator and a frontend talk to the core in frames
// and through its public methods, on a fake clock. A ledger follows what reaches the
// store, and judges all that leaves the broker against it. Nothing here may look
// inside the core, or take chance from anywhere but the seed.
//
//	go test ./broker/internal/sim -seeds 10000   # seeds 1 to 10,000
//	go test ./broker/internal/sim -seed 42       # one seed, with a trace
package sim
