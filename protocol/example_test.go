package protocol_test

import (
	"fmt"
	"log"
	"time"

	"github.com/evalbroker/evalbroker/protocol"
)

func Example() {
	options := protocol.Options{Priority: 5, Timeout: 30 * time.Second}
	frames := protocol.Eval{ID: "j1", Headers: append(options.Headers(), "env=c"), Payload: []string{"main.c"}}.Frames()
	fmt.Printf("%q\n", frames)

	message, err := protocol.ParseFromClient(frames)
	if err != nil {
		log.Fatal(err)
	}
	if eval, ok := message.(protocol.Eval); ok {
		fmt.Println(eval.ID, eval.Payload)
	}
	// Output:
	// ["eval" "j1" "meta.priority=5" "meta.timeout=30s" "env=c" "" "main.c"]
	// j1 [main.c]
}
