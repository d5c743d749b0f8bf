package operator

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol/api"
)

// drain runs drain --wait. A real hand-over ends too soon to be seen, so the broker here plays back its stages.
func drain(stages ...api.Worker) (said string, err error) {
	broker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var page api.WorkerPage
		if r.URL.Path == "/api/v1/workers/-" {
			stages[0].Drained = true
			page.Workers, stages = stages[:1], stages[1:]
		}
		_ = json.NewEncoder(w).Encode(page)
	}))
	defer broker.Close()
	var out, notices strings.Builder
	cmd := drainCommand()
	cmd.SetArgs([]string{"lab", "--wait", "--url", broker.URL})
	cmd.SetOut(&out)
	cmd.SetErr(&notices)
	err = cmd.Execute()
	return notices.String(), err
}

func TestDrainFailsOnceOnlyAnImpossibleHandoverIsLeft(t *testing.T) {
	stuck := api.Worker{SoleOutputs: 1, NoHandover: "no store"}
	busy := stuck
	busy.Running = []string{"j"}
	notices, err := drain(busy, stuck)
	if !strings.Contains(notices, "still runs a job") || err == nil || !strings.Contains(err.Error(), "cannot hand over 1 output: no store") {
		t.Errorf("got %v, and the notices\n%s", err, notices)
	}
}

func TestDrainWaitsForJobsAndThenForOutputs(t *testing.T) {
	two := api.Worker{SoleOutputs: 2}
	notices, err := drain(api.Worker{Running: []string{"j"}, SoleOutputs: 2}, two, two, api.Worker{SoleOutputs: 1}, api.Worker{})
	const want = "evalbroker: waiting: lab still runs a job\n" +
		"evalbroker: waiting: lab has yet to hand over 2 outputs that only it holds (its log says why if an upload fails)\n" +
		"evalbroker: waiting: lab has yet to hand over 1 output that only it holds (its log says why if an upload fails)\n"
	if err != nil || notices != want {
		t.Errorf("got %v, and the notices\n%s", err, notices)
	}
}
