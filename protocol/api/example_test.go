package api_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"

	"github.com/evalbroker/evalbroker/protocol"
	"github.com/evalbroker/evalbroker/protocol/api"
)

func Example() {
	// This stands in for a broker, which is at http://127.0.0.1:9659 by default.
	broker := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"jobs": [{"id": "student_1", "state": "failed", "message": "no such exercise"}]}`)
	}))
	defer broker.Close()

	client := &api.Client{URLs: []string{broker.URL}, Token: "the broker's http.token"}
	for job, err := range client.Jobs(context.Background(), api.Filter{State: protocol.Failed, ID: "student_*"}) {
		if err != nil {
			log.Print(err)
			return
		}
		fmt.Printf("%s: %s\n", job.ID, job.Message)
	}
	// Output: student_1: no such exercise
}
