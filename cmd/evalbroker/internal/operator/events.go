package operator

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evalbroker/evalbroker/cmd/evalbroker/internal/cli"
	"github.com/evalbroker/evalbroker/protocol"
)

func eventsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "events [ID]",
		Short: "Stream events over HTTP, of everything or of one job",
		Long:  "Print events until interrupted, or until --timeout. Workers' heartbeats appear only with --json.",
		Args:  cobra.MaximumNArgs(1),
	}
	var topic string
	choiceFlag(cmd, &topic, "topic", "only this `topic`", "jobs", "workers")
	return operate(cmd, completeJobs(protocol.Running, protocol.Queued), func(ctx context.Context, o *operator, args []string) error {
		stream, err := o.client.Events(ctx, strings.Join(args, ""), topic)
		if err != nil {
			return err
		}
		defer stream.Close()
		for {
			event, err := stream.Next()
			switch {
			case ctx.Err() != nil:
				return nil
			case err != nil:
				return cli.Exit(exitUnavailable, fmt.Errorf("the broker ended the stream: %w", err))
			case event.Type == protocol.WorkerHeartbeat && !o.json:
				continue
			}
			if err := o.say(event, "%s  %-8s  %s", event.Time.Local().Format("15:04:05.000"), event.Type, eventDetails(event)); err != nil {
				return err
			}
		}
	})
}

func eventDetails(e protocol.Event) string {
	resources := sortedPairs(e.Resources, func(name string, amount protocol.Amount) string { return name + "=" + amount.String() })
	parts := []string{e.Job, string(e.State), e.Worker, strings.Join(e.Step, " "), strings.Join(resources, " "), e.Message}
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "  ")
}
