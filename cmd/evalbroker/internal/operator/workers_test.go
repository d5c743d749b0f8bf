package operator

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/evalbroker/evalbroker/protocol/api"
)

// A real hand-over ends too soon to be seen, so the broker here plays back its stages.
func TestDrainWaitsForJobsAndThenForOutputs(t *testing.T) {
	stages := []api.Worker{{Running: []string{"j"}, SoleOutputs: 2}, {SoleOutputs: 2}, {SoleOutputs: 2}, {SoleOutputs: 1}, {}}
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
	err := cmd.Execute()
	const want = "evalbroker: waiting: lab still runs a job\n" +
		"evalbroker: waiting: lab has yet to hand over 2 outputs that only it holds\n" +
		"evalbroker: waiting: lab has yet to hand over 1 output that only it holds\n"
	if err != nil || notices.String() != want {
		t.Errorf("got %v, and the notices\n%s", err, &notices)
	}
}
