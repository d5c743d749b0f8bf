package worker_test

import (
	"context"
	"testing"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/worker"
)

func TestARebuildSeesTheOriginalIDAndReportsUnderItsOwn(t *testing.T) {
	r := start(t, worker.Config{}, func(_ context.Context, job *worker.Job) (string, error) {
		job.Progress("compiled")
		return job.ID, nil
	})
	r.welcome(patient)
	r.send(protocol.Run{ID: "again", Token: 1, Setting: protocol.Setting{Original: "build"}})
	for compiled := false; ; {
		switch m := r.receive().(type) {
		case protocol.Progress:
			compiled = compiled || m.Step[0] == "compiled"
			if m.ID != "again" {
				t.Errorf("got the step %+v", m)
			}
		case protocol.Done:
			if m.ID != "again" || m.Result != "build" || !compiled {
				t.Errorf("got %+v; the handler's step came: %v", m, compiled)
			}
			return
		}
	}
}
