package core_test

import (
	"slices"
	"testing"
)

// A job may be the cause of an end that looks like no one's fault, so none repeats for ever.
func TestFreeAttemptsRunOut(t *testing.T) {
	const join, welcome, run = `w1 > init g1 "" instance=i name=a`, `w1 < welcome * * * * *`, `w1 < run j1 $t "" in out`
	const recorded = `w1 < recorded j1 $t`
	for name, round := range map[string][]string{
		"bye":      {`w1 > bye`, join, welcome, `commit`},
		"returned": {`w1 > done j1 INTERNAL_ERROR no token=$t returned=true`, `frontend > up`, `commit`, recorded},
		"outages":  {`w1 > done j1 INTERNAL_ERROR no token=$t`, `frontend > down`, `frontend > up`, `commit`, recorded},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStage(t, []string{"workers: {max_request_failures: 1}"})
			s.playAll(`ignore monitor frontend`, join, welcome, `accept j1`, run)
			for range 20 {
				s.playAll(slices.Concat(round, []string{run})...)
			}
			s.playAll(slices.Concat(round, []string{`job j1 state=failed attempts.#=21`})...)
		})
	}
}
