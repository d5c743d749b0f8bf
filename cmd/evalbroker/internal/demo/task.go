package demo

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/protocol/client"
)

// What the demo's jobs pretend to do.
const (
	taskGrade = "grade"
	taskBuild = "build" // leaves an output
	taskFail  = "fail"
	taskFlaky = "flaky" // every other attempt is an internal error, by chance
)

func newJob(id, env, task string, length time.Duration) client.Job {
	return client.Job{ID: id, Headers: []string{"env=" + env}, Payload: []string{task, length.String()}}
}

func taskCommand() *cobra.Command {
	return &cobra.Command{
		Use:    "task WORKER TASK [DURATION [GATE]]",
		Short:  "Be one job of the demo, which does not end before the file GATE exists",
		Hidden: true,
		Args:   cobra.RangeArgs(2, 4),
		RunE:   runTask,
	}
}

func runTask(cmd *cobra.Command, args []string) error {
	const tests, tryAgain = 3, 75
	if len(args) == 2 { // a visitor's own job, such as main.c
		args = append(args, "300ms")
	}
	worker, task := args[0], args[1]
	length, err := time.ParseDuration(args[2])
	if err != nil {
		return err
	}
	if os.Getenv("EVALBROKER_OUTPUT") == "" { // Outside a job, descriptor 3 is not the progress pipe.
		return errors.New("only a worker can run this")
	}
	progress := os.NewFile(3, "progress")
	for test := 1; test <= tests; test++ {
		time.Sleep(length / tests)
		switch {
		case test == 2 && task == taskFail:
			fmt.Fprintln(progress, "TASK test-2 FAILED")
			fmt.Fprintf(cmd.OutOrStdout(), "1 of %d tests passed on %s\n", tests, worker)
			return errors.New("segmentation fault in test-2")
		case test == 2 && task == taskFlaky && rand.N(2) == 0:
			return cli.Exit(tryAgain, errors.New("the sandbox did not start"))
		}
		fmt.Fprintf(progress, "TASK test-%d COMPLETED\n", test)
		for len(args) == 4 && !gateIsOpen(args[3]) {
			time.Sleep(20 * time.Millisecond)
		}
	}
	fmt.Fprintf(cmd.OutOrStdout(), "%d of %d tests passed on %s\n", tests, tests, worker)
	if task != taskBuild {
		return nil
	}
	return os.WriteFile(filepath.Join(os.Getenv("EVALBROKER_OUTPUT"), "build.log"), []byte("built on "+worker+"\n"), 0o600)
}

func gateIsOpen(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
