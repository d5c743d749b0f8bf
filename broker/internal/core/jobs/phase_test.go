package jobs_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"github.com/evalbroker/evalbroker/broker/internal/core/env"
	"github.com/evalbroker/evalbroker/broker/internal/core/jobs"
	"github.com/evalbroker/evalbroker/broker/internal/core/records"
	"github.com/evalbroker/evalbroker/broker/internal/core/specs"
	"github.com/evalbroker/evalbroker/broker/internal/sched"
	"github.com/evalbroker/evalbroker/config"
	"github.com/evalbroker/evalbroker/protocol"
)

func TestARunMakesOnlyTheListedMoves(t *testing.T) {
	for name, c := range map[string]struct {
		accepted bool
		path     []jobs.Phase // the last move is the illegal one
	}{
		"finished with no outcome": {true, []jobs.Phase{jobs.Finished}},
		"a second outcome":         {true, []jobs.Phase{jobs.Finishing, jobs.Finishing}},
		"queued after its outcome": {true, []jobs.Phase{jobs.Finishing, jobs.Queued}},
		"deleted while it runs":    {true, []jobs.Phase{jobs.Starting, jobs.Running, jobs.Gone}},
		"sent before it is stored": {false, []jobs.Phase{jobs.Starting, jobs.Running}},
	} {
		t.Run(name, func(t *testing.T) {
			e := env.New(config.Default(), zerolog.Nop(), time.Now())
			s := specs.New(e, sched.New(e.Config.Scheduling, nil))
			spec, _ := s.For(nil, nil)
			s.Open(spec)
			table := jobs.NewTable(e, s)
			r := table.Add(e.Commit.Encoder.Request(records.Submitted, time.Now(), protocol.Eval{ID: "j"}, nil, false), spec)
			if c.accepted {
				table.MarkStored(r)
			}
			last := len(c.path) - 1
			for _, phase := range c.path[:last] {
				table.Move(r, phase)
			}
			defer func() {
				if fault, _ := recover().(string); !strings.Contains(fault, "to "+c.path[last].String()) {
					t.Errorf("the last move gave %q, want a panic that names it", fault)
				}
			}()
			table.Move(r, c.path[last])
		})
	}
}
